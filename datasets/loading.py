"""From a dataset to its trials, with common channels, a common sampling rate and one spelling per class."""

import math
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.files import get_cache_directory
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.naming import get_event_key
from eegboard.datasets.preprocessing import channels
from eegboard.datasets.preprocessing.epoching import TrialBatch, TrialExtractor
from eegboard.datasets.preprocessing.filtering import resample_signal
from eegboard.datasets.recording import EpochedRecording, Recording
from eegboard.datasets.trials import Band, Names, Signals, Trials

MAX_SPOOL_BYTES = 2**26  # held in memory; more is written to a temporary file
DROP_CHANNEL_FRACTION = 0.1  # of the recordings

RunKey = tuple[str, str, str]  # subject, session and run


def read_trials(dataset: Dataset, subjects: Sequence[str], band: Band | None, rate: float | None) -> Iterator[Trials]:
    """Read, screen, filter and cut the recordings of `subjects`.

    A channel that is bad in at least `DROP_CHANNEL_FRACTION` of the recordings is dropped from all of them. One that is
    bad in fewer is interpolated there. All recordings are therefore read before the first trials are yielded, but
    only one is in memory at a time.

    Parameters
    ----------
    dataset : Dataset
    subjects : sequence of str
    band : (float, float) or None
        Passband in Hz, or None for no filter.
    rate : float or None
        Sampling rate of the trials in Hz. Default: the dataset's, else that of the first recording.

    Yields
    ------
    Trials
        The trials of each recording in turn. A long recording is yielded in several parts.
    """
    loader = _RecordingLoader(dataset, band, rate)
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with SpooledTemporaryFile(MAX_SPOOL_BYTES, dir=str(get_cache_directory())) as spool:
        batch_count = 0
        for subject in subjects:
            for batch in loader.load_subject(subject):
                pickle.dump(batch, spool, protocol=5)
                batch_count += 1
        dropped_channels = loader.find_dropped_channels()
        spool.seek(0)
        for _ in range(batch_count):
            yield _remove_bad_channels(pickle.load(spool), dropped_channels)


