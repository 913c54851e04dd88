"""The unsupervised features of `house`, computed from the discrete cosine transform (DCT) of each trial.

A left-right reflection of the head swaps the lateral classes. Every spatial component is therefore either symmetric
(parity 1) or antisymmetric (parity -1), and so is every feature. Only antisymmetric features can discriminate left from
right.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Band, Rows, Signals
from eegboard.methods.components.covariances import compute_traces, map_eigenvalues
from eegboard.methods.components.matrix_logarithm import compute_whitened_logarithms
from eegboard.methods.components.tangent_space import vectorize_symmetric_matrices

Array = NDArray[np.floating]
Window = tuple[float, float]  # seconds after the start of the trial
WHOLE_TRIAL = (0.0, math.inf)
BAND_COMPONENT_COUNT = 24
WAVEFORM_COMPONENT_COUNT = 32
TIME_BIN_COUNT = 40
DECAY_SECONDS = 4.0  # time constant of the waveform's taper; the response is strongest soon after the cue
SHRINKAGE = 0.03
MIN_RESPONSE = 1e-3  # DCT coefficients with a lower gain are omitted
MIN_WINDOW_SAMPLES = 4
MAX_REFERENCE_TRIALS = 1000
EPSILON = 1e-12


@dataclass(frozen=True)
class FeatureSet:
    """`values` of shape (n_trials, n_features), and the `parities` of the features."""

    values: Array
    parities: NDArray[np.int_]


class WaveformFeatures:
    """The partially whitened signal in time bins, compressed with tanh so that a blink does not dominate its trial.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        The training trials.
    sfreq : float
        The sampling rate in Hz.
    seconds : float
        The duration that is read, from the start of the trial.
    whitening_power : float
        0 for no whitening, and 0.5 for full whitening.
    channel_permutation : ndarray of int, shape (n_channels,)
        The mirror image of each channel.
    """

    def __init__(
        self, X: Array, sfreq: float, seconds: float, whitening_power: float, channel_permutation: Rows
    ) -> None:
        sample_count = max(1, int(min(X.shape[-1], seconds * sfreq)))
        sample_indices = np.arange(sample_count)
        bin_indices = sample_indices * min(TIME_BIN_COUNT, sample_count) // sample_count
        taper = np.exp(-sample_indices / sfreq / DECAY_SECONDS) / np.bincount(bin_indices)[bin_indices]
        self.binning_matrix = (np.eye(bin_indices[-1] + 1)[bin_indices] * taper[:, None]).astype(np.float32)
        self.whitening_power = whitening_power
        bins = self._compute_bins(_subsample_trials(X))
        self.filters, self.parities = fit_parity_components(bins, channel_permutation, WAVEFORM_COMPONENT_COUNT)
        self.reference = _estimate_reference(self.filters @ bins) * np.equal.outer(self.parities, self.parities)

    def iterate_features(self, X: Array, spectra: Array, subject_indices: Sequence[Rows]) -> Iterator[FeatureSet]:
        """Yield one set of features. Each array in `subject_indices` selects trials that are whitened together."""
        components = self.filters @ self._compute_bins(X)
        whitened = self._compute_whitener(self.reference) @ components
        for indices in subject_indices:
            whitened[indices] = self._compute_whitener(_estimate_reference(components[indices])) @ components[indices]
        signals = self.filters.T @ whitened  # tanh acts on the channels, where an artifact is sparse
        signals /= signals.std(axis=(1, 2), keepdims=True) + EPSILON
        compressed = self.filters @ np.tanh(signals, out=signals)
        yield FeatureSet(compressed.reshape(len(X), -1), np.repeat(self.parities, compressed.shape[-1]))

    def _compute_bins(self, X: Array) -> Array:
        return X[..., : len(self.binning_matrix)] @ self.binning_matrix

    def _compute_whitener(self, reference: Array) -> Array:
        loaded = reference + (1e-3 * reference.diagonal().mean() + EPSILON) * np.eye(len(reference))
        return map_eigenvalues(loaded, lambda eigenvalues: eigenvalues**-self.whitening_power).astype(np.float32)


class BandFeatures:
    """The tangent vectors of one frequency band's covariances, in each of several time windows.

    Parameters
    ----------
    spectra : ndarray, shape (n_trials, n_channels, n_times)
        The DCT of the training trials.
    sfreq : float
        The sampling rate in Hz.
    channel_permutation : ndarray of int, shape (n_channels,)
        The mirror image of each channel.
    band : (float, float)
        The half-amplitude frequencies in Hz.
    windows : sequence of (float, float)
        A window that the trials do not reach is omitted.
    component_count : int
        The maximum number of spatial components.
    """

    def __init__(
        self,
        spectra: Array,
        sfreq: float,
        channel_permutation: Rows,
        band: Band,
        windows: Sequence[Window],
        component_count: int = BAND_COMPONENT_COUNT,
    ) -> None:
        from scipy.fft import next_fast_len

        seconds = spectra.shape[-1] / sfreq
        frequencies = np.arange(spectra.shape[-1]) / (2 * seconds)
        response = 0.5 ** (((2 * frequencies - band[0] - band[1]) / (band[1] - band[0])) ** 4)
        passband_indices = np.flatnonzero(response >= min(MIN_RESPONSE, response.max()))
        self.passband = slice(passband_indices[0], passband_indices[-1] + 1)
        self.response = response[self.passband].astype(np.float32)
        self.sample_count = next_fast_len(int(self.passband.stop), real=True)  # at the lowest rate that holds the band
        edges = np.minimum(np.array(windows) / seconds, 1) * self.sample_count
        self.windows = [slice(start, stop) for start, stop in edges.astype(int) if stop - start >= MIN_WINDOW_SAMPLES]
        self.windows = self.windows or [slice(None)]
        sample = _subsample_trials(spectra)
        coefficients = sample[..., self.passband] * self.response
        self.filters, parities = fit_parity_components(coefficients, channel_permutation, component_count)
        pair_parities = np.outer(parities, parities)
        self.parities = pair_parities[np.triu_indices(len(parities))]
        self.whiteners = [
            _compute_mean_whitener(covariances * (pair_parities == 1))
            for covariances in self._iterate_covariances(sample)
        ]

    def iterate_features(self, X: Array, spectra: Array, subject_indices: Sequence[Rows]) -> Iterator[FeatureSet]:
        """Yield each window's features. Each array in `subject_indices` selects trials that are whitened together."""
        for covariances, whitener in zip(self._iterate_covariances(spectra), self.whiteners, strict=True):
            if subject_indices:
                logarithms = np.empty_like(covariances)
                for indices in subject_indices:
                    subject_whitener = _compute_mean_whitener(covariances[indices])
                    logarithms[indices] = compute_whitened_logarithms(covariances[indices], subject_whitener)
            else:
                logarithms = compute_whitened_logarithms(covariances, whitener)
            yield FeatureSet(vectorize_symmetric_matrices(logarithms), self.parities)

    def compute_components(self, spectra: Array) -> Signals:
        """Map `spectra` to the band's decimated signal, of shape (n_trials, n_components, n_samples)."""
        from scipy.fft import idct

        coefficients = np.zeros((len(spectra), len(self.filters), self.sample_count), dtype=np.float32)
        coefficients[..., self.passband] = (self.filters @ spectra[..., self.passband]) * self.response
        return np.asarray(idct(coefficients, norm="ortho", overwrite_x=True))

    def _iterate_covariances(self, spectra: Array) -> Iterator[Array]:
        components = self.compute_components(spectra)
        identity = np.eye(len(self.filters), dtype=np.float32)
        for window in self.windows:
            signals = components[..., window]
            scatter = signals @ np.ascontiguousarray(signals.mT)
            yield scatter + (SHRINKAGE * compute_traces(scatter) / len(identity) + EPSILON) * identity


