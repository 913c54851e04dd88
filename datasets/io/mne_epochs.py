"""Epochs as they are stored, and their conversion to an `EpochedRecording`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.private_api import get_source_sfreq
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.sessions import parse_time
from eegboard.datasets.naming import MICROVOLTS
from eegboard.datasets.recording import EpochedRecording
from eegboard.datasets.trials import Names, Rows, Trials


@dataclass(frozen=True)
class StoredEpochs:
    """Epochs with all their channels and events, in the stored unit.

    Attributes
    ----------
    X : ndarray, shape (n_epochs, n_channels, n_times)
    unit : str
        A key of `MICROVOLTS`.
    sfreq : float
        Sampling rate in Hz.
    channels, channel_types : list of str
        Names, and types as in `Recording.channel_types`.
    events : ndarray of str, shape (n_epochs,)
    start : float
        Time of each epoch's first sample, in seconds after its cue.
    onsets : ndarray of float, shape (n_epochs,), or None
        Time of each cue in the continuous recording, in seconds, if it is known.
    bad_channels : sequence of str
    time : datetime or None
        Start of the recording.
    """

    X: NDArray[np.floating]
    unit: str
    sfreq: float
    channels: list[str]
    channel_types: list[str]
    events: Names
    start: float = 0.0
    onsets: NDArray[np.float64] | None = None
    bad_channels: Sequence[str] = ()
    time: datetime | None = None

    @classmethod
    def create_from_mne(cls, epochs: Any) -> Self:
        """Convert MNE Epochs. Events are identified by name, since MNE numbers them anew in each file."""
        from mne import EpochsArray

        X = epochs.get_data(verbose="error")  # first, since it may drop epochs
        name_by_code = {code: name for name, code in epochs.event_id.items()}
        events = np.array([name_by_code[code] for code in epochs.events[:, 2]], dtype=str)
        samples = epochs.events[:, 0]
        has_synthetic_samples = isinstance(epochs, EpochsArray) or (np.diff(np.sort(samples)) == 1).all()
        return cls(
            X,
            unit="V",
            sfreq=epochs.info["sfreq"],
            channels=epochs.ch_names,
            channel_types=get_declared_types(epochs.info),
            events=events,
            start=float(epochs.tmin),
            onsets=None if has_synthetic_samples else samples / get_source_sfreq(epochs),
            bad_channels=epochs.info["bads"],
            time=parse_time(epochs.info["meas_date"]),
        )

    @property
    def window(self) -> tuple[float, float]:
        """Start and stop of the epochs, in seconds after the cue."""
        return self.start, self.start + self.X.shape[-1] / self.sfreq

    def build_recording(
        self, rows: Rows, config: DataConfig, name: str, notes: Sequence[str] = (), **columns: Any
    ) -> EpochedRecording:
        """Return the epochs among `rows` that `config.classes` selects, in µV.

        `columns` are those of `Trials.create_from_arrays`, each a scalar or an array of shape (len(rows),).
        """
        is_selected, labels, event_notes = config.select_events(self.events[rows].tolist())
        if self.onsets is not None:
            columns["onset"] = self.onsets[rows]
        columns = {key: value[is_selected] if np.ndim(value) else value for key, value in columns.items()}
        X = np.empty((len(labels), *self.X.shape[1:]), dtype=np.float32)
        for epoch, row in zip(X, rows[is_selected], strict=True):
            epoch[:] = self.X[row] * MICROVOLTS[config.unit or self.unit]
        all_notes = [f"{name}: {note}" for note in (*event_notes, *notes)]
        trials = Trials.create_from_arrays(X, self.sfreq, self.channels, all_notes, label=labels, **columns)
        return EpochedRecording(
            **vars(trials),
            start=self.start,
            name=name,
            channel_types=self.channel_types,
            bad_channels=self.bad_channels,
        )


def get_declared_types(info: Any) -> list[str]:
    """Return the channel types of an MNE `info`, as in `Recording.channel_types`.

    MNE's readers default to the type "eeg", so it counts as declared only for a channel with a position.
    """
    types = []
    for channel_type, channel in zip(info.get_channel_types(), info["chs"], strict=True):
        has_position = np.nan_to_num(channel["loc"][:3]).any()
        types.append("" if channel_type == "eeg" and not has_position else channel_type)
    return types
