"""Screening of raw signals for an implausible amplitude and for missing, flat or saturated samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.trials import Rows

PLAUSIBLE_MICROVOLTS = (0.2, 3000.0)  # median standard deviation of a channel within one second
SATURATION_SECONDS = 0.05  # at a channel's maximum or minimum, or constant on all channels
FLAT_SECONDS = 1.0  # constant on one channel, at any value
MIN_RUN_LENGTH = 5
DROPOUT_MICROVOLTS = 500.0  # a step of this size to zero on all channels is a dropout, however short
BAD_CHANNEL_FRACTION = 1 / 3  # of the trials of a recording
MAX_LISTED_CHANNELS = 6

Intervals = NDArray[np.intp]  # (interval, 2): first sample and exclusive last sample
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ScreeningResult:
    """The faults of one recording.

    Attributes
    ----------
    is_invalid : ndarray of bool, shape (n_segments, n_times)
        Samples that no trial may contain and no filter may read.
    bad_channels : dict
        The cause for each channel that is unusable in this recording. Its faults are not in `is_invalid`.
    notes : list of str
    """

    is_invalid: Mask
    bad_channels: dict[str, str]
    notes: list[str]


def screen_signal(
    segments: NDArray[np.floating],
    channels: Mapping[int, str],
    sfreq: float,
    windows: Intervals,
    marked_channels: Sequence[str] = (),
    allow_bad_channels: bool = True,
) -> ScreeningResult:
    """Find the missing, flat and saturated samples of a recording, and its bad channels.

    A channel is bad if it is marked so, is constant, or has faults in `BAD_CHANNEL_FRACTION` of the trials while most
    other channels do not.

    Parameters
    ----------
    segments : ndarray, shape (n_segments, n_channels, n_times)
        Epochs, or one continuous signal, in µV.
    channels : mapping
        The name of each channel to screen, by index.
    sfreq : float
        Sampling rate in Hz.
    windows : ndarray of int, shape (n_trials, 2)
        The samples of each trial, counted along the concatenated segments.
    marked_channels : sequence of str, optional
        Channels that are marked as bad.
    allow_bad_channels : bool, default True
        If False, no channel is bad, and all faults invalidate their samples.

    Returns
    -------
    ScreeningResult
    """
    is_flat, is_missing = _find_common_faults(segments, list(channels), sfreq)
    is_invalid = is_flat | is_missing
    notes = [f"flat on all channels for {is_flat.sum() / sfreq:.3g} s"] if is_flat.any() else []
    valid_windows = windows[~find_affected_windows(windows, is_invalid)]
    bad_channels = dict.fromkeys(marked_channels, "marked as bad")
    faults: dict[str, dict[str, Intervals]] = {}
    failing_channels = {}
    for index, name in channels.items():
        values = segments[:, index]
        channel_faults = _find_channel_faults(values, sfreq, is_invalid)
        if not channel_faults:
            continue
        if _is_constant(values.ravel()[~is_invalid]):
            bad_channels.setdefault(name, "flat throughout")
            continue
        faults[name] = channel_faults
        is_faulty = build_mask(np.vstack(list(channel_faults.values())), len(is_invalid))
        affected_count = find_affected_windows(valid_windows, is_faulty).sum()
        if affected_count >= max(2, BAD_CHANNEL_FRACTION * len(valid_windows)):
            failing_channels[name] = " or ".join(channel_faults)
    if 2 * len(failing_channels) <= len(channels):
        bad_channels = failing_channels | bad_channels
    if not allow_bad_channels:
        bad_channels = {}
    if len(bad_channels) == len(channels):
        is_invalid[:] = True
        return ScreeningResult(is_invalid.reshape(len(segments), -1), {}, [*notes, "all channels are bad"])

    descriptions: dict[str, list[str]] = {}
    for name in (name for name in faults if name not in bad_channels):
        for fault, intervals in faults[name].items():
            is_invalid |= build_mask(intervals, len(is_invalid))
            descriptions.setdefault(fault, []).append(f"{name} ({np.diff(intervals).sum()} samples)")
    for fault, names in descriptions.items():
        listed_names = names if len(names) <= MAX_LISTED_CHANNELS else [*names[:MAX_LISTED_CHANNELS], "..."]
        notes.append(f"{fault}: {', '.join(listed_names)}")
    return ScreeningResult(is_invalid.reshape(len(segments), -1), bad_channels, notes)


def check_amplitude(segments: NDArray[np.floating], channel_indices: Rows, sfreq: float, name: str) -> None:
    """Raise `InputError` if `segments`, of shape (n_segments, n_channels, n_times), cannot be EEG in µV."""
    if not segments.size:
        return
    length = min(segments.shape[-1], max(2, round(sfreq)))
    segment_indices = np.linspace(0, len(segments) - 1, 20).astype(int)
    starts = np.linspace(0, segments.shape[-1] - length, 20).astype(int)
    excerpts = np.array(
        [
            segments[index, channel_indices, start : start + length]
            for index, start in zip(segment_indices, starts, strict=True)
        ],
        dtype=np.float64,
    )
    excerpts = excerpts[np.isfinite(excerpts).all(axis=-1)]
    deviations = excerpts[np.ptp(excerpts, axis=-1) > 0].std(axis=-1)
    lower_bound, upper_bound = PLAUSIBLE_MICROVOLTS
    if len(deviations) and not lower_bound <= np.median(deviations) <= upper_bound:
        raise InputError(
            f"{name}: the amplitude is about {np.median(deviations):.3g} µV, and EEG has {lower_bound:g} to "
            f"{upper_bound:g} µV, so the unit is wrong or missing. Give the unit of the stored values with --unit; "
            "an adapter must yield µV."
        )


def find_intervals(mask: Mask) -> Intervals:
    """Return the runs of True in a one-dimensional `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def build_mask(intervals: Intervals, length: int) -> Mask:
    """Return a mask of `length` samples that is True inside `intervals`."""
    mask = np.zeros(length, dtype=bool)
    for start, stop in intervals.clip(0, length):
        mask[start:stop] = True
    return mask


def find_affected_windows(windows: Intervals, mask: Mask) -> Mask:
    """Return whether each of `windows` contains a sample at which `mask` is True."""
    counts = np.searchsorted(np.flatnonzero(mask), windows)
    return np.asarray(counts[:, 1] > counts[:, 0])


def _find_common_faults(segments: NDArray[np.floating], channel_indices: list[int], sfreq: float) -> tuple[Mask, Mask]:
    """Return flattened masks of the samples at which all channels are flat, and at which all are missing."""
    shape = (len(segments), segments.shape[-1])
    is_repeat, is_missing, is_zero = np.ones((3, *shape), dtype=bool)
    for index in channel_indices:
        values = segments[:, index]
        is_nan = ~np.isfinite(values)
        is_missing &= is_nan
        is_repeat &= _find_repeats(values) | is_nan
        is_zero &= values == 0
        if not (is_missing.any() or is_repeat.any() or is_zero.any()):
            break
    is_repeat[:, 0] = False
    flat_runs = _find_constant_runs(is_repeat & ~is_missing, _count_samples(SATURATION_SECONDS, sfreq))
    is_flat = build_mask(flat_runs, is_repeat.size)
    for start, stop in find_intervals(is_zero.ravel()):
        segment_indices, times = np.unravel_index([max(0, start - 1), min(stop, is_zero.size - 1)], shape)
        if np.abs(segments[segment_indices, :, times][:, channel_indices]).max() > DROPOUT_MICROVOLTS:
            is_flat[start:stop] = True
    return is_flat, is_missing.ravel()


def _find_channel_faults(values: NDArray[np.floating], sfreq: float, is_invalid: Mask) -> dict[str, Intervals]:
    """Return the intervals of each fault in one channel, of shape (n_segments, n_times), outside `is_invalid`."""
    is_finite = np.isfinite(values)
    masks = {} if is_finite.all() else {"samples are not numbers": ~is_finite.ravel()}
    runs = _find_constant_runs(_find_repeats(values), _count_samples(SATURATION_SECONDS, sfreq))
    if len(runs):
        is_valid = is_finite & ~is_invalid.reshape(values.shape)
        segment_indices, times = np.unravel_index(runs[:, 0], values.shape)
        levels = values[segment_indices, times]
        minima = values.min(axis=1, where=is_valid, initial=np.inf)[segment_indices]
        maxima = values.max(axis=1, where=is_valid, initial=-np.inf)[segment_indices]
        is_saturated = (levels == minima) | (levels == maxima)
        is_long = runs[:, 1] - runs[:, 0] >= _count_samples(FLAT_SECONDS, sfreq)
        masks["saturated"] = build_mask(runs[is_saturated], values.size)
        masks["flat"] = build_mask(runs[is_long & ~is_saturated], values.size)
    intervals = {fault: find_intervals(mask & ~is_invalid) for fault, mask in masks.items()}
    return {fault: fault_intervals for fault, fault_intervals in intervals.items() if len(fault_intervals)}


def _find_repeats(values: NDArray[np.floating]) -> Mask:
    is_repeat = np.zeros(values.shape, dtype=bool)
    is_repeat[:, 1:] = values[:, 1:] == values[:, :-1]
    return is_repeat


def _find_constant_runs(is_repeat: Mask, min_length: int) -> Intervals:
    """Return the runs of at least `min_length` equal values, from whether each sample equals its predecessor."""
    indices = np.flatnonzero(is_repeat)
    span = min_length - 2
    if not (indices[span:] - indices[:-span] == span).any():  # fast path for a clean channel
        return np.empty((0, 2), dtype=np.intp)
    runs = find_intervals(is_repeat.ravel()) - [1, 0]
    return np.asarray(runs[runs[:, 1] - runs[:, 0] >= min_length])


def _is_constant(values: NDArray[np.floating]) -> bool:
    return bool(len(values) and values.min() == values.max())


def _count_samples(seconds: float, sfreq: float) -> int:
    return max(MIN_RUN_LENGTH, round(seconds * sfreq))
