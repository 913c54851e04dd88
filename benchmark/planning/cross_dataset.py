"""Training on one dataset and testing on another, over their shared channels and classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError, NotApplicable
from eegboard._utils.hashing import compute_file_hash, compute_hash
from eegboard.benchmark.protocols.partitions import build_subject_fold, partition_subjects
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.datasets.cache.data_identity import DataIdentity, compute_data_identity
from eegboard.datasets.cache.trial_cache import CachedTrials, get_or_write_trials, iterate_subjects, load_cached_trials
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.naming import get_event_key, get_identifier_key
from eegboard.datasets.preprocessing.channels import match_channels
from eegboard.datasets.registry import resolve_dataset
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Trials, get_unique_values

SUPPORTED_PROTOCOLS = ("subject-kfold", "loso", "calibration")
TRAINING_PREFIX = "training/"  # marks the subjects and groups of the training dataset


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The `subjects` of another `dataset`, on which a task trains."""

    dataset: Dataset
    subjects: tuple[str, ...]

    @cached_property
    def data_identity(self) -> DataIdentity:
        """The version and the cache key of the raw data."""
        return compute_data_identity(self.dataset, self.subjects)

    def append_to_trials(self, test_data: CachedTrials) -> CachedTrials:
        """Return `test_data` followed by these trials, at its rate, with only the shared channels and classes."""
        training_data = load_cached_trials(self.dataset, self.subjects, self.data_identity.cache_key)
        cache_key = compute_hash(test_data.cache_key, training_data.cache_key, compute_file_hash(Path(__file__)))
        return get_or_write_trials(cache_key, partial(self._join_trials, test_data.trials, training_data.trials))

    def _join_trials(self, test_trials: Trials, training_trials: Trials) -> Iterator[Trials]:
        training_channel_indices = match_channels(training_trials.channels, test_trials.channels)
        channels = tuple(name for name in test_trials.channels if name in training_channel_indices)
        if not channels:
            raise NotApplicable(f"The training dataset {self.dataset.name} has none of the test dataset's channels.")
        training_keys = {get_event_key(label) for label in get_unique_values(training_trials.label)}
        class_by_key = {get_event_key(label): label for label in get_unique_values(test_trials.label)}
        class_by_key = {key: label for key, label in class_by_key.items() if key in training_keys}
        if len(class_by_key) < 2:
            raise NotApplicable(
                f"The training dataset {self.dataset.name} has the classes {get_unique_values(training_trials.label)}, "
                f"and fewer than two of them are among the test classes {get_unique_values(test_trials.label)}."
            )

        def select_shared_trials(part: Trials, channel_indices: list[int]) -> Trials:
            labels = np.array([class_by_key.get(get_event_key(label), "") for label in part.label.tolist()])
            return replace(part, X=part.X[:, channel_indices], channels=channels, label=labels).take(labels != "")

        for part in iterate_subjects(test_trials):
            yield select_shared_trials(part, [test_trials.channels.index(name) for name in channels])
        sample_count = test_trials.X.shape[-1]
        for part in iterate_subjects(training_trials):
            part = select_shared_trials(part, [training_channel_indices[name] for name in channels])
            X = TrialPreprocessing(rate=test_trials.sfreq).transform_trials(part.X, part.sfreq)[..., :sample_count]
            X = np.pad(X, ((0, 0), (0, 0), (0, sample_count - X.shape[-1])), mode="edge")  # rates round differently
            subjects, groups = TRAINING_PREFIX + part.subject, TRAINING_PREFIX + part.group
            yield replace(part, X=X, sfreq=test_trials.sfreq, subject=subjects, group=groups)


def resolve_training_data(name: str, test_dataset: Dataset, test_subjects: tuple[str, ...]) -> TrainingData:
    """Return the dataset `name` in the window and band of `test_dataset`.

    If the two list the same subjects, as variants of one study do, only `test_subjects` are used. Otherwise all are.
    """
    dataset = resolve_dataset(DataConfig(name))
    changes = {key: getattr(test_dataset, key) for key in ("window", "band")}
    changes = {key: value for key, value in changes.items() if value != getattr(dataset, key)}
    if changes:
        dataset = resolve_dataset(DataConfig(name, **changes))
    has_same_subjects = tuple(dataset.subjects) == tuple(test_dataset.subjects)
    return TrainingData(dataset, test_subjects if has_same_subjects else tuple(dataset.subjects))


def convert_to_cross_dataset_protocol(
    protocol: Protocol, training_data: TrainingData, test_dataset: Dataset, test_subjects: Sequence[str]
) -> Protocol:
    """Return `protocol` with its training trials taken from `training_data`, less the people that a fold tests.

    A training subject counts as the same person as a test subject if they have the same name or share a file.
    """
    if protocol.name not in SUPPORTED_PROTOCOLS:
        raise InputError(f"--train-dataset takes the protocols {', '.join(SUPPORTED_PROTOCOLS)}, got {protocol.name}.")
    training_keys = {name: _get_person_keys(training_data.dataset, name) for name in training_data.subjects}
    same_people = {}
    for subject in test_subjects:
        keys = _get_person_keys(test_dataset, subject)
        same_people[subject] = {TRAINING_PREFIX + name for name in training_keys if keys & training_keys[name]}
    split = partial(_split_across_datasets, same_people, protocol.name == "loso")
    return replace(protocol, split=split, note=f"trained on {training_data.dataset.name}")


def _get_person_keys(dataset: Dataset, subject: str) -> set[str]:
    return {get_identifier_key(subject), *(compute_file_hash(Path(path)) for path in dataset.files(subject))}


def _split_across_datasets(same_people: dict[str, set[str]], has_fold_per_subject: bool, trials: Trials) -> list[Fold]:
    subjects = get_unique_values(trials.subject)
    test_subjects = [subject for subject in subjects if subject in same_people]
    if has_fold_per_subject:
        groups = {subject: [subject] for subject in test_subjects}
    elif any(same_people.values()):
        groups = partition_subjects(test_subjects)
    else:  # every group would have the same training trials
        groups = {"1": test_subjects}
    folds = []
    for name, group in groups.items():
        excluded_subjects = set(test_subjects).union(*(same_people[subject] for subject in group))
        training_subjects = [subject for subject in subjects if subject not in excluded_subjects]
        if not training_subjects:
            raise NotApplicable(f"The training dataset has no person other than subject {', '.join(group)}.")
        folds.append(build_subject_fold(trials, name, training_subjects, group))
    return folds
