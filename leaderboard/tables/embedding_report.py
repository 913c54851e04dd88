"""The geometry of results' embeddings, as text and as heat maps."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.benchmark.analysis.embeddings import compute_geometry
from eegboard.benchmark.results import store
from eegboard.leaderboard.tables.figures import draw_heat_map, open_figure
from eegboard.leaderboard.tables.formatting import MISSING_VALUE, format_labelled_name, format_score

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_RESULT_COUNT = 24
Analysis = dict[str, Any]  # what `analyse --json` prints for one result


def analyse_embeddings(result_paths: Sequence[Path], figure_path: Path) -> list[Analysis]:
    """Analyse the embeddings of results, and draw their heat maps on shared colour scales.

    Parameters
    ----------
    result_paths : sequence of Path
        From 1 to `MAX_RESULT_COUNT` result files. The file that holds a result's embeddings stands for that result.
    figure_path : Path
        The PNG, SVG or PDF file to write.

    Returns
    -------
    list of dict
        For each result, its names and accuracy, and the fields of `Geometry`.
    """
    if figure_path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"--figure must end in one of {', '.join(FIGURE_SUFFIXES)}, got {figure_path}.")
    json_paths = (path.with_suffix(".json") if path.suffix == store.EXTRAS_SUFFIX else path for path in result_paths)
    result_paths = list(dict.fromkeys(json_paths))
    if not 0 < len(result_paths) <= MAX_RESULT_COUNT:
        raise InputError(f"One figure holds 1 to {MAX_RESULT_COUNT} result files, got {len(result_paths)}.")
    analyses = [_analyse_result(path) for path in result_paths]
    _save_heat_maps(analyses, figure_path)
    return analyses


def format_analysis(analysis: Analysis) -> str:
    """Format one item of the list that `analyse_embeddings` returns."""

    def format_value(key: str) -> str:
        return MISSING_VALUE if math.isnan(analysis[key]) else f"{analysis[key]:.3f}"

    accuracy = math.nan if analysis["accuracy"] is None else analysis["accuracy"]
    return (
        f"{analysis['method']} on {analysis['task']}\n"
        f"  Accuracy: {format_score(accuracy)} %\n"
        f"  Mean Fréchet distance between subjects: {format_value('mean_distance')} "
        f"({format_value('shuffled_distance')} with subjects shuffled)\n"
        f"  Mean cosine of a class's centroid with its anchor: {format_value('anchor_similarity')} "
        f"({format_value('held_out_anchor_similarity')} on the held-out trials)"
    )


def _analyse_result(path: Path) -> Analysis:
    result = store.read_result(path)
    task, method = result.task, result.method
    try:
        geometry = compute_geometry(result)
    except InputError as error:
        raise InputError(f"{path} cannot be analysed. {error}") from None
    return {
        "method": format_labelled_name(method.name, [*method.labels, f"seed {result.seed}"]),
        "task": format_labelled_name(f"{task.dataset} / {task.protocol}", task.labels),
        "accuracy": result.summary()["accuracy"],
        "subjects": task.subjects,
        "classes": task.classes,
        **asdict(geometry),
    }


def _save_heat_maps(analyses: Sequence[Analysis], path: Path) -> None:
    max_distance = max(analysis["distances"].max() for analysis in analyses) or 1
    with open_figure(10, 4.4 * len(analyses)) as figure:
        for analysis, panel in zip(analyses, figure.subfigures(len(analyses), squeeze=False).flat, strict=True):
            panel.suptitle(fill(f"{analysis['method']} on {analysis['task']}", 110), fontweight="bold")
            distance_axes, similarity_axes = panel.subplots(1, 2)
            draw_heat_map(distance_axes, analysis["distances"], analysis["subjects"], "viridis", (0, max_distance))
            distance_axes.set(title="Fréchet distance", xlabel="Subject", ylabel="Subject")
            draw_heat_map(similarity_axes, analysis["similarities"], analysis["classes"], "RdBu_r", (-1, 1))
            column_label = "Class centroid" if math.isnan(analysis["anchor_similarity"]) else "Class anchor"
            similarity_axes.set(title="Cosine similarity", xlabel=column_label, ylabel="Class centroid")
        with open_atomic_file(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
