"""Band-pass filtering and resampling in which no sample after a trial's window influences the trial."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Band, Rows, Signals

FILTER_ORDER = 4
BASELINE_SECONDS = 1.0
DECAY_SECONDS = 0.1
IMPULSE_RESPONSE_CUTOFF = 1e-9  # relative amplitude
CHUNK_SAMPLES = 2**15
CHANNELS_PER_THREAD = 16

FloatArray = NDArray[np.float64]


class WindowFilter:
    """A zero-phase Butterworth filter that reads no sample after the end of each window.

    The forward pass runs over the continuous signal. The backward pass starts at the end of each window, and assumes
    that the signal then decays from its last sample to its mean over the last `BASELINE_SECONDS`, with the time
    constant `DECAY_SECONDS`. On EEG this extrapolation distorts less than reflection or a constant does. The start of
    the signal is extrapolated in the same way.

    The filter is linear, so the state in which the extrapolation leaves it is precomputed as a matrix.

    Parameters
    ----------
    sections : ndarray, shape (n_sections, 6)
        Second-order sections.
    sfreq : float
        Sampling rate in Hz.
    """

    def __init__(self, sections: FloatArray, sfreq: float) -> None:
        from scipy.signal import sosfilt, sosfilt_zi

        self.sections = sections
        self.baseline_length = max(1, round(BASELINE_SECONDS * sfreq))
        section_count = len(sections)
        state_size = 2 * section_count
        pole_radius = max(np.abs(np.roots(section[3:])).max() for section in sections)
        decay_factor = math.exp(-1 / (DECAY_SECONDS * sfreq))
        tail_length = math.ceil(math.log(IMPULSE_RESPONSE_CUTOFF) / math.log(max(pole_radius, decay_factor)))
        decay = decay_factor ** np.arange(1, tail_length + 1)

        _, decay_state = sosfilt(sections, decay[::-1], zi=np.zeros((section_count, 2)))
        self.start_matrix = np.stack([sosfilt_zi(sections).ravel(), decay_state.ravel()])

        # One basis signal for each element of the forward state, one for the baseline and one for the decay.
        tails = np.zeros((state_size + 2, tail_length))
        tails[-2] = 1
        tails[-1] = decay
        forward_tails, _ = sosfilt(sections, tails, zi=_unflatten_state(np.eye(state_size + 2, state_size)))
        _, backward_state = sosfilt(sections, forward_tails[:, ::-1], zi=np.zeros((section_count, len(tails), 2)))
        self.end_matrix = _flatten_state(backward_state)

    def iterate_windows(
        self, signal: NDArray[np.floating], channel_indices: Rows, starts: Sequence[int], length: int
    ) -> Iterator[FloatArray]:
        """Yield the filtered windows of a signal without gaps.

        Parameters
        ----------
        signal : ndarray, shape (n_channels, n_times)
        channel_indices : ndarray of int, shape (n_selected,)
        starts : sequence of int
            First sample of each window, strictly ascending.
        length : int
            Samples per window.

        Yields
        ------
        ndarray, shape (n_selected, length)
        """
        from scipy.signal import sosfilt

        first_samples = signal[channel_indices, : min(length, self.baseline_length)]
        state = _unflatten_state(_compute_extrapolation(first_samples[:, ::-1]) @ self.start_matrix)
        forward_window = np.empty((len(channel_indices), 0))
        position = 0
        for start in starts:
            stop = start + length
            while position < stop:
                chunk = signal[channel_indices, position : min(stop, position + CHUNK_SAMPLES)]
                forward_chunk, state = sosfilt(self.sections, chunk.astype(np.float64, copy=False), zi=state)
                position += chunk.shape[1]
                if chunk.shape[1] < length:
                    forward_chunk = np.hstack([forward_window, forward_chunk])
                forward_window = forward_chunk[:, -length:]
            last_samples = signal[channel_indices, max(0, stop - self.baseline_length) : stop]
            coefficients = np.hstack([_flatten_state(state), _compute_extrapolation(last_samples)])
            backward_state = _unflatten_state(coefficients @ self.end_matrix)
            backward_window, _ = sosfilt(self.sections, forward_window[:, ::-1], zi=backward_state)
            yield backward_window[:, ::-1]


def iterate_filtered_windows(
    signal: NDArray[np.floating],
    channel_indices: Rows,
    starts: Sequence[int],
    length: int,
    sfreq: float,
    band: Band | None,
    causal: bool = True,
) -> Iterator[NDArray[np.floating]]:
    """Yield windows as `WindowFilter.iterate_windows` does, for any `band` in Hz or None.

    If `causal` is False, the windows are cut from the output of `apply_bandpass`.
    """
    window_filter = _build_window_filter(sfreq, *band) if band else None
    if window_filter and causal:
        yield from window_filter.iterate_windows(signal, channel_indices, starts, length)
        return
    if window_filter:
        channel_groups = np.array_split(channel_indices, math.ceil(len(channel_indices) / CHANNELS_PER_THREAD))
        with ThreadPoolExecutor(os.cpu_count()) as threads:  # SciPy's filter releases the GIL
            blocks = list(
                threads.map(lambda group: apply_bandpass(signal[group].astype(np.float64), sfreq, band), channel_groups)
            )
        for start in starts:
            yield np.concatenate([block[:, start : start + length] for block in blocks])
        return
    for start in starts:
        yield signal[channel_indices, start : start + length]


def apply_bandpass(signal: NDArray[np.floating], sfreq: float, band: Band | None) -> NDArray[np.floating]:
    """Apply MOABB's non-causal filter, a fourth-order Butterworth run forward and backward, along the last axis."""
    from scipy.signal import sosfiltfilt

    if band is None or (sections := _design_sections(sfreq, *band)) is None:
        return signal
    pad_length = round(3 * sfreq / (band[0] if band[0] > 0 else band[1]))
    return np.asarray(sosfiltfilt(sections, signal, padlen=min(pad_length, signal.shape[-1] - 1)))


