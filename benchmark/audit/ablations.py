"""What a method relies on: its score when it is trained and tested on parts of the data."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.benchmark.analysis.metrics import compute_group_metrics
from eegboard.benchmark.audit.features import ProbeData
from eegboard.benchmark.audit.probes import UNSCORED
from eegboard.benchmark.audit.record import Ablation
from eegboard.benchmark.execution.runner import ExperimentOutput
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.results.result import Result
from eegboard.datasets.data_config import DataConfig
from eegboard.methods.zoo.eye_channels import PERIOCULAR_CHANNELS

REGION_PREFIXES = {
    "frontal": "Fp|AF|F",
    "temporal": "FT|T|TP",
    "central": "FC|C|CP",
    "parietal": "P",
    "occipital": "PO|O|I",
}
BAND_EDGES_HZ = (0.0, 4.0, 8.0, 13.0, 30.0)
WINDOW_COUNT = 4
ALL_DATA = "all data"


def run_ablations(
    data: ProbeData,
    plan_experiment: Callable[[DataConfig], Experiment],
    run_all: Callable[[list[Experiment]], list[ExperimentOutput]],
    eog_predictions: NDArray[np.intp] | None,
) -> list[Ablation]:
    """Return a method's score on all data and on each part.

    Parameters
    ----------
    data : ProbeData
    plan_experiment : callable
        Plans the method on a variant of the data.
    run_all : callable
        Runs experiments.
    eog_predictions : ndarray of int, of shape (n_trials,), or None
        The eye probe's predictions, if it ran.
    """
    experiments = {ALL_DATA: plan_experiment(data.config)}
    ablations = {ALL_DATA: Ablation(kind="overall", name=ALL_DATA)}
    for kind, name, options in _iterate_variants(data):
        ablations[name] = Ablation(kind=kind, name=name)
        try:
            experiments[name] = plan_experiment(replace(data.config, **options))
        except InputError as error:
            ablations[name] = Ablation(kind=kind, name=name, message=str(error))
    results = {name: output.result for name, output in zip(experiments, run_all([*experiments.values()]), strict=True)}
    metric = results[ALL_DATA].task.ranking_metric
    for name, result in results.items():
        ablations[name] = ablations[name].model_copy(update={"score": result.metrics[metric], "message": result.error})
    overall, *parts = ablations.values()
    if eog_predictions is not None and overall.score is not None:
        parts.insert(0, _score_missed_trials(results[ALL_DATA], eog_predictions))
    return [overall, *parts]


def _score_missed_trials(result: Result, eog_predictions: NDArray[np.intp]) -> Ablation:
    name = "trials that the eye probe gets wrong"
    predictions = eog_predictions[result.test_indices]
    is_missed = (predictions != UNSCORED) & (predictions != result.y)
    if len(set(result.y[is_missed])) < 2:
        return Ablation(kind="overall", name=name, message="They have fewer than two classes.")
    values = compute_group_metrics(result.y[is_missed], result.scores[is_missed], np.zeros(is_missed.sum(), dtype=int))
    return Ablation(kind="overall", name=name, score=float(values[result.task.ranking_metric][0]))


def _iterate_variants(data: ProbeData) -> Iterator[tuple[Any, str, Mapping[str, Any]]]:
    dataset, channels = data.task.dataset, data.trials.channels
    other_channels = [name for name in channels if name not in PERIOCULAR_CHANNELS]
    if 0 < len(other_channels) < len(channels):
        yield "overall", "without the eye channels", {"pick_channels": other_channels}
    for region, prefixes in REGION_PREFIXES.items():
        if region_channels := [name for name in channels if re.match(rf"({prefixes})(z|\d)", name)]:
            yield "region", region, {"pick_channels": region_channels}
    lowest_hz, highest_hz = dataset.band or (0.0, 0.45 * data.trials.sfreq)
    edges = np.unique(np.clip([*BAND_EDGES_HZ, highest_hz], lowest_hz, highest_hz)).tolist()
    for low_hz, high_hz in pairwise(edges):
        yield "band", f"{low_hz:g}-{high_hz:g} Hz", {"band": (low_hz, high_hz)}
    for start, stop in pairwise(np.linspace(*dataset.window, WINDOW_COUNT + 1).round(3).tolist()):
        yield "time", f"{start:g} to {stop:g} s", {"window": (start, stop)}
