"""Logistic regression in the tangent spaces of several frequency bands."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Band, Signals
from eegboard.methods.components.covariances import BATCH_SIZE, Matrices, shrink_covariances
from eegboard.methods.components.paradigms import check_paradigm, parse_stimulus_frequencies
from eegboard.methods.components.tangent_space import TangentSpaceClassifier
from eegboard.methods.contract import InputSpec, Model, Settings, TrainingSet, method

RHYTHM_BANDS = ((4.0, 8.0), (8.0, 13.0), (13.0, 20.0), (20.0, 30.0))  # Hz: theta, alpha, low beta, high beta
STIMULUS_HALF_BANDWIDTH_HZ = 0.5
MAX_BIN_WIDTH_HZ = 0.25  # shorter trials are zero-padded, so that every band contains frequency bins


class FilterBankModel:
    """The fitted model of `filterbank-tangent`.

    Parameters
    ----------
    train : TrainingSet
    """

    def __init__(self, train: TrainingSet) -> None:
        self.sfreq = train.sfreq
        self.bands = _select_bands(train.paradigm, train.candidates, train.sfreq)
        self.classifier = TangentSpaceClassifier(estimate_band_covariances(train.X, self.sfreq, self.bands), train)
        self.classes_ = self.classifier.classes_

    def predict_proba(self, X: Signals) -> NDArray[np.float64]:
        """Map trials (n_trials, n_channels, n_times) in µV to probabilities (n_trials, n_classes)."""
        return self.classifier.predict_proba(estimate_band_covariances(X, self.sfreq, self.bands))


def estimate_band_covariances(X: Signals, sfreq: float, bands: Sequence[Band]) -> Matrices:
    """Estimate the OAS covariance of each trial in each band, from the band's Fourier coefficients.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        Trials in µV.
    sfreq : float
        The sampling rate in Hz.
    bands : sequence of (float, float)
        In Hz. The upper edge is excluded.

    Returns
    -------
    ndarray of float32, shape (n_trials, n_bands, n_channels, n_channels)
    """
    from scipy.fft import rfft, rfftfreq

    trial_count, channel_count, sample_count = X.shape
    fft_length = max(sample_count, math.ceil(sfreq / MAX_BIN_WIDTH_HZ))
    band_edges = np.searchsorted(rfftfreq(fft_length, 1 / sfreq), bands)
    covariances = np.empty((trial_count, len(bands), channel_count, channel_count), dtype=np.float32)
    for start in range(0, trial_count, BATCH_SIZE):
        batch = X[start : start + BATCH_SIZE]
        spectra = rfft(batch - batch.mean(axis=-1, keepdims=True), fft_length)
        for band_index, (first_bin, stop_bin) in enumerate(band_edges):
            band_spectra = spectra[..., first_bin:stop_bin]
            coefficients = np.concatenate([band_spectra.real, band_spectra.imag], axis=-1, dtype=np.float64)
            empirical = coefficients @ coefficients.mT * (2 / fft_length / sample_count)
            covariances[start : start + BATCH_SIZE, band_index] = shrink_covariances(empirical, sample_count)
    return covariances


def _select_bands(paradigm: str, classes: Iterable[str], sfreq: float) -> list[Band]:
    if paradigm == "ssvep":
        frequencies = sorted(set(parse_stimulus_frequencies(classes, sfreq).values()))
        return [(centre - STIMULUS_HALF_BANDWIDTH_HZ, centre + STIMULUS_HALF_BANDWIDTH_HZ) for centre in frequencies]
    bands = [(low_hz, high_hz) for low_hz, high_hz in RHYTHM_BANDS if low_hz < sfreq / 2]
    if not bands:
        raise NotApplicable(f"The filter bank starts at {RHYTHM_BANDS[0][0]:g} Hz, and sfreq is {sfreq:g} Hz.")
    return bands


def _check_task(input_spec: InputSpec, settings: Settings) -> None:
    check_paradigm(input_spec, "motor-imagery", "ssvep", "continuous")
    _select_bands(input_spec.paradigm, input_spec.classes, input_spec.sfreq)


@method(precheck=_check_task)
def filterbank_tangent(train: TrainingSet) -> Model:
    """Logistic regression on the tangent vectors of the covariances in several frequency bands.

    Parameters
    ----------
    train : TrainingSet
        For SSVEP, the bands are centred on the stimulus frequencies. Otherwise they are `RHYTHM_BANDS`.

    Returns
    -------
    FilterBankModel
    """
    return FilterBankModel(train)
