"""The choice of the branches of `house`, from the training trials alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Band, Rows, Signals
from eegboard.methods.components.covariances import estimate_oas_covariances
from eegboard.methods.components.paradigms import parse_stimulus_frequencies
from eegboard.methods.contract import TrainingSet
from eegboard.methods.zoo.covariance.csp import csp_lda
from eegboard.methods.zoo.house.features import (
    WHOLE_TRIAL,
    Array,
    BandFeatures,
    JoinedFeatures,
    WaveformFeatures,
    compute_spectra,
)
from eegboard.methods.zoo.p300.xdawn import xdawn_lr
from eegboard.methods.zoo.ssvep.canonical_correlation import fbcca
from eegboard.methods.zoo.ssvep.task_related_components import trca

FeatureExtractor = WaveformFeatures | BandFeatures | JoinedFeatures
FitFunction = Callable[[TrainingSet], Any]

SENSORIMOTOR_BAND = (8, 26)  # Hz, as are all bands
RHYTHM_BANDS = ((1, 7), (8, 11), (10, 15), (15, 30), SENSORIMOTOR_BAND)
BANDS_BY_PARADIGM: dict[str, tuple[Band, ...]] = {
    "motor-imagery": RHYTHM_BANDS,
    "p300": RHYTHM_BANDS,
    "ssvep": ((4, 8), (8, 12), (12, 45)),
    "continuous": ((1, 4), (4, 8), (30, 40), *RHYTHM_BANDS),
}
IMAGERY_WINDOWS = ((0.0, 0.4), (0.4, 1.5), WHOLE_TRIAL)  # the response to the cue, the onset of imagery, and all of it
EARLY_SECONDS = 1.0
STIMULUS_HALF_BANDWIDTH_HZ = 0.6
STIMULUS_COMPONENT_COUNT = 8
MAX_CSP_CLASSES = 5
MAX_POOLED_CSP_TRIALS = 1000  # with more trials of several subjects, the ridge regressions learn the same filters
MIN_CLASS_TRIALS = 5  # for a supervised model, which is refitted in each cross-validation fold


def fit_feature_extractors(train: TrainingSet, spectra: Array, channel_permutation: Rows) -> list[FeatureExtractor]:
    """Fit the unsupervised features that suit the paradigm.

    Parameters
    ----------
    train : TrainingSet
    spectra : ndarray, shape (n_trials, n_channels, n_times)
        The DCT of `train.X`.
    channel_permutation : ndarray of int, shape (n_channels,)
        The mirror image of each channel.

    Returns
    -------
    list
    """
    fit_band = partial(BandFeatures, spectra, train.sfreq, channel_permutation)
    windows = IMAGERY_WINDOWS if train.paradigm == "motor-imagery" else (WHOLE_TRIAL,)
    bands = [band for band in BANDS_BY_PARADIGM[train.paradigm] if band[0] < train.sfreq / 2]
    extractors: list[FeatureExtractor] = [fit_band(band, windows) for band in bands]
    if train.paradigm in ("motor-imagery", "p300") or not extractors:
        extractors.append(WaveformFeatures(train.X, train.sfreq, math.inf, 0.25, channel_permutation))
        extractors.append(WaveformFeatures(train.X, train.sfreq, EARLY_SECONDS, 0.5, channel_permutation))
    frequencies = _find_stimulus_frequencies(train)
    harmonics = [order * frequency for frequency in frequencies for order in (1, 2)]
    harmonics = [hz for hz in harmonics if hz < train.sfreq / 2]
    narrow_bands = [(hz - STIMULUS_HALF_BANDWIDTH_HZ, hz + STIMULUS_HALF_BANDWIDTH_HZ) for hz in harmonics]
    if narrow_bands:
        parts = [fit_band(band, windows, STIMULUS_COMPONENT_COUNT) for band in narrow_bands]
        extractors.append(JoinedFeatures(parts))
    return extractors


def select_supervised_models(train: TrainingSet) -> list[FitFunction]:
    """Return the fit functions of the models that learn spatial filters or templates for the paradigm.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    list of callable
    """
    class_sizes = np.unique(train.y, return_counts=True)[1]
    has_enough_trials = class_sizes.min() >= MIN_CLASS_TRIALS
    if np.array_equal(train.subject, train.y):
        return []
    if _find_stimulus_frequencies(train):
        return [fbcca, trca] if has_enough_trials else [fbcca]
    if not has_enough_trials:
        return []
    if train.paradigm == "p300":
        return [xdawn_lr]
    suits_csp = len(set(train.subject)) == 1 or len(train.y) <= MAX_POOLED_CSP_TRIALS
    has_band = train.sfreq / 2 > SENSORIMOTOR_BAND[0] and train.X.shape[1] > 1
    if train.paradigm == "motor-imagery" and suits_csp and has_band and len(class_sizes) <= MAX_CSP_CLASSES:
        return [_SensorimotorCsp]
    return []


class _SensorimotorCsp:
    """`csp-lda` on the principal components of `SENSORIMOTOR_BAND`."""

    def __init__(self, train: TrainingSet) -> None:
        spectra = compute_spectra(train.X)
        self.band = BandFeatures(spectra, train.sfreq, np.arange(spectra.shape[1]), SENSORIMOTOR_BAND, (WHOLE_TRIAL,))
        self.pipeline = csp_lda(replace(train, X=self._estimate_covariances(spectra)))
        self.classes_ = self.pipeline.classes_

    def predict_proba(self, X: Signals) -> Any:
        return self.pipeline.predict_proba(self._estimate_covariances(compute_spectra(X)))

    def _estimate_covariances(self, spectra: Array) -> Any:
        return estimate_oas_covariances(self.band.compute_components(spectra))[:, None]


def _find_stimulus_frequencies(train: TrainingSet) -> list[float]:
    """Return the frequencies in Hz that name an SSVEP task's classes, or an empty list."""
    if train.paradigm == "ssvep":
        with suppress(NotApplicable):
            return sorted(set(parse_stimulus_frequencies(train.candidates, train.sfreq).values()))
    return []
