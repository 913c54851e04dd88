"""Cheap classifiers that try to tell the class from what should not reveal it, on a task's own folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.analysis.statistics import apply_holm_correction
from eegboard.benchmark.audit import features
from eegboard.benchmark.audit.features import Features, ProbeData
from eegboard.benchmark.audit.record import ProbeResult
from eegboard.benchmark.protocols.leaks import RUN_GROUP_PREFIX, SUBJECT_GROUP_PREFIX, group_single_class_blocks
from eegboard.benchmark.protocols.protocol import Fold
from eegboard.datasets.trials import Trials

SIGNIFICANCE_LEVEL = 0.01  # for all probes together
MIN_EFFECT = 0.05  # balanced accuracy above chance
VARIANCE_INFLATION = 1.5  # folds share training trials, so their errors are correlated
MIN_CLUSTER_SUBJECTS = 5
UNSCORED = -1
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Probe:
    """A probe's `name`, the `source` of its features in words, and the `advice` that follows from a detection."""

    name: str
    source: str
    advice: str
    compute_features: Callable[[ProbeData], Features]
    permutes_labels: bool = False


PROBES = (
    Probe(
        "eog",
        "slow activity beside the eyes",
        "A score may come from eye movements. Report it beside `eye-channels`, or raise the lower edge of --band.",
        features.compute_eog_features,
    ),
    Probe(
        "emg",
        "power above the EEG's band",
        "Muscle activity differs between the classes, and reaches lower bands. Check a score below 20 Hz.",
        features.compute_emg_features,
    ),
    Probe(
        "prestimulus",
        "the signal before the cue",
        "The class is predictable, or the cues are mistimed. Check the onsets and the order of trials.",
        features.compute_prestimulus_features,
    ),
    Probe(
        "trial-order",
        "a trial's index in its run and the classes before it",
        "Drift, or a trace of the previous trial, can pass for decoding. Randomize the order in new recordings.",
        features.compute_order_features,
    ),
    Probe(
        "subject-identity",
        "who the person is, or which run it is",
        "A model may recognize the person or the time of recording. Interleave the classes within each run.",
        features.compute_identity_features,
    ),
    Probe(
        "label-permutation",
        "the EEG after the labels are shuffled",
        "Test labels reach the training. Check the protocol and the reader.",
        features.compute_eeg_features,
        permutes_labels=True,
    ),
)


@dataclass(frozen=True)
class _Outcome:
    score: float
    standard_error: float
    p_value: float
    predictions: Indices


def run_probes(data: ProbeData) -> tuple[list[ProbeResult], dict[str, Indices]]:
    """Run all `PROBES`.

    Returns
    -------
    results : list of ProbeResult
    predictions : dict of str to ndarray of int, of shape (n_trials,)
        For each probe that ran, the index of each trial's predicted class, or `UNSCORED`.
    """
    prepared = data.task.prepare_trials()
    chance = 1 / len(prepared.info.classes)
    outcomes: dict[str, _Outcome] = {}
    skip_reasons = {}
    for probe in PROBES:
        y = prepared.info.y.astype(np.intp)
        if probe.permutes_labels:
            y = np.random.RandomState(0).permutation(y)
        try:
            if prepared.is_zero_shot:
                raise NotApplicable("The test classes have no training trials.")
            predictions = _predict_folds(probe.compute_features(data), y, prepared.folds)
            outcomes[probe.name] = _evaluate_predictions(predictions, y, data.trials, chance)
        except InputError as error:
            skip_reasons[probe.name] = str(error)
    p_values = apply_holm_correction(np.array([outcome.p_value for outcome in outcomes.values()] or [1.0]))
    p_by_probe = dict(zip(outcomes, p_values.tolist(), strict=False))
    results = [
        _build_result(probe, outcomes[probe.name], p_by_probe[probe.name], chance)
        if probe.name in outcomes
        else ProbeResult(probe=probe.name, message=f"It cannot run. {skip_reasons[probe.name]}")
        for probe in PROBES
    ]
    return results, {name: outcome.predictions for name, outcome in outcomes.items()}


