"""Matplotlib figures for papers. Matplotlib is imported when the first figure is drawn."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from eegboard.benchmark.analysis.metrics import Values, compute_defined_mean
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.formatting import METRIC_HEADINGS, get_metric_scale
from eegboard.leaderboard.tables.rankings import TaskRanking
from eegboard.leaderboard.tables.rows import LeaderboardRow

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TICK_COUNT = 20
MAX_ANNOTATED_MATRIX_SIZE = 10
TaskRows = Mapping[TaskRanking, Sequence[LeaderboardRow]]
Curves = Mapping[str, Sequence[float]]


@contextmanager
def open_figure(width: float, height: float) -> Iterator["Figure"]:
    """Yield a figure of `width` by `height` inches, in which dollar signs in names are not read as mathematics."""
    from matplotlib import pyplot

    with pyplot.rc_context({"text.parse_math": False, "font.size": 9}):
        # pyplot sets up a notebook's display of figures. Closing leaves the figure usable, and shown only once.
        figure = pyplot.figure(figsize=(width, height), layout="constrained")
        try:
            yield figure
        finally:
            pyplot.close(figure)


def draw_heat_map(
    axes: Any, values: Values, names: Sequence[str], colormap: str, value_range: tuple[float, float]
) -> None:
    """Draw `values`, of shape (n_names, n_names), on `axes` with a colour bar. Small matrices show their values."""
    image = axes.imshow(values, cmap=colormap, vmin=value_range[0], vmax=value_range[1])
    axes.figure.colorbar(image, ax=axes, shrink=0.85)
    tick_step = math.ceil(len(names) / MAX_TICK_COUNT)
    tick_positions = range(0, len(names), tick_step)
    tick_labels = names[::tick_step]
    axes.set_xticks(tick_positions, tick_labels, rotation=90 if sum(map(len, tick_labels)) > 30 else 0)
    axes.set_yticks(tick_positions, tick_labels)
    if len(names) <= MAX_ANNOTATED_MATRIX_SIZE:
        for (row_index, column_index), value in np.ndenumerate(values):
            luminance = np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1))
            color = "white" if luminance < 0.5 else "black"
            axes.text(column_index, row_index, f"{value:.2f}", ha="center", va="center", color=color)


def plot_subject_scores(task_rows: TaskRows, metric: str | None) -> "Figure":
    """Draw a panel for each task, with each row's subject scores, mean and interval."""
    heights = [
        1.1 + sum(0.35 + len(_format_row_label(row)) // 36 * 0.15 for row in rows) for rows in task_rows.values()
    ]
    with open_figure(6.5, sum(heights)) as figure:
        panels = figure.subplots(len(task_rows), squeeze=False, height_ratios=heights).flat
        for axes, (ranking, rows) in zip(panels, task_rows.items(), strict=True):
            task_metric = metric or ranking.metric
            scale = get_metric_scale(task_metric)
            offsets = np.linspace(-0.25, 0.25, len(ranking.task.subjects) + 2)[1:-1]
            for index, row in enumerate(rows):
                color = "grey" if row.method.control else "C0"
                axes.scatter(scale * row.by_subject[task_metric], index + offsets, 12, color, alpha=0.5, linewidths=0)
                mean, low, high = scale * np.array(row.estimates[task_metric])
                axes.errorbar(mean, index, xerr=[[mean - low], [high - mean]], fmt="D", color="black", markersize=4)
            if task_metric == ranking.metric:
                axes.axvline(scale * ranking.chance_level, color="grey", linestyle="--", linewidth=1)
            axes.set_yticks(range(len(rows)), [fill(_format_row_label(row), 36) for row in rows])
            axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=METRIC_HEADINGS[task_metric])
            axes.set_title(fill(ranking.labelled_title, 60))
    return figure


