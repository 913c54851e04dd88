"""The features of each probe. A row of NaN marks a trial for which they do not exist."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.planning.task import Task
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.cache.trial_cache import derive_cached_trials, load_cached_trials
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.registry import resolve_dataset
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Names, Signals, Trials
from eegboard.methods.zoo.eye_channels import BIN_SECONDS, PERIOCULAR_CHANNELS, compute_bin_means

Features = NDArray[np.float64]  # (n_trials, n_features)
MIN_EMG_HZ = 45.0
FILTER_TRANSITION_HZ = 5.0
PRESTIMULUS_WINDOW = (-1.0, 0.0)
HISTORY_LENGTH = 3
MAX_POSITION_COUNT = 64
CHUNK_SIZE = 256


@dataclass(frozen=True)
class ProbeData:
    """A `task`, and the `config` of its data, from which a probe reads other bands, windows and channels."""

    task: Task
    config: DataConfig

    @property
    def trials(self) -> Trials:
        """The task's trials."""
        return self.task.prepare_trials().cached.trials

    @property
    def labels(self) -> Names:
        """The class of each trial."""
        return self.task.prepare_trials().target

    def compute_variant_features(
        self, compute_features: Callable[[Signals, float], Features], **options: Any
    ) -> Features:
        """Read the data again with `options`, and return the features of the trials that match the task's."""
        dataset, subjects = resolve_dataset(replace(self.config, **options)), self.task.subjects
        cached = load_cached_trials(dataset, subjects, compute_data_identity(dataset, subjects).cache_key)
        variant = derive_cached_trials(cached, TrialPreprocessing(), self.task.protocol.prepare).trials
        if np.isnan(variant.onset).any() and len(variant) != len(self.trials):
            raise NotApplicable("The trials have no onsets by which to match them.")
        index_by_key = {key: index for index, key in enumerate(_list_trial_keys(variant))}
        indices = [index_by_key.get(key, -1) for key in _list_trial_keys(self.trials)]
        features = _compute_in_chunks(compute_features, variant)
        return np.vstack([features, np.full(features.shape[1], np.nan)])[indices]


def compute_eog_features(data: ProbeData) -> Features:
    """Return the slow signal of the electrodes beside the eyes, and of any EOG channel."""
    trials, parts = data.trials, []
    if indices := [index for index, name in enumerate(trials.channels) if name in PERIOCULAR_CHANNELS]:
        parts.append(_compute_in_chunks(lambda X, sfreq: compute_bin_means(X[:, indices], sfreq), trials))
    if eog_channels := _find_eog_channels(data.task):
        try:
            parts.append(data.compute_variant_features(compute_bin_means, pick_channels=eog_channels, drop_channels=()))
        except InputError:
            if not parts:
                raise
    if not parts:
        raise NotApplicable(f"The data has no EOG channel, and none of {', '.join(PERIOCULAR_CHANNELS)}.")
    return np.hstack(parts)


def compute_emg_features(data: ProbeData) -> Features:
    """Return each channel's log power above the dataset's band, read before the dataset's filter."""
    band = data.task.dataset.band
    low_hz = max(MIN_EMG_HZ, band[1] + FILTER_TRANSITION_HZ if band else 0)
    high_hz = round(0.475 * data.trials.sfreq)
    if high_hz < low_hz + FILTER_TRANSITION_HZ:
        raise NotApplicable(f"At {data.trials.sfreq:g} Hz, the recordings hold too little above {low_hz:g} Hz.")
    return data.compute_variant_features(_compute_log_power, band=(low_hz, high_hz))


def compute_prestimulus_features(data: ProbeData) -> Features:
    """Return the slow signal and the log power of all channels in the second before the cue."""
    if data.task.dataset.paradigm == "continuous":
        raise NotApplicable("Continuous recordings have no cue.")
    return data.compute_variant_features(_compute_signal_features, window=PRESTIMULUS_WINDOW)


