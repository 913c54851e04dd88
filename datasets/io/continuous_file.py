"""A continuous recording that is open for reading, and the errors of its reader."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eegboard._utils.errors import InputError

MAX_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class ContinuousFile:
    """A continuous recording whose samples are read on demand.

    Attributes
    ----------
    path : Path
    raw : mne.io.Raw
    gains : array-like, shape (n_channels,) or scalar
        The factor by which MNE multiplies the stored values of each channel.
    units : list of str or None
        The unit that the file declares for the stored values of each channel.
    notes : list of str
    excluded_channels : list of str
        Channels of the file that are not in `raw`.
    trigger_files : list of ContinuousFile
        Trigger channels at another sampling rate than `raw`.
    marker_streams : dict
        The onsets, in seconds from the first sample, and the names of the events in each additional stream.
    """

    path: Path
    raw: Any
    gains: ArrayLike
    units: Sequence[str | None]
    notes: list[str] = field(default_factory=list)
    excluded_channels: Sequence[str] = ()
    trigger_files: Sequence["ContinuousFile"] = ()
    marker_streams: dict[str, tuple[NDArray[np.float64], list[str]]] = field(default_factory=dict)

    def read_channels(self, indices: Sequence[int], scales: ArrayLike = 1.0, dtype: Any = np.float64) -> NDArray[Any]:
        """Return the stored values of channels multiplied by `scales`, with shape (len(indices), n_times).

        The file is read in chunks, so that memory use is little more than the size of the result.
        """
        factors = scales / np.broadcast_to(np.asarray(self.gains, dtype=float), len(self.raw.ch_names))[list(indices)]
        signal = np.empty((len(indices), self.raw.n_times), dtype=dtype)
        chunk_length = max(1, MAX_CHUNK_VALUES // len(self.raw.ch_names))
        with capture_reader_warnings(self.path):
            for start in range(0, self.raw.n_times, chunk_length):
                stop = min(start + chunk_length, self.raw.n_times)
                signal[:, start:stop] = self.raw.get_data(list(indices), start, stop) * factors[:, None]
        return signal


@contextmanager
def capture_reader_warnings(path: Path) -> Iterator[list[warnings.WarningMessage]]:
    """Yield the list of warnings that a reader issues, and convert its exceptions to an `InputError` about `path`."""
    import mne

    try:
        with warnings.catch_warnings(record=True, action="always") as caught_warnings, mne.use_log_level("warning"):
            assert caught_warnings is not None
            yield caught_warnings
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Read fewer channels with --pick-channels.") from error
    except Exception as error:  # readers raise many types on a damaged file
        raise InputError(f"{path} is damaged, or not in the format that its name says: {error!r}") from error