def plot_paired_scores(task_rows: TaskRows, metric: str | None) -> "Figure":
    """Draw a panel for each task, with each subject's score under the first row against that under the second."""
    with open_figure(4.5, 4.8 * len(task_rows)) as figure:
        panels = figure.subplots(len(task_rows), squeeze=False).flat
        for axes, (ranking, (row_a, row_b)) in zip(panels, task_rows.items(), strict=True):
            task_metric = metric or ranking.metric
            scale = get_metric_scale(task_metric)
            axes.scatter(scale * row_b.by_subject[task_metric], scale * row_a.by_subject[task_metric], alpha=0.7)
            bounds = [*axes.get_xlim(), *axes.get_ylim()]
            limits = (min(bounds), max(bounds))
            axes.plot(limits, limits, color="grey", linestyle="--", linewidth=1)
            axes.set(xlim=limits, ylim=limits, aspect="equal")
            axes.set_xlabel(fill(f"{METRIC_HEADINGS[task_metric]}, {_format_row_label(row_b)}", 55))
            axes.set_ylabel(fill(f"{METRIC_HEADINGS[task_metric]}, {_format_row_label(row_a)}", 55))
            difference = formatting.format_estimate(row_a.estimate_difference(row_b, task_metric), task_metric, True)
            p_value = row_a.compute_p_value(row_b, task_metric)
            if not math.isnan(p_value):
                difference += f", {formatting.format_p_statement(p_value)}"
            axes.set_title(f"{fill(ranking.labelled_title, 45)}\nDifference {difference}")
    return figure


def plot_confusion_matrices(task_rows: TaskRows) -> "Figure":
    """Draw each row's confusion matrix, normalized by true class."""
    panels = [(ranking, row) for ranking, rows in task_rows.items() for row in rows]
    with _open_grid(len(panels)) as (figure, axes_list):
        for axes, (ranking, row) in zip(axes_list, panels, strict=True):
            draw_heat_map(axes, row.confusion_matrix, ranking.task.classes, "Blues", (0, 1))
            axes.set(title=_format_panel_title(ranking, row), xlabel="Predicted class", ylabel="True class")
    return figure


def plot_learning_curves(fold_curves: Mapping[tuple[TaskRanking, LeaderboardRow], Sequence[Curves]]) -> "Figure":
    """Draw a panel for each row, with each curve's mean over the folds that reached an epoch."""
    with _open_grid(len(fold_curves)) as (figure, axes_list):
        for axes, ((ranking, row), folds) in zip(axes_list, fold_curves.items(), strict=True):
            for curve_name in dict.fromkeys(name for curves in folds for name in curves):
                curves = [curves[curve_name] for curves in folds if curve_name in curves]
                values = np.full((max(map(len, curves)), len(curves)), np.nan)
                for fold_index, curve in enumerate(curves):
                    values[: len(curve), fold_index] = curve
                axes.plot(np.arange(1, len(values) + 1), compute_defined_mean(values), label=curve_name)
            axes.set(title=_format_panel_title(ranking, row), xlabel="Epoch", ylabel="Mean over folds")
            axes.locator_params(axis="x", integer=True)
            axes.legend(fontsize="small")
    return figure


def plot_calibration_curves(task_rows: TaskRows, metric: str | None) -> "Figure":
    """Draw a panel for each calibration task, with each method's score and interval against the number of shots."""
    curves_by_task: dict[str, dict[str, list[LeaderboardRow]]] = {}
    titles = {}
    for ranking, rows in task_rows.items():
        titles[ranking.task_key] = formatting.format_labelled_name(ranking.title, ranking.labels[1:])  # without shots
        for row in rows:
            curves_by_task.setdefault(ranking.task_key, {}).setdefault(row.name, []).append(row)
    with _open_grid(len(curves_by_task)) as (figure, axes_list):
        for axes, (task_key, curves) in zip(axes_list, curves_by_task.items(), strict=True):
            for rows in curves.values():
                task_metric = metric or rows[0].task.ranking_metric
                shots = [row.shots for row in rows]
                estimates = np.array([row.estimates[task_metric] for row in rows])
                means, lows, highs = get_metric_scale(task_metric) * estimates.T
                (line,) = axes.plot(shots, means, marker="o", label=fill(_format_row_label(rows[0]), 45))
                axes.fill_between(shots, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
                axes.set_ylabel(METRIC_HEADINGS[task_metric])
            axes.set(title=fill(titles[task_key], 45), xlabel="Calibration trials per class")
            axes.locator_params(axis="x", integer=True)
            axes.legend(fontsize="small")
    return figure


@contextmanager
def _open_grid(panel_count: int) -> Iterator[tuple["Figure", list[Any]]]:
    column_count = min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    with open_figure(4.4 * column_count, 3.8 * row_count) as figure:
        yield figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def _format_panel_title(ranking: TaskRanking, row: LeaderboardRow) -> str:
    return f"{fill(_format_row_label(row), 40)}\n{fill(ranking.labelled_title, 40)}"


def _format_row_label(row: LeaderboardRow) -> str:
    return formatting.format_labelled_name(row.name, row.labels)
