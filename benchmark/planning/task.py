"""A task: a dataset under a protocol, for some of its subjects."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.code.user_modules import unwrap_function
from eegboard._utils.errors import InputError, NotApplicable
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.planning.cross_dataset import TRAINING_PREFIX, TrainingData
from eegboard.benchmark.planning.task_info import choose_task_metric, has_same_day_sessions
from eegboard.benchmark.protocols import split_trials
from eegboard.benchmark.protocols.identification import SAME_DAY_NOTE
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.benchmark.results.result import TaskInfo
from eegboard.datasets.cache.data_identity import DataIdentity, compute_data_identity
from eegboard.datasets.cache.trial_cache import CachedTrials, derive_cached_trials, load_cached_trials
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.priors import Prior
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Band, Names, Trials, get_unique_values

VERSIONED_COLUMNS = ("subject", "session", "run", "label", "stimulus")


@dataclass(frozen=True)
class PreparedTask:
    """A task's trials in one band and at one rate, with its folds and description, which depend on neither."""

    cached: CachedTrials
    folds: list[Fold]
    info: TaskInfo
    preprocessing: TrialPreprocessing

    @property
    def target(self) -> Names:
        """The class of each trial."""
        return getattr(self.cached.trials, self.info.target)

    @cached_property
    def is_zero_shot(self) -> bool:
        """Whether none of the test classes has training trials."""
        return not np.isin(self.target[self.folds[0].train], self.info.classes).any()


