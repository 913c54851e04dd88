"""The two forms in which a dataset yields signals: continuous, or already cut into epochs."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from eegboard.datasets.trials import Trials


@dataclass(frozen=True)
class Recording:
    """A continuous recording with its cues.

    Parameters
    ----------
    signal : array-like, shape (n_channels, n_times)
        Signal in µV, with NaN where samples are missing.
    sfreq : float
        Sampling rate in Hz.
    channels : sequence of str
        Channel names.
    onsets : array-like, shape (n_cues,)
        Time of each cue, in seconds from the first sample.
    labels : array-like, shape (n_cues,)
        Class of each cue.
    session, run : str, default "1"
    name : str, optional
        Name of the source file, for messages.
    notes : sequence of str, optional
        What the reader excluded or corrected.
    groups : array-like, shape (n_cues,), optional
        Cues with equal values stay on one side of every split.
    date : str, optional
        Day of the recording in ISO format.
    channel_types : sequence of str, optional
        Declared type of each channel: "eeg", another sensor's type, or "" to decide by the channel's name.
    bad_channels : sequence of str, optional
        Channels that are marked as bad.
    excluded_channels : sequence of str, optional
        Channels of the source file that are not in `signal`.
    bad_segments : sequence of (float, float), optional
        Start and stop, in seconds, of each segment that is marked as bad.
    boundaries : sequence of float, optional
        Times, in seconds, at which discontinuous segments were concatenated.
    session_order_known : bool, default True
        False if the order in which the subject's sessions are yielded may not be chronological.
    """

    signal: ArrayLike
    sfreq: float
    channels: Sequence[str]
    onsets: ArrayLike
    labels: ArrayLike
    session: str = "1"
    run: str = "1"
    name: str = ""
    notes: Sequence[str] = ()
    groups: ArrayLike | None = None
    date: str = ""
    channel_types: Sequence[str] | None = None
    bad_channels: Sequence[str] = ()
    excluded_channels: Sequence[str] = ()
    bad_segments: Sequence[tuple[float, float]] = ()
    boundaries: Sequence[float] = ()
    session_order_known: bool = True


@dataclass(frozen=True)
class EpochedRecording(Trials):
    """The epochs of one recording, before screening, filtering and cropping.

    `start` is the time of each epoch's first sample in seconds after its cue, or None if the epochs are not to be
    cropped. The other added fields are those of `Recording`.
    """

    start: float | None = None
    name: str = ""
    channel_types: Sequence[str] | None = None
    bad_channels: Sequence[str] = ()
    excluded_channels: Sequence[str] = ()