class _RecordingLoader:
    """Converts recordings to trials. The first recording determines what the dataset leaves unspecified."""

    def __init__(self, dataset: Dataset, band: Band | None, rate: float | None) -> None:
        self.dataset = dataset
        self.extractor = TrialExtractor(dataset, band)
        self.source_rate = dataset.rate
        self.rate = rate
        self.lowest_rate = math.inf
        self.trial_length = 0
        self.channels: list[str] = []
        self.encountered_channels: dict[str, None] = {}
        self.label_by_key: dict[str, str] = {}
        self.recording_count = 0
        self.bad_channel_counts: Counter[str] = Counter()
        self.run_end_times: dict[RunKey, float] = {}

    def load_subject(self, subject: str) -> Iterator[TrialBatch]:
        recording_index = 0
        for recording in self.dataset.read(subject):  # `enumerate` would keep a reference to the last recording
            yield from self._load_recording(recording, subject, f"{subject}/{recording_index}/")
            recording_index += 1  # noqa: SIM113
            del recording

    def find_dropped_channels(self) -> list[str]:
        """Return the channels that are bad in too many recordings. Check that `drop_channels` has no unknown name."""
        matches = channels.match_channels(list(self.encountered_channels), self.dataset.drop_channels)
        for name in self.dataset.drop_channels:
            if self.encountered_channels and name not in matches:
                raise build_unknown_name_error("channel in --drop-channels", name, self.encountered_channels)
        min_count = DROP_CHANNEL_FRACTION * self.recording_count
        dropped_channels = [name for name, count in self.bad_channel_counts.items() if count >= min_count]
        if dropped_channels and len(dropped_channels) == len(self.channels):
            raise InputError(
                f"{self.dataset.name}: every channel is bad in some recordings. Skip those with --subjects or "
                "--exclude-files, or keep channels with --pick-channels."
            )
        return dropped_channels

    def _load_recording(self, source: Recording | Trials, subject: str, group_prefix: str) -> Iterator[TrialBatch]:
        if isinstance(source, Recording | EpochedRecording):
            recording = source
        else:
            recording = EpochedRecording(**vars(source), start=self.dataset.epoch_start)
        name = recording.name or f"{self.dataset.name}, subject {subject}"
        selection, notes = self._select_channels(recording, name)
        self.source_rate = self.source_rate or recording.sfreq
        self.rate = self.rate or self.source_rate
        self.lowest_rate = min(self.lowest_rate, recording.sfreq)
        if recording.sfreq != self.source_rate:
            notes.append(f"resampled from {recording.sfreq:g} Hz to {self.source_rate:g} Hz")
        if isinstance(recording, Recording):
            recording = replace(recording, labels=self._merge_label_spellings(np.asarray(recording.labels).astype(str)))
            batches = self.extractor.cut_recording(recording, selection, subject, name)
        else:
            recording = replace(recording, label=self._merge_label_spellings(recording.label))
            batches = self.extractor.crop_epochs(recording, selection, name)
        # Several recordings of one run are placed end to end, so that their onsets are comparable.
        time_offsets = dict(self.run_end_times)
        for batch_index, batch in enumerate(batches):
            trials = batch.trials
            if batch_index == 0:
                self.recording_count += bool(len(trials))
                self.bad_channel_counts.update(batch.bad_channels.keys())
                trials = replace(trials, notes=(*trials.notes, *(f"{name}: {note}" for note in notes)))
            trials = replace(
                trials,
                X=self._resample_trials(trials, self.rate, name),
                sfreq=self.rate,
                group=np.char.add(group_prefix, trials.group.astype(str)),
                onset=self._shift_onsets(trials, time_offsets),
            )
            yield replace(batch, trials=trials)

    def _select_channels(self, recording: Recording | EpochedRecording, name: str) -> tuple[dict[int, str], list[str]]:
        """Return the name of each of the dataset's channels by its index in `recording`, and notes on the others."""
        dataset = self.dataset
        names = list(map(str, recording.channels))
        self.encountered_channels |= dict.fromkeys([*names, *recording.excluded_channels])
        required_channels = dataset.pick_channels or dataset.channels or ()
        if dataset.simulated and not required_channels:
            required_channels = names
        selection, notes = channels.select_channels(
            names, recording.channel_types, name, required_channels, dataset.drop_channels
        )
        self.channels = self.channels or list(selection.values())
        selected_indices = list(selection)
        positions = channels.find_channel_indices(list(selection.values()), self.channels, name)
        indices = [selected_indices[position] for position in positions]
        if extra_channels := [selection[index] for index in selection if index not in indices]:
            notes.append(f"{', '.join(extra_channels)} left out: the first recording has no such channel")
        return dict(zip(indices, self.channels, strict=True)), notes

    def _merge_label_spellings(self, labels: Names) -> Names:
        if self.dataset.priors is not dict:  # priors are matched by the exact label
            return labels
        merged = [self.label_by_key.setdefault(get_event_key(label), label) for label in labels.ravel().tolist()]
        return np.array(merged, dtype=str).reshape(labels.shape)

    def _shift_onsets(self, trials: Trials, time_offsets: dict[RunKey, float]) -> NDArray[np.float64]:
        run_keys = list(zip(trials.subject.tolist(), trials.session.tolist(), trials.run.tolist(), strict=True))
        onsets = trials.onset + np.array([time_offsets.get(run_key, 0.0) for run_key in run_keys])
        for run_key, end_time in zip(run_keys, (onsets + trials.duration).tolist(), strict=True):
            if end_time > self.run_end_times.get(run_key, 0.0):
                self.run_end_times[run_key] = end_time
        return np.asarray(onsets)

    def _resample_trials(self, trials: Trials, rate: float, name: str) -> Signals:
        X = resample_signal(trials.X, trials.sfreq, rate)
        self.trial_length = self.trial_length or X.shape[-1]
        missing_count = self.trial_length - X.shape[-1]
        if abs(missing_count) > math.ceil(rate / self.lowest_rate):  # more than the rounding at another rate
            raise InputError(f"{name} has trials of {X.shape[-1]} samples, and the others have {self.trial_length}.")
        if missing_count > 0:
            return np.pad(X, ((0, 0), (0, 0), (0, missing_count)), mode="edge")
        return X[..., : self.trial_length]


def _remove_bad_channels(batch: TrialBatch, dropped_channels: Sequence[str]) -> Trials:
    trials = batch.trials
    notes = list(trials.notes)
    for channel, cause in batch.bad_channels.items():
        action = "left out of all recordings" if channel in dropped_channels else "interpolated"
        notes.append(f"{batch.name}: channel {channel} {action}: {cause}")
    if dropped_channels:
        retained_channels = tuple(name for name in trials.channels if name not in dropped_channels)
        trials = replace(trials, X=trials.X[:, np.isin(trials.channels, retained_channels)], channels=retained_channels)
    interpolated_channels = [name for name in batch.bad_channels if name not in dropped_channels]
    if len(interpolated_channels) == len(trials.channels):
        notes.append(f"{batch.name}: {len(trials)} trials left out: all remaining channels are bad")
        trials = trials.take(slice(0))
    elif interpolated_channels:
        trials = channels.interpolate_channels(trials, interpolated_channels)
    return replace(trials, notes=tuple(notes))