def _build_result(probe: Probe, outcome: _Outcome, p_value: float, chance: float) -> ProbeResult:
    is_significant = p_value < SIGNIFICANCE_LEVEL
    is_detected = is_significant and outcome.score >= chance + MIN_EFFECT
    if is_detected:
        message = f"The class can be told from {probe.source}. {probe.advice}"
    elif is_significant:
        message = f"The class can be told from {probe.source}, but by less than {100 * MIN_EFFECT:g} points."
    else:
        message = f"There is no evidence that the class can be told from {probe.source}."
    margin = 1.96 * outcome.standard_error
    return ProbeResult(
        probe=probe.name,
        score=outcome.score,
        interval=(max(0.0, outcome.score - margin), min(1.0, outcome.score + margin)),
        chance=chance,
        p_value=p_value,
        detected=is_detected,
        message=message,
    )


def _predict_folds(X: Features, y: Indices, folds: Sequence[Fold]) -> Indices:
    is_usable = np.isfinite(X).all(axis=1) & (y >= 0)
    predictions = np.full(len(y), UNSCORED)
    for fold in folds:
        train, test = fold.train[is_usable[fold.train]], fold.test[is_usable[fold.test]]
        test = test[
            predictions[test] == UNSCORED
        ]  # folds that differ only in validation trials share their test trials
        if len(test) and len(set(y[train])) > 1:
            predictions[test] = _predict_ridge(X[train], y[train], X[test])
    if len(set(y[predictions != UNSCORED])) < 2:
        raise NotApplicable("Too few trials have the data that it needs.")
    return predictions


def _predict_ridge(training_X: Features, y: Indices, test_X: Features) -> Indices:
    """Fit a class-balanced ridge classifier on standardized features, with a penalty equal to their number."""
    classes, class_indices, class_sizes = np.unique(y, return_inverse=True, return_counts=True)
    weights = len(y) / (len(classes) * class_sizes[class_indices])
    is_varying = np.ptp(training_X, axis=0) > 0
    training_X, test_X = training_X[:, is_varying], test_X[:, is_varying]
    mean, scale = weights @ training_X / len(y), training_X.std(axis=0)
    weighted_X = (training_X - mean) / scale * np.sqrt(weights)[:, None]
    targets = (np.eye(len(classes))[class_indices] - 1 / len(classes)) * np.sqrt(weights)[:, None]
    penalty = weighted_X.shape[1] * np.eye(weighted_X.shape[1])
    coefficients = np.linalg.solve(weighted_X.T @ weighted_X + penalty, weighted_X.T @ targets)
    return classes[((test_X - mean) / scale @ coefficients).round(9).argmax(axis=1)]


def _evaluate_predictions(predictions: Indices, y: Indices, trials: Trials, chance: float) -> _Outcome:
    """Return the balanced accuracy, with variances that treat a run or a subject of one class as one observation."""
    indices = np.flatnonzero(predictions != UNSCORED)
    is_correct = predictions[indices] == y[indices]
    _, class_indices, class_sizes = np.unique(y[indices], return_inverse=True, return_counts=True)
    weights = 1 / (len(class_sizes) * class_sizes[class_indices])
    score = float(weights @ is_correct)
    groups = group_single_class_blocks(trials).group[indices]
    is_block = np.char.startswith(groups, RUN_GROUP_PREFIX) | np.char.startswith(groups, SUBJECT_GROUP_PREFIX)
    clusters = np.where(is_block, groups, indices.astype(str))

    def compute_standard_error(expected_values: Features | float, cluster_names: NDArray[np.str_]) -> float:
        cluster_sums = np.bincount(
            np.unique(cluster_names, return_inverse=True)[1], weights * (is_correct - expected_values)
        )
        return float(np.sqrt(VARIANCE_INFLATION * (cluster_sums**2).sum()))

    recalls = (np.bincount(class_indices, is_correct) / class_sizes)[class_indices]
    # In identification a class can be a single cluster, whose deviation from its own recall is zero.
    has_one_cluster_per_class = len(set(clusters)) == len(class_sizes)
    standard_error = compute_standard_error(score if has_one_cluster_per_class else recalls, clusters)
    if len(set(trials.subject[indices])) >= MIN_CLUSTER_SUBJECTS:
        standard_error = max(standard_error, compute_standard_error(recalls, trials.subject[indices]))
    null_error = max(compute_standard_error(chance, clusters), 1e-12)
    return _Outcome(score, standard_error, float(ndtr((chance - score) / null_error)), predictions)
