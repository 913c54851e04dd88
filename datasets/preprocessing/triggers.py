"""Events from the levels of a trigger channel."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

MAX_TRANSIENT_SECONDS = 0.002
MAX_TRANSIENT_SAMPLES = 2  # at rates at which `MAX_TRANSIENT_SECONDS` is less
NOISE_INTERVAL_SAMPLES = 3
MAX_NOISE_FRACTION = 0.1  # of the events, that follow their predecessor within `NOISE_INTERVAL_SAMPLES`


def find_trigger_events(
    levels: NDArray[np.floating], sfreq: float = 0.0, required_codes: Collection[int] = ()
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Find each step of a trigger channel to a positive code other than its resting level.

    A brief level next to a longer one is a transient of lines that do not switch together, and is no event. A channel
    that holds noise has no events.

    Parameters
    ----------
    levels : ndarray, shape (n_times,)
    sfreq : float, optional
        Sampling rate in Hz.
    required_codes : collection of int, optional
        Codes that are known to be events, and therefore are not the resting level.

    Returns
    -------
    samples, codes : ndarray of int, shape (n_events,)
    """
    levels = np.nan_to_num(levels)
    codes = np.rint(levels).astype(np.int64)
    no_events = np.empty(0, dtype=np.intp), np.empty(0, dtype=np.int64)
    is_analogue = np.count_nonzero(np.diff(levels)) > len(levels) / 2
    if not len(levels) or (is_analogue and np.quantile(np.abs(levels - codes), 0.95) > 0.25):
        return no_events
    starts = np.flatnonzero(np.diff(codes, prepend=codes[0] - 1))
    if len(starts) > len(codes) / 2:
        return no_events
    run_codes = codes[starts]
    run_lengths = np.diff(starts, append=len(codes))
    max_transient_length = max(MAX_TRANSIENT_SAMPLES, round(MAX_TRANSIENT_SECONDS * sfreq))
    resting_code = _find_resting_code(run_codes, run_lengths, max_transient_length, required_codes)
    is_active = (run_codes != resting_code) & (run_codes > 0)

    event_samples, event_codes = [], []
    for first_run, stop_run in np.flatnonzero(np.diff(is_active, prepend=False, append=False)).reshape(-1, 2):
        longest_length = run_lengths[first_run:stop_run].max()
        pending_start = None
        for run in range(first_run, stop_run):
            is_pulse = first_run < run < stop_run - 1 and run_codes[run - 1] == run_codes[run + 1]
            is_brief = run_lengths[run] <= min(max_transient_length, longest_length / 2)
            pending_start = starts[run] if pending_start is None else pending_start
            if is_pulse or not is_brief:
                event_samples.append(pending_start)
                event_codes.append(run_codes[run])
                pending_start = None
    noise_count = np.count_nonzero(np.diff(event_samples) <= NOISE_INTERVAL_SAMPLES)
    if noise_count > max(3, MAX_NOISE_FRACTION * len(event_samples)):
        return no_events
    return np.array(event_samples, dtype=np.intp), np.array(event_codes, dtype=np.int64)


def _find_resting_code(
    run_codes: NDArray[np.int64],
    run_lengths: NDArray[np.intp],
    max_transient_length: int,
    required_codes: Collection[int],
) -> int:
    """Return the level to which the channel returns between pulses: 0, unless another level clearly has that role."""
    run_counts = Counter(run_codes[run_lengths > max_transient_length].tolist())
    if not run_counts:
        return 0
    (code, count), *other_counts = run_counts.most_common(2)
    if code in required_codes or run_counts[0] >= count:
        return 0
    has_most_time = run_lengths[run_codes == code].sum() > 0.6 * run_lengths.sum()
    has_most_runs = not other_counts or count >= 1.5 * other_counts[0][1]
    return int(code) if count >= 0.45 * run_counts.total() and (has_most_time or has_most_runs) else 0