def resample_signal(X: Signals, sfreq: float, rate: float) -> Signals:
    """Resample each trial of `X`, of shape (n_trials, n_channels, n_times), separately from `sfreq` to `rate` Hz."""
    if rate == sfreq:
        return X
    from scipy.signal import resample_poly

    ratio = Fraction(rate / sfreq).limit_denominator(1000)
    length = round(X.shape[-1] * ratio)
    if not len(X):
        return np.empty((*X.shape[:2], length), dtype=np.float32)
    resampled = resample_poly(X, ratio.numerator, ratio.denominator, axis=-1, padtype="antireflect")
    return np.asarray(resampled[..., :length], dtype=np.float32)


@lru_cache(maxsize=32)
def _build_window_filter(sfreq: float, low_hz: float, high_hz: float) -> WindowFilter | None:
    sections = _design_sections(sfreq, low_hz, high_hz)
    return None if sections is None else WindowFilter(sections, sfreq)


@lru_cache(maxsize=32)
def _design_sections(sfreq: float, low_hz: float, high_hz: float) -> FloatArray | None:
    """Return the second-order sections of the filter, or None if the band includes all frequencies."""
    from scipy.signal import butter

    nyquist_hz = sfreq / 2
    if low_hz >= nyquist_hz:
        raise NotApplicable(f"A recording at {sfreq:g} Hz holds nothing above {low_hz:g} Hz.")
    if low_hz <= 0 and high_hz >= nyquist_hz:
        return None
    if low_hz <= 0:
        return np.asarray(butter(FILTER_ORDER, high_hz, "lowpass", fs=sfreq, output="sos"))
    if high_hz >= nyquist_hz:
        return np.asarray(butter(FILTER_ORDER, low_hz, "highpass", fs=sfreq, output="sos"))
    return np.asarray(butter(FILTER_ORDER, (low_hz, high_hz), "bandpass", fs=sfreq, output="sos"))


def _compute_extrapolation(samples: NDArray[np.floating]) -> FloatArray:
    """Return each channel's baseline and the deviation of its last sample from it, with shape (n_channels, 2)."""
    baseline = samples.mean(axis=1, dtype=np.float64)
    return np.stack([baseline, samples[:, -1] - baseline], axis=1)


def _flatten_state(state: FloatArray) -> FloatArray:
    return state.transpose(1, 0, 2).reshape(state.shape[1], -1)


def _unflatten_state(state: FloatArray) -> FloatArray:
    return state.reshape(len(state), -1, 2).transpose(1, 0, 2)
