"""Detection of a signal that occurs in two recordings, as an exact or a derived copy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.preprocessing.filtering import apply_bandpass
from eegboard.datasets.trials import Rows

SKETCH_SIZE = 64
MAX_STORED_TRIALS = 2000  # per recording
MIN_SKETCH_SIMILARITY = 0.9999

FINGERPRINT_CHANNEL_COUNT = 12
FINGERPRINT_SECONDS = 2.0
FREQUENCY_RANGE = (1.0, 30.0)  # Hz
LANDMARK_BAND = (8.0, 14.0)  # Hz
MAX_LANDMARK_COUNT = 1000  # per recording
STOPBAND_POWER_RATIO = 1e-3
MAX_COMPARISONS = 5_000_000  # pairs of trials per new recording
BATCH_SIZE = 64
MIN_PROBE_COUNT = 16
MIN_Z_SCORE = 4.5
MIN_MATCH_COUNT = 3
MIN_MATCH_FRACTION = 0.3


def build_duplicate_error(first_location: str, second_location: str) -> InputError:
    """Return the error for a signal that occurs at two locations."""
    return InputError(
        f"The same signal is filed under {first_location} and under {second_location}, as an exact or a derived copy, "
        "so it could be both trained and tested on. Remove one of the two, or skip its file with --exclude-files."
    )


class ExactCopyDetector:
    """Detects a single trial or recording that occurs twice, even if it was rescaled or rounded by a file format."""

    def __init__(self) -> None:
        self._sketches: dict[tuple[int, int, int], tuple[str, NDArray[np.float32]]] = {}

    def check_segments(self, segments: NDArray[np.floating], channel_indices: Rows, locations: Sequence[str]) -> None:
        """Record `segments`, of shape (n_segments, n_channels, n_times). Raise `InputError` for a known one."""
        if not segments.size:
            return
        channels = channel_indices[np.linspace(0, len(channel_indices), SKETCH_SIZE, endpoint=False).astype(int)]
        times = np.linspace(0, segments.shape[2] - 1, SKETCH_SIZE + 1).astype(int)
        steps = segments[:, channels, times[1:]] - segments[:, channels, times[:-1]]
        steps = np.nan_to_num(steps, posinf=0, neginf=0)
        keys = np.ascontiguousarray(np.packbits(steps > 0, axis=1)).view(np.uint64)[:, 0]
        non_flat_indices = np.flatnonzero(np.count_nonzero(steps, axis=1) >= SKETCH_SIZE // 4)
        # Sorting by key selects the same segments from a copy.
        for index in non_flat_indices[keys[non_flat_indices].argsort()[:MAX_STORED_TRIALS]]:
            sketch = (steps[index] / np.linalg.norm(steps[index])).astype(np.float32)
            key = (len(channel_indices), segments.shape[2], int(keys[index]))
            location, stored_sketch = self._sketches.setdefault(key, (locations[index], sketch))
            if location != locations[index] and stored_sketch @ sketch > MIN_SKETCH_SIMILARITY:
                raise build_duplicate_error(location, locations[index])


class _FingerprintIndex:
    """The fingerprints of all recordings so far, in one matrix of unit rows."""

    def __init__(self, feature_count: int) -> None:
        self.vectors = np.empty((0, feature_count), dtype=np.float32)
        self.bounds = [0]  # of the rows of each recording
        self.locations: list[str] = []

    def find_copy(self, vectors: NDArray[np.float32]) -> str | None:
        """Return the location of a recording whose fingerprints match `vectors`, or None."""
        if not self.locations:
            return None
        probe_count = max(MIN_PROBE_COUNT, MAX_COMPARISONS // self.bounds[-1])
        probes = vectors[:: max(1, len(vectors) // probe_count)]
        similarities = probes @ self.vectors[: self.bounds[-1]].T
        min_deviation = probes.shape[1] ** -0.5  # that of independent phases
        best_similarities = np.maximum.reduceat(similarities, self.bounds[:-1], axis=1)
        match_counts = np.count_nonzero(best_similarities > MIN_Z_SCORE * min_deviation, axis=0)
        for index in np.flatnonzero(match_counts >= MIN_MATCH_COUNT):
            if _is_copy(similarities[:, self.bounds[index] : self.bounds[index + 1]], min_deviation):
                return self.locations[index]
        return None

    def add_recording(self, vectors: NDArray[np.float32], location: str) -> None:
        start, stop = self.bounds[-1], self.bounds[-1] + len(vectors)
        if stop > len(self.vectors):
            self.vectors = np.pad(self.vectors, ((0, stop // 2 + len(vectors)), (0, 0)))
        self.vectors[start:stop] = vectors
        self.bounds.append(stop)
        self.locations.append(location)


class DerivedCopyDetector:
    """Detects a recording whose trials are those of another after filtering, resampling, rescaling or re-referencing.

    A trial's fingerprint is the Fourier phase of a few bipolar derivations at fixed frequencies, which these operations
    preserve. A causal filter shifts the phase, so the phase differences between consecutive trials are compared too.
    A trial matches if one trial of the other recording is far more similar to it than the others are. An evoked
    response or a stimulation artifact, which all trials share, therefore causes no match.
    """

    def __init__(self) -> None:
        self._indexes: dict[tuple[str, int], _FingerprintIndex] = {}

    def check_windows(self, X: NDArray[np.floating], sfreq: float, seconds: float, location: str, kind: str) -> None:
        """Record the windows of one recording, and raise `InputError` if they match those of an earlier one.

        Parameters
        ----------
        X : ndarray, shape (n_windows, n_channels, n_times)
            Unfiltered windows, with the same channels for every recording.
        sfreq : float
            Sampling rate in Hz.
        seconds : float
            Duration of the part of each window to compare, the same for every recording.
        location : str
            Description of the recording, for the message.
        kind : str
            Only windows of the same kind are compared.
        """
        if len(X) < MIN_MATCH_COUNT:
            return
        phases = _compute_phases(X[:MAX_STORED_TRIALS], sfreq, seconds)
        for name, features in ((kind, phases), (f"{kind} differences", phases[1:] * phases[:-1].conj())):
            vectors = np.hstack([features.real, features.imag]).astype(np.float32)
            norms = np.linalg.norm(vectors, axis=1)
            vectors = vectors[norms > 0] / norms[norms > 0, None]
            if len(vectors) < MIN_MATCH_COUNT:
                continue
            index = self._indexes.setdefault((name, vectors.shape[1]), _FingerprintIndex(vectors.shape[1]))
            if other_location := index.find_copy(vectors):
                raise build_duplicate_error(other_location, location)
            index.add_recording(vectors, location)


def find_landmark_windows(signal: NDArray[np.floating], channel_indices: Rows, sfreq: float) -> Rows:
    """Return the first samples of windows of `FINGERPRINT_SECONDS` that are centred on local maxima of the signal.

    The maxima are those of one derivation in `LANDMARK_BAND`, so a cropped or filtered copy has the same windows.
    `signal` has shape (n_channels, n_times).
    """
    from scipy.ndimage import maximum_filter1d

    length = round(FINGERPRINT_SECONDS * sfreq)
    if sfreq <= 2 * LANDMARK_BAND[1] or signal.shape[1] < length:
        return np.empty(0, dtype=np.intp)
    derivation = signal[channel_indices[0]].astype(np.float64)
    if len(channel_indices) > 1:
        derivation -= signal[channel_indices[-1]]
    rhythm = apply_bandpass(np.nan_to_num(derivation, copy=False, posinf=0, neginf=0), sfreq, LANDMARK_BAND)
    is_maximum = (rhythm == maximum_filter1d(rhythm, 2 * length)) & (rhythm > 0)
    starts = np.flatnonzero(is_maximum) - length // 2
    return starts[(starts >= 0) & (starts + length <= len(rhythm))][:MAX_LANDMARK_COUNT]


def _compute_phases(X: NDArray[np.floating], sfreq: float, seconds: float) -> NDArray[np.complex128]:
    """Return unit phasors of shape (n_windows, n_features), with zeros at frequencies that were filtered out."""
    times = np.arange(min(X.shape[-1], round(seconds * sfreq))) / sfreq
    frequencies = np.arange(FREQUENCY_RANGE[0], FREQUENCY_RANGE[1] + 0.5, max(1.0, 1 / seconds))
    basis = np.sin(np.pi * times / seconds)[:, None] ** 2 * np.exp(-2j * np.pi * np.outer(times, frequencies))
    pair_count = X.shape[1] // 2
    spectra = np.empty((len(X), max(1, pair_count), len(frequencies)), dtype=complex)
    for start in range(0, len(X), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        signals = np.nan_to_num(X[rows, :, : len(times)].astype(np.float64), copy=False, posinf=0, neginf=0)
        if pair_count:
            signals = signals[:, :pair_count] - signals[:, pair_count : 2 * pair_count]
        signals -= signals.mean(axis=-1, keepdims=True)
        spectra[rows] = signals @ basis.real + 1j * (signals @ basis.imag)
    magnitudes = np.abs(spectra)
    whitened_power = np.median(magnitudes, axis=(0, 1)) ** 2 * frequencies
    is_passband = (whitened_power > STOPBAND_POWER_RATIO * whitened_power.max()) & (frequencies < sfreq / 2)
    phases = np.divide(spectra, magnitudes, out=np.zeros_like(spectra), where=(magnitudes > 0) & is_passband)
    return np.asarray(phases.reshape(len(X), -1))


def _is_copy(similarities: NDArray[np.float32], min_deviation: float) -> bool:
    """Return whether enough rows of `similarities` each have a different column that is an outlier."""
    best_indices = similarities.argmax(axis=1)
    is_best = np.arange(similarities.shape[1]) == best_indices[:, None]
    null_similarities = similarities[~is_best]
    threshold = null_similarities.mean() + MIN_Z_SCORE * max(float(null_similarities.std()), min_deviation)
    match_count = len(np.unique(best_indices[similarities[is_best] > threshold]))
    return match_count >= max(MIN_MATCH_COUNT, MIN_MATCH_FRACTION * min(similarities.shape))