@dataclass(frozen=True)
class JoinedFeatures:
    """The features of several bands as one set, so that a regression can compare the bands."""

    parts: Sequence[BandFeatures]

    def iterate_features(self, X: Array, spectra: Array, subject_indices: Sequence[Rows]) -> Iterator[FeatureSet]:
        """Yield the concatenation of the features of `parts`."""
        feature_sets = [item for part in self.parts for item in part.iterate_features(X, spectra, subject_indices)]
        values = np.hstack([feature_set.values for feature_set in feature_sets])
        yield FeatureSet(values, np.concatenate([feature_set.parities for feature_set in feature_sets]))


def compute_spectra(X: Array) -> Array:
    """Compute the DCT along the last axis. Unlike the FFT, it does not join the two ends of a trial."""
    from scipy.fft import dct

    return np.asarray(dct(X, norm="ortho"))


def fit_parity_components(signals: Array, channel_permutation: Rows, count: int) -> tuple[Array, NDArray[np.int_]]:
    """Find the principal spatial components among those that a left-right reflection preserves or negates.

    Parameters
    ----------
    signals : ndarray, shape (n_trials, n_channels, n_samples)
    channel_permutation : ndarray of int, shape (n_channels,)
        The mirror image of each channel.
    count : int
        The maximum number of components. If any channel has a mirror image, each parity gets half.

    Returns
    -------
    filters : ndarray, shape (n_components, n_channels)
        Orthonormal rows.
    parities : ndarray of int, shape (n_components,)
    """
    reference = _estimate_reference(signals)
    reflection_eigenvalues, reflection_eigenvectors = np.linalg.eigh(np.eye(len(reference))[channel_permutation])
    basis_parities = np.sign(reflection_eigenvalues).astype(int)
    filters, parities = [], []
    for parity in np.unique(basis_parities):
        basis = reflection_eigenvectors[:, basis_parities == parity]
        eigenvectors = np.linalg.eigh(basis.T @ reference @ basis).eigenvectors
        filters.append((basis @ eigenvectors[:, -(count // len(set(basis_parities))) :]).T)
        parities += [parity] * len(filters[-1])
    return np.vstack(filters).astype(np.float32), np.array(parities)


def _subsample_trials(X: Array) -> Array:
    return X[:: math.ceil(len(X) / MAX_REFERENCE_TRIALS)]


def _estimate_reference(signals: Array) -> Array:
    """Average the trace-normalized spatial covariances."""
    normalized = signals / (np.linalg.norm(signals, axis=(1, 2), keepdims=True) + EPSILON)
    samples = normalized.mT.reshape(-1, signals.shape[1])
    return (samples.T @ samples).astype(np.float64) / len(signals)


def _compute_mean_whitener(covariances: Array) -> Array:
    """Whiten by the mean of the trace-normalized covariances, scaled to the geometric mean of the traces."""
    traces = compute_traces(covariances)
    mean = (covariances / traces).mean(axis=0, dtype=np.float64) * np.exp(np.log(traces).mean())
    return map_eigenvalues(mean, lambda eigenvalues: eigenvalues**-0.5)
