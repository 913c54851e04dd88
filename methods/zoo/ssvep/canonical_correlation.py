"""Canonical correlation analysis between trials and sinusoids at the stimulus frequencies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Signals
from eegboard.methods.components.covariances import compute_whitener
from eegboard.methods.components.paradigms import check_paradigm, parse_stimulus_frequencies
from eegboard.methods.contract import Count, InputSpec, Settings, TrainingSet, method
from eegboard.methods.zoo.ssvep.sub_bands import HarmonicFilterBank

Array = NDArray[np.floating]
BATCH_SIZE = 128  # trials


class CcaModel:
    """Scores each stimulus class by its canonical correlation with a trial.

    A class without a stimulus, such as "rest", is predicted when all those scores are below a threshold. The threshold
    is the only fitted parameter.

    Parameters
    ----------
    train : TrainingSet
    harmonic_count : int
    band_count : int or None
        The number of sub-bands of FBCCA, or None for plain CCA.
    """

    def __init__(self, train: TrainingSet, harmonic_count: int, band_count: int | None) -> None:
        frequencies_by_class = parse_stimulus_frequencies(train.candidates, train.sfreq)
        self.frequencies = list(frequencies_by_class.values())
        self.sfreq = train.sfreq
        self.harmonic_count = harmonic_count
        self.filter_bank = HarmonicFilterBank(train.sfreq, min(self.frequencies), band_count) if band_count else None
        stimulus_classes = np.array(list(frequencies_by_class))
        rest_classes = np.setdiff1d(train.y, stimulus_classes)
        self.classes_ = np.concatenate([stimulus_classes, rest_classes])
        self.rest_threshold: float | None = None
        if len(rest_classes):
            scores = self._score_stimuli(train.X)
            is_correct = stimulus_classes[scores.argmax(axis=1)] == train.y
            self.rest_threshold = fit_rest_threshold(scores.max(axis=1), is_correct, train.y == rest_classes[0])

    def decision_function(self, X: Signals) -> Array:
        """Map trials (n_trials, n_channels, n_times) in µV to scores (n_trials, n_classes)."""
        scores = self._score_stimuli(X)
        if self.rest_threshold is None:
            return scores
        rest_scores = 2 * self.rest_threshold - scores.max(axis=1)
        return np.column_stack([scores, rest_scores])

    def _score_stimuli(self, X: Signals) -> Array:
        scores = np.zeros((len(X), len(self.frequencies)))
        for start in range(0, len(X), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            if self.filter_bank is None:
                scores[batch] = self._compute_correlations(X[batch])
                continue
            for weight, filtered in self.filter_bank.iterate_sub_bands(X[batch]):
                scores[batch] += weight * self._compute_correlations(filtered) ** 2
        return scores

    def _compute_correlations(self, X: Array) -> Array:
        return compute_canonical_correlations(X, self.sfreq, self.frequencies, self.harmonic_count)


def compute_canonical_correlations(X: Array, sfreq: float, frequencies: Sequence[float], harmonic_count: int) -> Array:
    """Compute the largest canonical correlation of each trial with the harmonics of each frequency.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    sfreq : float
        The sampling rate in Hz.
    frequencies : sequence of float
        In Hz.
    harmonic_count : int
        Including the fundamental. Harmonics at or above the Nyquist limit are omitted.

    Returns
    -------
    ndarray, shape (n_trials, n_frequencies)
    """
    trial_bases = _orthonormalize_rows(X)
    times = np.arange(X.shape[-1]) / sfreq
    correlations = []
    for frequency in frequencies:
        harmonics_hz = frequency * np.arange(1, harmonic_count + 1)
        phases = 2 * np.pi * np.outer(harmonics_hz[harmonics_hz < sfreq / 2], times)
        reference_basis = _orthonormalize_rows(np.concatenate([np.sin(phases), np.cos(phases)]))
        correlations.append(np.linalg.svdvals(trial_bases @ reference_basis.T)[:, 0])
    return np.column_stack(correlations)


def fit_rest_threshold(max_scores: Array, is_correct: NDArray[np.bool_], is_rest: NDArray[np.bool_]) -> float:
    """Find the threshold that maximizes accuracy when trials that score below it are classified as rest.

    Parameters
    ----------
    max_scores : ndarray, shape (n_trials,)
        Each trial's highest stimulus score, which is nonnegative.
    is_correct : ndarray of bool, shape (n_trials,)
        Whether the stimulus with that score is the trial's class.
    is_rest : ndarray of bool, shape (n_trials,)

    Returns
    -------
    float
        The midpoint between two consecutive scores.
    """
    order = np.argsort(max_scores)
    accuracy_gains = np.cumsum(is_rest[order].astype(int) - is_correct[order])
    rest_count = np.argmax(np.concatenate([[0], accuracy_gains]))
    boundaries = np.concatenate([[0], max_scores[order], [2 * max_scores.max()]])
    return float(boundaries[rest_count : rest_count + 2].mean())


def _orthonormalize_rows(signals: Array) -> Array:
    centred = signals - signals.mean(axis=-1, keepdims=True, dtype=np.float64)
    return compute_whitener(centred @ centred.mT) @ centred


def _check_task(input_spec: InputSpec, settings: Settings) -> str | None:
    check_paradigm(input_spec, "ssvep")
    frequencies = parse_stimulus_frequencies(input_spec.classes, input_spec.sfreq)
    variable_count = len(input_spec.channels) + 2 * settings["harmonics"]
    if input_spec.n_times <= variable_count:  # every correlation would be 1
        raise NotApplicable(
            f"CCA requires more than n_channels + 2 * harmonics = {variable_count} samples, got {input_spec.n_times}."
        )
    if len(frequencies) < len(input_spec.classes):
        return "rest is detected by a threshold fitted on the training trials"
    return None


@method(precheck=_check_task, reference="Lin et al. 2006, IEEE Trans. Biomed. Eng. 53(12)")
def cca(train: TrainingSet, harmonics: Count = 3) -> CcaModel:
    """Canonical correlation with sinusoids at each SSVEP stimulus frequency.

    Parameters
    ----------
    train : TrainingSet
    harmonics : int
        The number of harmonics in a reference signal, including the fundamental.

    Returns
    -------
    CcaModel
    """
    return CcaModel(train, harmonics, band_count=None)


@method(precheck=_check_task, reference="Chen et al. 2015, J. Neural Eng. 12(4)")
def fbcca(train: TrainingSet, harmonics: Count = 5, sub_bands: Count = 5) -> CcaModel:
    """A weighted sum of squared canonical correlations over the sub-bands of an SSVEP filter bank.

    Parameters
    ----------
    train : TrainingSet
    harmonics : int
        The number of harmonics in a reference signal, including the fundamental.
    sub_bands : int
        The number of sub-bands.

    Returns
    -------
    CcaModel
    """
    return CcaModel(train, harmonics, sub_bands)
