"""From one recording, continuous or epoched, to screened, grouped and filtered trials."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import batched, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.preprocessing import artifact_rejection, duplicates, overlaps
from eegboard.datasets.preprocessing.artifact_rejection import Intervals, ScreeningResult
from eegboard.datasets.preprocessing.channels import match_channels
from eegboard.datasets.preprocessing.filtering import iterate_filtered_windows
from eegboard.datasets.recording import EpochedRecording, Recording
from eegboard.datasets.trials import Band, Names, Rows, Signals, Trials

MAX_BATCH_VALUES = 2**24  # 64 MiB of float32


@dataclass(frozen=True)
class TrialBatch:
    """Consecutive trials of one recording, with the cause for each of its bad channels, whose values are zero."""

    trials: Trials
    bad_channels: dict[str, str]
    name: str


@dataclass
class TrialExtractor:
    """Extracts the trials of a dataset's recordings in `band`, and compares each recording with the earlier ones."""

    dataset: Dataset
    band: Band | None
    exact_copies: duplicates.ExactCopyDetector = field(default_factory=duplicates.ExactCopyDetector)
    derived_copies: duplicates.DerivedCopyDetector = field(default_factory=duplicates.DerivedCopyDetector)

    def cut_recording(
        self, recording: Recording, channels: Mapping[int, str], subject: str, name: str
    ) -> Iterator[TrialBatch]:
        """Yield the trials of a continuous recording, in batches of bounded size. There is at least one batch.

        Parameters
        ----------
        recording : Recording
        channels : mapping
            The name of each channel of the trials, by its index in the recording.
        subject : str
        name : str
            Name of the recording, for messages.
        """
        signal, sfreq = _get_signal(recording, name), recording.sfreq
        channel_indices = np.array(list(channels))
        cue_samples, labels, cue_indices = _sort_cues(recording, name)
        offset, length = self._get_window_samples(sfreq, name)
        windows = cue_samples[:, None] + [offset, offset + length]
        is_inside = (windows[:, 0] >= 0) & (windows[:, 1] <= signal.shape[1])

        screening = self._screen_segments(signal[None], recording, channels, windows[is_inside], name)
        segments, segment_notes = _find_valid_segments(recording, screening.is_invalid[0])
        segment_indices = np.searchsorted(segments[:, 0], windows[:, 0], side="right") - 1
        is_complete = (segment_indices >= 0) & (windows[:, 1] <= np.append(segments[:, 1], 0)[segment_indices])
        notes = [*recording.notes, *screening.notes, *segment_notes]
        notes += _describe_losses(~is_inside, "the window leaves the recording")
        notes += _describe_losses(is_inside & ~is_complete, "samples are missing")
        starts, segment_indices = windows[is_complete, 0], segment_indices[is_complete]

        pairs = []
        if recording.groups is not None:
            pairs += overlaps.get_group_pairs(np.asarray(recording.groups)[cue_indices][is_complete])
        location = format_location(subject, recording.session, recording.run, name)
        if not self.dataset.simulated:
            self._check_continuous_copies(signal, channel_indices, starts, length, sfreq, location)
            usable_indices = np.array([index for index in channels if channels[index] not in screening.bad_channels])
            probe_indices = overlaps.choose_probe_channels(usable_indices, overlaps.PROBE_CHANNEL_COUNT)
            shared_samples = overlaps.find_shared_samples(_cut_windows(signal, probe_indices, starts, length))
            pairs += [(index, other) for index, other, lag in shared_samples if starts[index] - starts[other] != lag]
        time_groups = np.cumsum(np.diff(starts, prepend=-length) >= length)
        columns = {
            "label": labels[is_complete],
            "group": overlaps.merge_groups(time_groups, pairs),
            "onset": np.full(len(starts), np.nan) if pairs else cue_samples[is_complete] / sfreq,
        }
        constants = {key: getattr(recording, key) for key in ("session", "run", "date", "session_order_known")}

        filtered_windows = chain.from_iterable(
            self._filter_windows(
                signal[:, first:stop], channel_indices, starts[segment_indices == index] - first, length, sfreq
            )
            for index, (first, stop) in zip(
                np.unique(segment_indices), segments[np.unique(segment_indices)], strict=True
            )
        )
        batch_size = max(1, MAX_BATCH_VALUES // (len(channels) * length))
        for first_row in range(0, max(1, len(starts)), batch_size):
            rows = slice(first_row, first_row + batch_size)
            X = np.empty((len(starts[rows]), len(channels), length), dtype=np.float32)
            for trial in X:
                trial[:] = next(filtered_windows)
            batch_columns = {key: column[rows] for key, column in columns.items()}
            batch_notes = [f"{name}: {note}" for note in notes] if first_row == 0 else []
            trials = Trials.create_from_arrays(
                X, sfreq, list(channels.values()), batch_notes, subject=subject, **constants, **batch_columns
            )
            yield self._finish_batch(trials, screening, name)

    def crop_epochs(self, epochs: EpochedRecording, channels: Mapping[int, str], name: str) -> Iterator[TrialBatch]:
        """Yield the trials of an epoched recording as one batch. The parameters are those of `cut_recording`."""
        sfreq, epoch_length = epochs.sfreq, epochs.X.shape[-1]
        channel_indices = np.array(list(channels))
        offset, length = self._locate_window(epochs, name)
        windows = np.arange(len(epochs))[:, None] * epoch_length + [offset, offset + length]
        screening = self._screen_segments(epochs.X, epochs, channels, windows, name)
        is_complete = ~screening.is_invalid[:, offset : offset + length].any(axis=1)
        notes = [*screening.notes, *_describe_losses(~is_complete, "samples are missing")]
        rows = np.flatnonzero(is_complete)

        columns = epochs.columns
        # MNE's epochs include both ends, so consecutive ones share a single sample, which is no overlap.
        columns["duration"] = np.full(len(epochs), (length - (offset + length == epoch_length)) / sfreq)
        columns["group"], columns["onset"] = self._group_epochs(epochs, channel_indices)
        columns = {key: column[rows] for key, column in columns.items()}
        if not self.dataset.simulated:
            locations = _get_locations(columns, name)
            for location in np.unique(locations):
                location_rows = rows[locations == location][: duplicates.MAX_STORED_TRIALS]
                self._check_epoched_copies(epochs, location_rows, channel_indices, offset, length, location)

        X = self._filter_epochs(epochs, screening.is_invalid, rows, channel_indices, offset, length)
        all_notes = (*epochs.notes, *(f"{name}: {note}" for note in notes))
        yield self._finish_batch(
            Trials(X, sfreq, tuple(channels.values()), notes=all_notes, **columns), screening, name
        )

    def _get_window_samples(self, sfreq: float, name: str) -> tuple[int, int]:
        """Return the window's first sample relative to the cue, and its length."""
        start, stop = self.dataset.window
        length = round((stop - start) * sfreq)
        if length < 2:
            raise InputError(f"{name}: the window from {start:g} to {stop:g} s holds fewer than two samples.")
        return round(start * sfreq), length

    def _locate_window(self, epochs: EpochedRecording, name: str) -> tuple[int, int]:
        """Return the window's first sample within each epoch, and its length."""
        epoch_length = epochs.X.shape[-1]
        if epochs.start is None:
            return 0, epoch_length
        offset, length = self._get_window_samples(epochs.sfreq, name)
        offset -= round(epochs.start * epochs.sfreq)
        if offset < 0 or offset + length > epoch_length:
            start, stop = self.dataset.window
            raise InputError(
                f"{name}: its epochs run from {epochs.start:g} to {epochs.start + epoch_length / epochs.sfreq:g} s, "
                f"and the window from {start:g} to {stop:g} s. Choose one inside them with --window."
            )
        return offset, length

    def _screen_segments(
        self,
        segments: NDArray[np.floating],
        recording: Recording | EpochedRecording,
        channels: Mapping[int, str],
        windows: Intervals,
        name: str,
    ) -> ScreeningResult:
        if self.dataset.simulated or not len(windows):
            return ScreeningResult(np.zeros((len(segments), segments.shape[-1]), dtype=bool), {}, [])
        artifact_rejection.check_amplitude(segments, np.array(list(channels)), recording.sfreq, name)
        marked_indices = match_channels(recording.channels, recording.bad_channels).values()
        marked_channels = [channels[index] for index in marked_indices if index in channels]
        return artifact_rejection.screen_signal(
            segments, channels, recording.sfreq, windows, marked_channels, not self.dataset.pick_channels
        )

    def _check_continuous_copies(
        self,
        signal: NDArray[np.floating],
        channel_indices: Rows,
        starts: Rows,
        length: int,
        sfreq: float,
        location: str,
    ) -> None:
        if not len(starts):
            return
        probe_indices = overlaps.choose_probe_channels(channel_indices, duplicates.FINGERPRINT_CHANNEL_COUNT)
        seconds = self._get_fingerprint_seconds()
        probe_length = min(length, round(seconds * sfreq))
        windows = _cut_windows(signal, probe_indices, starts[: duplicates.MAX_STORED_TRIALS], probe_length)
        self.derived_copies.check_windows(windows, sfreq, seconds, location, "trials")
        del windows
        # A copy may have other cues, so the whole signal and windows that depend only on the signal are compared too.
        self.exact_copies.check_segments(signal[None], channel_indices, [location])
        seconds = duplicates.FINGERPRINT_SECONDS
        landmark_starts = duplicates.find_landmark_windows(signal, probe_indices, sfreq)
        windows = _cut_windows(signal, probe_indices, landmark_starts, round(seconds * sfreq))
        self.derived_copies.check_windows(windows, sfreq, seconds, location, "landmarks")

    def _check_epoched_copies(
        self, epochs: EpochedRecording, rows: Rows, channel_indices: Rows, offset: int, length: int, location: str
    ) -> None:
        probe_indices = overlaps.choose_probe_channels(channel_indices, duplicates.FINGERPRINT_CHANNEL_COUNT)
        seconds = self._get_fingerprint_seconds()
        if epochs.start is None:
            seconds = min(duplicates.FINGERPRINT_SECONDS, length / epochs.sfreq)
        windows = epochs.X[rows[:, None], probe_indices, offset : offset + length]
        self.derived_copies.check_windows(windows, epochs.sfreq, seconds, location, "trials")

    def _get_fingerprint_seconds(self) -> float:
        return min(duplicates.FINGERPRINT_SECONDS, self.dataset.window[1] - self.dataset.window[0])

    def _group_epochs(self, epochs: EpochedRecording, channel_indices: Rows) -> tuple[Any, NDArray[np.float64]]:
        """Return the group of each epoch, and its onset if the onsets show all links between epochs."""
        onsets = epochs.onset
        run_keys = _get_locations(epochs.columns, "")
        order = np.lexsort((onsets, run_keys))
        is_near = np.diff(onsets[order]) < (epochs.X.shape[-1] - 1.5) / epochs.sfreq
        is_near &= run_keys[order][1:] == run_keys[order][:-1]
        pairs = list(zip(order[:-1][is_near].tolist(), order[1:][is_near].tolist(), strict=True))
        has_hidden_links = len(np.unique(epochs.group)) < len(epochs)
        if not self.dataset.simulated:
            probe_indices = overlaps.choose_probe_channels(channel_indices, duplicates.FINGERPRINT_CHANNEL_COUNT)
            probe_signals = epochs.X[:, probe_indices]
            if np.isnan(onsets).any():
                neighbours = overlaps.find_correlated_neighbours(probe_signals, epochs.sfreq)
                pairs += [(index, index + 1) for index in neighbours if run_keys[index] == run_keys[index + 1]]
            for index, other_index, lag in overlaps.find_shared_samples(probe_signals):
                if run_keys[index] != run_keys[other_index]:
                    raise duplicates.build_duplicate_error(run_keys[other_index], run_keys[index])
                pairs.append((index, other_index))
                has_hidden_links |= abs((onsets[index] - onsets[other_index]) * epochs.sfreq - lag) > 1
        return overlaps.merge_groups(epochs.group, pairs), np.full(len(epochs), np.nan) if has_hidden_links else onsets

    def _filter_windows(
        self, signal: NDArray[np.floating], channel_indices: Rows, starts: Rows, length: int, sfreq: float
    ) -> Iterator[NDArray[np.floating]]:
        causal = self.dataset.causal_filter
        return iterate_filtered_windows(signal, channel_indices, starts.tolist(), length, sfreq, self.band, causal)

    def _filter_epochs(
        self,
        epochs: EpochedRecording,
        is_invalid: NDArray[np.bool_],
        rows: Rows,
        channel_indices: Rows,
        offset: int,
        length: int,
    ) -> Signals:
        """Filter each epoch separately, from its last invalid sample before the window to the end of the window."""
        X = np.empty((len(rows), len(channel_indices), length), dtype=np.float32)
        first_samples = (is_invalid[rows, :offset] * np.arange(1, offset + 1)).max(axis=1, initial=0)
        batch_size = max(1, MAX_BATCH_VALUES // (8 * len(channel_indices) * (offset + length)))
        for first_sample in np.unique(first_samples):
            for batch in map(list, batched(np.flatnonzero(first_samples == first_sample), batch_size)):
                signals = epochs.X[rows[batch][:, None], channel_indices, first_sample : offset + length]
                signals = signals.reshape(-1, signals.shape[-1])
                starts = np.array([offset - first_sample])
                [filtered] = self._filter_windows(signals, np.arange(len(signals)), starts, length, epochs.sfreq)
                X[batch] = filtered.reshape(len(batch), len(channel_indices), length)
        return X

    def _finish_batch(self, trials: Trials, screening: ScreeningResult, name: str) -> TrialBatch:
        trials.X[:, np.isin(trials.channels, list(screening.bad_channels))] = 0
        if not np.isfinite(trials.X).all():
            raise InputError(f"{name} has trials with samples that are not finite.")
        locations = _get_locations(trials.columns, name).tolist()
        self.exact_copies.check_segments(trials.X, np.arange(len(trials.channels)), locations)
        return TrialBatch(trials, screening.bad_channels, name)


def format_location(subject: str, session: str, run: str, name: str = "") -> str:
    """Describe where a recording is filed, for messages."""
    location = f"subject {subject}, session {session}, run {run}"
    return f"{location} ({name})" if name else location


def _get_locations(columns: Mapping[str, Any], name: str) -> Names:
    rows = zip(columns["subject"].tolist(), columns["session"].tolist(), columns["run"].tolist(), strict=True)
    return np.array([format_location(subject, session, run, name) for subject, session, run in rows], dtype=str)


def _get_signal(recording: Recording, name: str) -> NDArray[np.floating]:
    signal = np.asarray(recording.signal)
    if signal.ndim != 2 or len(signal) != len(recording.channels):
        raise InputError(f"{name}: the signal has shape {signal.shape}, not {len(recording.channels)} channels × time.")
    return signal if signal.dtype in (np.float32, np.float64) else signal.astype(np.float64)


def _sort_cues(recording: Recording, name: str) -> tuple[NDArray[np.intp], Names, Rows]:
    """Return the sample, the class and the index in `recording.onsets` of each distinct cue, in time order."""
    onsets = np.asarray(recording.onsets, dtype=float)
    labels = np.asarray(recording.labels).astype(str)
    if onsets.shape != labels.shape:
        raise InputError(f"{name}: the onsets have shape {onsets.shape}, and the labels have shape {labels.shape}.")
    if not np.isfinite(onsets).all():
        raise InputError(f"{name}: some cues have no onset.")
    samples, labels = np.round(onsets * recording.sfreq).astype(np.intp).ravel(), labels.ravel()
    cue_samples, first_indices, cue_indices = np.unique(samples, return_index=True, return_inverse=True)
    cue_labels = labels[first_indices]
    for index in np.flatnonzero(labels != cue_labels[cue_indices]):
        counts = ", ".join(f"{label} ({count})" for label, count in Counter(labels.tolist()).most_common(20))
        raise InputError(
            f"{name}: the cue at {samples[index] / recording.sfreq:g} s is both {cue_labels[cue_indices[index]]} and "
            f"{labels[index]}. Its events are: {counts}. Choose those that are trials with --classes."
        )
    return cue_samples, cue_labels, first_indices


def _find_valid_segments(recording: Recording, is_invalid: NDArray[np.bool_]) -> tuple[Intervals, list[str]]:
    """Return the segments without an invalid sample, a bad segment or a boundary, and notes on the last two."""
    sfreq = recording.sfreq
    bad_segments = np.round(np.reshape(recording.bad_segments, (-1, 2)) * sfreq).astype(np.intp)
    bad_segments[:, 1] = np.maximum(bad_segments[:, 1], bad_segments[:, 0] + 1)
    is_marked = artifact_rejection.build_mask(bad_segments, len(is_invalid))
    notes = [f"{is_marked.sum() / sfreq:.3g} s left out: marked as bad"] if is_marked.any() else []
    is_valid = ~(is_invalid | is_marked)
    # EEGLAB places a boundary half a sample before the first sample of the next segment.
    boundaries = np.unique(np.ceil(np.asarray(recording.boundaries) * sfreq - 0.25)).astype(np.intp)
    boundaries = boundaries[(boundaries > 0) & (boundaries < len(is_valid))]
    if len(boundaries):
        notes.append(f"boundaries between joined segments, which no trial or filter crosses: {len(boundaries)}")
    boundaries = boundaries[is_valid[boundaries] & is_valid[boundaries - 1]]
    edges = np.concatenate([artifact_rejection.find_intervals(is_valid).ravel(), boundaries, boundaries])
    return np.sort(edges).reshape(-1, 2), notes


def _cut_windows(
    signal: NDArray[np.floating], channel_indices: Rows, starts: Rows, length: int
) -> NDArray[np.floating]:
    windows = np.empty((len(starts), len(channel_indices), length), dtype=signal.dtype)
    for window, start in zip(windows, starts, strict=True):
        window[:] = signal[channel_indices, start : start + length]
    return windows


def _describe_losses(is_lost: NDArray[np.bool_], cause: str) -> list[str]:
    return [f"{is_lost.sum()} of {len(is_lost)} trials left out: {cause}"] if is_lost.any() else []