@dataclass(eq=False)
class Task:
    """A dataset under a protocol.

    Attributes
    ----------
    dataset : Dataset
    protocol : Protocol
        The split, and the target: what is predicted and the metric that ranks.
    subjects : tuple of str
    origin : str
        The value of `--dataset`. It is empty for a dataset that was passed as an object.
    options : mapping
        The fields of `DataConfig` that were set.
    training_data : TrainingData or None
        Another dataset to train on.
    """

    dataset: Dataset
    protocol: Protocol
    subjects: tuple[str, ...]
    origin: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    training_data: TrainingData | None = None
    _cached_trials: CachedTrials | None = None
    _prepared_tasks: dict[TrialPreprocessing, PreparedTask] = field(default_factory=dict)

    @cached_property
    def data_identity(self) -> DataIdentity:
        """The version and the cache key of the raw data."""
        return compute_data_identity(self.dataset, self.subjects)

    @cached_property
    def priors(self) -> Mapping[str, Prior]:
        """The dataset's priors, by modality."""
        priors = self.dataset.priors()
        for modality, prior in priors.items():
            if not isinstance(prior, Prior):
                raise InputError(
                    f"The {modality} prior must be a Prior, such as read_prior returns, got {type(prior).__name__}."
                )
        return priors

    def load_trials(self, before_reading: Callable[[], None] = lambda: None) -> CachedTrials:
        """Return the trials in the dataset's band and at its rate. `before_reading` is called on a cache miss."""
        if self._cached_trials is None:
            cached = load_cached_trials(self.dataset, self.subjects, self.data_identity.cache_key, before_reading)
            self._cached_trials = self.training_data.append_to_trials(cached) if self.training_data else cached
        return self._cached_trials

    def prepare_trials(
        self, band: Band | None = None, rate: float | None = None, before_reading: Callable[[], None] = lambda: None
    ) -> PreparedTask:
        """Return the trials in a method's `band` and at its `rate`, both in Hz, with their folds.

        Raises
        ------
        NotApplicable
            If `band` lies outside the dataset's, or the protocol cannot split the trials without a leak.
        """
        band = self.dataset.intersect_band(band)
        if band == self.dataset.band or self._is_moabb_compatible:  # in MOABB, the paradigm alone sets the band
            band = None
        preprocessing = TrialPreprocessing(band, rate)
        if preprocessing not in self._prepared_tasks:
            try:
                cached = derive_cached_trials(self.load_trials(before_reading), preprocessing, self.protocol.prepare)
                if earlier_task := next(iter(self._prepared_tasks.values()), None):
                    folds, info = earlier_task.folds, earlier_task.info
                else:
                    folds = split_trials(self.protocol, cached.trials)
                    info = self._build_info(cached.trials, folds)
            except NotApplicable as error:
                raise NotApplicable(f"{self.protocol.name} cannot run on {self.dataset.name}. {error}") from None
            self._prepared_tasks[preprocessing] = PreparedTask(cached, folds, info, preprocessing)
        return self._prepared_tasks[preprocessing]

    @property
    def _is_moabb_compatible(self) -> bool:
        return not self.dataset.causal_filter

    def _build_info(self, all_trials: Trials, folds: list[Fold]) -> TaskInfo:
        protocol, target = self.protocol, self.protocol.target
        # The trials of a training dataset come last, and are not described.
        trials = all_trials.take(slice(np.count_nonzero(~np.char.startswith(all_trials.subject, TRAINING_PREFIX))))
        labels, test_indices = getattr(trials, target.column), np.concatenate([fold.test for fold in folds])
        classes = np.unique(labels[test_indices]).tolist()
        class_indices = _encode_labels(labels, classes)
        subjects, sessions, runs = map(get_unique_values, (trials.subject, trials.session, trials.run))
        empty_subjects = [subject for subject in self.subjects if subject not in subjects]
        tested_subjects = set(trials.subject[test_indices].tolist())
        left_out = [*trials.notes, *(f"Subject {subject} left out: no trials" for subject in empty_subjects)]
        left_out += [f"Subject {subject}: has no test trials" for subject in subjects if subject not in tested_subjects]
        notes = [self.dataset.note, protocol.note]
        if has_same_day_sessions(all_trials, folds):
            notes.append(SAME_DAY_NOTE)
        scored_groups = np.full(len(trials), "all") if target.column == "subject" else trials.subject
        metric = target.metric or choose_task_metric(self.dataset.paradigm, class_indices, scored_groups)
        if self._is_moabb_compatible:
            metric = "auc" if len(classes) == 2 else "accuracy"
        return TaskInfo(
            dataset=self.dataset.name,
            protocol=protocol.name,
            version=self._compute_version(all_trials, folds),
            origin=self.origin,
            options=dict(self.options),
            target=target.column,
            ranking_metric=metric,
            averages_folds=self._is_moabb_compatible,
            max_shots=max(protocol.shots, default=None),
            classes=classes,
            subjects=subjects,
            dataset_subjects=len(self.dataset.subjects),
            folds=len(folds),
            extra_metrics=list(target.extra_metrics),
            simulated=self.dataset.simulated,
            note="; ".join(filter(None, dict.fromkeys(notes))),
            left_out=left_out,
            empty_subjects=empty_subjects,
            sessions=sessions,
            runs=runs,
            y=class_indices,
            subject=_encode_labels(trials.subject, subjects),
            session=_encode_labels(trials.session, sessions),
            run=_encode_labels(trials.run, runs),
            onset=None if np.isnan(trials.onset).all() else trials.onset.astype(np.float32),
        )

    def _compute_version(self, trials: Trials, folds: list[Fold]) -> str:
        columns = {name: getattr(trials, name) for name in VERSIONED_COLUMNS}
        fold_hashes = [
            compute_hash(fold.name, *map(_hash_indices, (fold.train, fold.validation, fold.calibration, fold.test)))
            for fold in folds
        ]
        # The priors of a built-in dataset are covered by its files and its declared version.
        has_builtin_priors = unwrap_function(self.dataset.priors).__module__.startswith("eegboard.")
        prior_hash = "" if has_builtin_priors else compute_prior_hash(self.priors)
        protocol = self.protocol
        data_versions = [self.data_identity.version, self.training_data and self.training_data.data_identity.version]
        return compute_hash(data_versions, prior_hash, protocol.name, protocol.version, columns, fold_hashes)


def compute_prior_hash(priors: Mapping[str, Prior]) -> str:
    """Return a hash of the features, labels and stimuli of `priors`."""
    return compute_hash(
        {
            name: [hashlib.sha256(np.ascontiguousarray(prior.features).data).hexdigest(), prior.label, prior.stimulus]
            for name, prior in priors.items()
        }
    )


def _hash_indices(indices: NDArray[Any]) -> str:
    return hashlib.sha256(indices.astype("<i8").data).hexdigest()


def _encode_labels(column: Names, names: list[str]) -> NDArray[np.int32]:
    """Return the index in `names` of each value of `column`, or -1 for a value that is not among them."""
    index_by_name = {name: index for index, name in enumerate(names)}
    return np.array([index_by_name.get(name, -1) for name in column.tolist()], dtype=np.int32)
