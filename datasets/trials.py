"""`Trials`: signals with their sampling rate, channel names and one row of metadata per trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Band = tuple[float, float]  # Hz
Signals = NDArray[np.float32]  # (trial, channel, time), µV
Names = NDArray[np.str_]
Rows = NDArray[np.intp]

COLUMNS = ("subject", "session", "run", "label", "stimulus", "group")
TIME_COLUMNS = {"onset": np.float64, "duration": np.float64, "date": np.str_, "session_order_known": np.bool_}


@dataclass(frozen=True)
class Trials:
    """EEG trials with their metadata. Each subject's sessions, and each session's runs, are in chronological order.

    Attributes
    ----------
    X : ndarray of float32, shape (n_trials, n_channels, n_times)
        Signals in µV.
    sfreq : float
        Sampling rate in Hz.
    channels : tuple of str
        Channel names.
    subject, session, run, label, stimulus : ndarray of str, shape (n_trials,)
    group : ndarray of str, shape (n_trials,)
        Trials that share samples, directly or through other trials, or are windows of one trial, have equal values.
    notes : tuple of str
        What was excluded or corrected during loading, and why.
    onset : ndarray of float, shape (n_trials,)
        Time of the cue in its run, in seconds. Two trials of a run share samples if and only if their onsets differ
        by less than `duration`. NaN if the time is unknown or does not show all shared samples: then use `group`.
    duration : ndarray of float, shape (n_trials,)
        Length of the trial in seconds. Default: the length of `X`.
    date : ndarray of str, shape (n_trials,)
        Day of the recording in ISO format, or "" if it is unknown.
    session_order_known : ndarray of bool, shape (n_trials,)
        False if the data does not state the chronological order of the sessions of the trial's subject.
    """

    X: Signals
    sfreq: float
    channels: tuple[str, ...]
    subject: Names
    session: Names
    run: Names
    label: Names
    stimulus: Names
    group: Names
    notes: tuple[str, ...] = ()
    onset: NDArray[np.float64] = field(default_factory=lambda: np.array(np.nan))
    duration: NDArray[np.float64] = field(default_factory=lambda: np.array(np.nan))
    date: Names = field(default_factory=lambda: np.array(""))
    session_order_known: NDArray[np.bool_] = field(default_factory=lambda: np.array(True))

    def __post_init__(self) -> None:
        if np.ndim(self.duration) == 0 and np.isnan(self.duration):
            object.__setattr__(self, "duration", self.X.shape[-1] / self.sfreq)
        for name, dtype in TIME_COLUMNS.items():
            column = np.asarray(getattr(self, name), dtype=dtype)
            object.__setattr__(self, name, np.full(len(self), column) if column.ndim == 0 else column)

    @classmethod
    def create_from_arrays(
        cls, X: ArrayLike, sfreq: float, channels: Sequence[str], notes: Sequence[str] = (), **columns: ArrayLike
    ) -> Self:
        """Create trials from array-like values.

        Parameters
        ----------
        X : array-like, shape (n_trials, n_channels, n_times)
            Signals in µV.
        sfreq : float
            Sampling rate in Hz.
        channels : sequence of str
        notes : sequence of str, optional
        **columns : array-like, shape (n_trials,) or scalar
            `subject` and `label` are required. By default there is one session and one run, and each trial is a
            separate group.

        Returns
        -------
        Trials
        """
        signals = np.asarray(X, dtype=np.float32)
        defaults: dict[str, ArrayLike] = {"session": "1", "run": "1", "stimulus": "", "group": np.arange(len(signals))}
        arrays: dict[str, Any] = {}
        for name, column in (defaults | columns).items():
            arrays[name] = np.broadcast_to(np.asarray(column).astype(TIME_COLUMNS.get(name, str)), len(signals))
        return cls(signals, float(sfreq), tuple(channels), notes=tuple(notes), **arrays)

    def __len__(self) -> int:
        return len(self.label)

    @property
    def table(self) -> dict[str, Names]:
        """The columns in `COLUMNS`, by name."""
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def columns(self) -> dict[str, Any]:
        """All arrays of shape (n_trials,), by name."""
        return {name: getattr(self, name) for name in (*COLUMNS, *TIME_COLUMNS)}

    def take(self, rows: Rows | NDArray[np.bool_] | slice) -> Self:
        """Return the trials that `rows` selects: indices, a boolean mask or a slice."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, X=self.X[rows], **columns)


def get_unique_values(column: Names) -> list[str]:
    """Return the distinct values of `column`, in the order of their first occurrence."""
    return list(dict.fromkeys(column.tolist()))
