"""Detection of trials that share samples, from the samples alone."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Rows

PROBE_CHANNEL_COUNT = 3
KEY_LENGTH = 8  # second differences per lookup key
KEY_TOLERANCE = 1e-3
MIN_CORRELATION = 0.9999
MAX_CANDIDATES = 8  # per trial; the nearest predecessors suffice to connect a chain of windows

MIN_NEIGHBOUR_OVERLAP = 0.2  # of a trial
MIN_NEIGHBOUR_CORRELATION = 0.8
MIN_NEIGHBOUR_Z_SCORE = 5
MAX_SIDELOBE_RATIO = 0.7
MAIN_LOBE_SECONDS = 0.15
MIN_NEIGHBOUR_LAG_SECONDS = 0.03  # more than the jitter of an evoked response
NEIGHBOUR_BATCH_SIZE = 128


def find_shared_samples(X: NDArray[np.floating]) -> list[tuple[int, int, int]]:
    """Find the trials that start inside another trial.

    Second differences are compared up to a factor per trial and channel, so trials that were each baseline-corrected,
    detrended or standardized are found too.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        Unfiltered trials. `PROBE_CHANNEL_COUNT` of the channels are compared.

    Returns
    -------
    list of (int, int, int)
        The index of a trial, the index of the trial inside which it starts, and the sample at which it starts there.
    """
    if len(X) < 2 or X.shape[-1] < KEY_LENGTH + 2:
        return []
    has_signal = np.ptp(np.nan_to_num(X[:8]), axis=-1).any(axis=0)
    channel_indices = choose_probe_channels(np.flatnonzero(has_signal), PROBE_CHANNEL_COUNT)
    if not len(channel_indices):
        return []
    curvature = np.nan_to_num(np.diff(X[:, channel_indices], n=2), copy=False, posinf=0, neginf=0)
    keys = _compute_keys(curvature)
    order = keys[0].argsort(axis=None)
    sorted_keys, sorted_check_keys = keys[0].ravel()[order], keys[1].ravel()[order]
    tolerance = np.array([-KEY_TOLERANCE, KEY_TOLERANCE], dtype=keys.dtype)
    overlaps = []
    for index, (key, check_key) in enumerate(keys[:, :, 0].T):
        if key == 0:  # a flat trial
            continue
        lower_index, upper_index = np.searchsorted(sorted_keys, key + tolerance)
        is_match = np.abs(sorted_check_keys[lower_index:upper_index] - check_key) <= KEY_TOLERANCE
        other_indices, offsets = np.unravel_index(order[lower_index:upper_index][is_match], keys.shape[1:])
        is_other = other_indices != index
        if not is_other.any():
            continue
        other_indices, offsets = other_indices[is_other], offsets[is_other]
        openings = np.lib.stride_tricks.sliding_window_view(curvature, KEY_LENGTH, axis=-1)[other_indices, :, offsets]
        candidates = np.flatnonzero(_is_proportional(openings, curvature[index, :, :KEY_LENGTH]))
        for candidate in candidates[offsets[candidates].argsort()][:MAX_CANDIDATES]:
            other_index, offset = int(other_indices[candidate]), int(offsets[candidate])
            remainder = curvature[other_index, :, offset:]
            # One short channel can match by chance.
            if remainder.size >= 2 * KEY_LENGTH and _is_proportional(
                remainder, curvature[index, :, : remainder.shape[1]]
            ):
                overlaps.append((index, other_index, offset))
    return overlaps


def find_correlated_neighbours(X: NDArray[np.floating], sfreq: float) -> list[int]:
    """Find consecutive trials that overlap although each was filtered or resampled separately.

    The end of a trial must correlate with the start of the next at one lag only. Mains interference and steady-state
    responses correlate at many lags, and evoked responses at lag zero.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    sfreq : float
        Sampling rate in Hz.

    Returns
    -------
    list of int
        The index of the first trial of each such pair.
    """
    from scipy.fft import irfft, next_fast_len, rfft
    from scipy.stats import median_abs_deviation

    length = X.shape[-1] - 1
    lags = np.arange(length - max(2 * KEY_LENGTH, round(MIN_NEIGHBOUR_OVERLAP * length)) + 1)
    if len(lags) < 2:
        return []
    fft_length = next_fast_len(2 * length)
    indices = []
    for start in range(0, len(X) - 1, NEIGHBOUR_BATCH_SIZE):
        steps = np.diff(np.nan_to_num(X[start : start + NEIGHBOUR_BATCH_SIZE + 1], posinf=0, neginf=0).astype(float))
        # Each channel gets equal weight, and clipping keeps a spike from dominating the correlation.
        steps = np.clip(steps / np.maximum(np.median(np.abs(steps), axis=-1, keepdims=True), 1e-30), -4, 4)
        spectra = rfft(steps, fft_length)
        products = irfft((spectra[:-1] * spectra[1:].conj()).sum(axis=1), fft_length)[:, lags]
        energies = np.cumsum(np.square(steps).sum(axis=1), axis=-1)
        tail_energies = energies[:-1, -1:] - np.pad(energies[:-1], ((0, 0), (1, 0)))[:, lags]
        head_energies = energies[1:, length - 1 - lags]
        correlations = products / np.sqrt(np.maximum(tail_energies * head_energies, 1e-30))
        best_lags, peaks = correlations.argmax(axis=1), correlations.max(axis=1)
        is_sidelobe = np.abs(lags - best_lags[:, None]) > MAIN_LOBE_SECONDS * sfreq
        sidelobes = correlations.max(axis=1, where=is_sidelobe, initial=0)
        is_match = (peaks > MIN_NEIGHBOUR_CORRELATION) & (sidelobes < MAX_SIDELOBE_RATIO * peaks)
        # Few channels or a narrow band give high correlations by chance, which the other lags measure.
        z_values = np.arctanh(correlations.clip(-0.999999, 0.999999)) * np.sqrt(length - lags)
        is_match &= z_values.max(axis=1) > MIN_NEIGHBOUR_Z_SCORE * median_abs_deviation(
            z_values, axis=None, scale="normal"
        )
        indices += (start + np.flatnonzero(is_match & (best_lags > MIN_NEIGHBOUR_LAG_SECONDS * sfreq))).tolist()
    return indices


def choose_probe_channels(channel_indices: Rows, count: int) -> Rows:
    """Return at most `count` of `channel_indices`, evenly spaced."""
    positions = np.linspace(0, len(channel_indices) - 1, min(count, len(channel_indices)))
    return channel_indices[positions.round().astype(int)]


def merge_groups(groups: NDArray[np.generic], pairs: Iterable[tuple[int, int]]) -> NDArray[np.generic]:
    """Return `groups`, of shape (n_trials,), after merging the groups of each pair of trial indices."""
    pairs = list(pairs)
    if not pairs:
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = np.array([*pairs, *get_group_pairs(groups)]).T
    graph = coo_array((np.ones(edges.shape[1]), edges), shape=(len(groups), len(groups)))
    _, components = connected_components(graph, directed=False)
    _, first_indices = np.unique(components, return_index=True)
    return np.asarray(groups[first_indices[components]])


def get_group_pairs(groups: NDArray[np.generic]) -> list[tuple[int, int]]:
    """Return pairs of trial indices that link each trial to the first trial of its group."""
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return [pair for pair in enumerate(first_indices[group_indices].tolist()) if pair[0] != pair[1]]


def _compute_keys(curvature: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return two scale-invariant projections of the samples at each position, with shape (2, n_trials, n_positions)."""
    weights = np.random.RandomState(0).normal(size=(curvature.shape[1], 2, KEY_LENGTH))
    position_count = curvature.shape[-1] - KEY_LENGTH + 1
    keys = np.zeros((2, len(curvature), position_count), dtype=np.float32)
    for channel_index, channel_weights in enumerate(weights.astype(np.float32)):
        values = curvature[:, channel_index].astype(np.float32)
        lagged = [values[:, lag : lag + position_count] for lag in range(KEY_LENGTH)]
        norms = np.maximum(np.sqrt(sum(part * part for part in lagged)), np.finfo(np.float32).tiny)
        for key, key_weights in zip(keys, channel_weights, strict=True):
            key += sum(weight * part for weight, part in zip(key_weights, lagged, strict=True)) / norms
    return keys


def _is_proportional(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Return whether two signals of shape (..., n_channels, n_times) are equal up to a factor per channel."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray(((first * second).sum(axis=-1) >= MIN_CORRELATION * norms).all(axis=-1) & norms.any(axis=-1))
