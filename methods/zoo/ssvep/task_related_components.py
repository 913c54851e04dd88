"""Ensemble task-related component analysis (TRCA)."""

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals
from eegboard.methods.components.covariances import compute_whitener
from eegboard.methods.components.paradigms import check_paradigm, parse_stimulus_frequencies
from eegboard.methods.contract import Count, InputSpec, Settings, TrainingSet, method
from eegboard.methods.zoo.ssvep.sub_bands import HarmonicFilterBank

Array = NDArray[np.floating]


class TrcaModel:
    """Scores a class by the correlation of a trial with the class's mean, under the spatial filters of all classes.

    Parameters
    ----------
    train : TrainingSet
    band_count : int
        The number of sub-bands.
    """

    def __init__(self, train: TrainingSet, band_count: int) -> None:
        self.classes_ = np.unique(train.y)
        frequencies = parse_stimulus_frequencies(train.candidates, train.sfreq)
        self.filter_bank = HarmonicFilterBank(train.sfreq, min(frequencies.values()), band_count)
        self.spatial_filters: list[Array] = []  # for each sub-band, shape (n_classes, n_channels)
        self.templates: list[Array] = []  # for each sub-band, shape (n_classes, n_classes * n_times)
        for _, filtered in self.filter_bank.iterate_sub_bands(train.X):
            trials_by_class = [filtered[train.y == class_name] for class_name in self.classes_]
            spatial_filters = np.stack([fit_trca_filter(trials) for trials in trials_by_class])
            class_means = np.stack([trials.mean(axis=0) for trials in trials_by_class])
            self.spatial_filters.append(spatial_filters)
            self.templates.append(_standardize_components(spatial_filters @ class_means))

    def decision_function(self, X: Signals) -> Array:
        """Map trials (n_trials, n_channels, n_times) in µV to weighted sums of correlations (n_trials, n_classes)."""
        scores = np.zeros((len(X), len(self.classes_)))
        for band_index, (weight, filtered) in enumerate(self.filter_bank.iterate_sub_bands(X)):
            components = _standardize_components(self.spatial_filters[band_index] @ filtered)
            scores += weight * components @ self.templates[band_index].T
        return scores


def fit_trca_filter(trials: Array) -> Array:
    """Fit the spatial filter that maximizes the covariance between trials, relative to the variance within them.

    Parameters
    ----------
    trials : ndarray, shape (n_trials, n_channels, n_times)
        The trials of one class.

    Returns
    -------
    ndarray, shape (n_channels,)
        The filter, scaled so that its output has unit variance.
    """
    centred = trials - trials.mean(axis=-1, keepdims=True)
    whitener = compute_whitener((centred @ centred.mT).mean(axis=0) / trials.shape[-1])
    # The covariance of the mean is the sum over all pairs of trials plus a multiple of the identity after whitening.
    whitened_mean = whitener @ centred.mean(axis=0)
    _, eigenvectors = np.linalg.eigh(whitened_mean @ whitened_mean.T)
    return whitener @ eigenvectors[:, -1]


def _standardize_components(components: Array) -> Array:
    """Centre and flatten components (n, n_filters, n_times) to unit vectors, whose dot products are correlations."""
    vectors = (components - components.mean(axis=-1, keepdims=True)).reshape(len(components), -1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


def _check_task(input_spec: InputSpec, settings: Settings) -> str:
    check_paradigm(input_spec, "ssvep")
    parse_stimulus_frequencies(input_spec.classes, input_spec.sfreq)
    return "assumes that the stimulus is phase-locked to the cue"


@method(precheck=_check_task, reference="Nakanishi et al. 2018, IEEE Trans. Biomed. Eng. 65(1)")
def trca(train: TrainingSet, sub_bands: Count = 5) -> TrcaModel:
    """Correlation with SSVEP templates under an ensemble of task-related spatial filters, over a filter bank.

    Parameters
    ----------
    train : TrainingSet
    sub_bands : int
        The number of sub-bands.

    Returns
    -------
    TrcaModel
    """
    return TrcaModel(train, sub_bands)