def compute_order_features(data: ProbeData) -> Features:
    """Return each trial's index in its run, and the classes of the trials before it."""
    run_indices = _encode_runs(data.trials)
    if all(len(set(data.labels[run_indices == index])) == 1 for index in np.unique(run_indices)):
        raise NotApplicable("Each run holds one class, which the subject-identity probe examines.")
    positions = np.zeros(len(run_indices), dtype=int)
    histories = np.full((HISTORY_LENGTH, len(run_indices)), "", dtype=data.labels.dtype)
    for run_index in np.unique(run_indices):
        indices = np.flatnonzero(run_indices == run_index)
        positions[indices] = np.arange(len(indices))
        for lag in range(1, HISTORY_LENGTH + 1):
            histories[lag - 1, indices[lag:]] = data.labels[indices[:-lag]]
    position_bins = positions * min(MAX_POSITION_COUNT, positions.max() + 1) // (positions.max() + 1)
    last_class_and_parity = histories[0] + (positions % 2).astype(str)  # designs often balance consecutive pairs
    columns = [position_bins, positions % 2, *histories, last_class_and_parity]
    return np.hstack([positions[:, None], *map(_encode_one_hot, columns)])


def compute_identity_features(data: ProbeData) -> Features:
    """Return who each trial's subject is, and the names of its session and its run."""
    if data.task.protocol.target.column == "subject":
        raise NotApplicable("The subject is the class.")
    trials = data.trials
    columns: list[np.ndarray] = [trials.subject, trials.session, trials.run]
    run_indices, fold = _encode_runs(trials), data.task.prepare_trials().folds[0]
    if np.isin(run_indices[fold.test], run_indices[fold.train]).any():  # otherwise these columns tell nothing
        columns.append(run_indices)
    return np.hstack([_encode_one_hot(column) for column in columns])


def compute_eeg_features(data: ProbeData) -> Features:
    """Return the slow signal and the log power of all channels."""
    return _compute_in_chunks(lambda X, sfreq: _compute_signal_features(X, sfreq, X.shape[-1] / sfreq / 4), data.trials)


def _find_eog_channels(task: Task) -> list[str]:
    recording = next(iter(task.dataset.read(task.subjects[0])))
    types = getattr(recording, "channel_types", None) or [""] * len(recording.channels)
    names = [
        name for name, kind in zip(recording.channels, types, strict=True) if kind == "eog" or "eog" in name.lower()
    ]
    return names + [name for name in getattr(recording, "excluded_channels", ()) if "eog" in name.lower()]


def _list_trial_keys(trials: Trials) -> list[tuple[Any, ...]]:
    counts: Counter[tuple[Any, ...]] = Counter()
    keys = []
    for key in zip(trials.subject, trials.session, trials.run, trials.onset.round(2).astype(str), strict=True):
        keys.append((*key, counts[key]))
        counts[key] += 1
    return keys


def _compute_in_chunks(compute_features: Callable[[Signals, float], Features], trials: Trials) -> Features:
    starts = range(0, len(trials), CHUNK_SIZE)
    return np.concatenate([compute_features(trials.X[start : start + CHUNK_SIZE], trials.sfreq) for start in starts])


def _compute_log_power(X: Signals, sfreq: float) -> Features:
    return np.log(np.asarray(X.var(axis=-1), dtype=np.float64) + 1e-12)


def _compute_signal_features(X: Signals, sfreq: float, bin_seconds: float = BIN_SECONDS) -> Features:
    return np.hstack([compute_bin_means(X, sfreq, bin_seconds), _compute_log_power(X, sfreq)])


def _encode_runs(trials: Trials) -> NDArray[np.intp]:
    return np.unique(trials.subject + "/" + trials.session + "/" + trials.run, return_inverse=True)[1]


def _encode_one_hot(column: NDArray[Any]) -> Features:
    values, indices = np.unique(column, return_inverse=True)
    return np.eye(len(values))[indices]
