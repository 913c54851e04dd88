"""The protocols that predict a trial's class."""

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.leaks import RUN_GROUP_PREFIX, remove_conflicts
from eegboard.benchmark.protocols.partitions import (
    FOLD_COUNT,
    assign_contiguous_partitions,
    assign_stratified_partitions,
    build_subject_fold,
    build_validated_folds,
    iterate_sessions,
    partition_subjects,
    split_sessions,
)
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.datasets.trials import Rows, Trials, get_unique_values

DEFAULT_SHOTS = (0, 5, 10)


def split_within_sessions(trials: Trials) -> list[Fold]:
    """Return five folds for each session of each subject, in blocks of time or in whole runs."""
    folds = []
    for name, indices in iterate_sessions(trials):
        partitions = _partition_session(trials, indices)
        partition_indices = np.unique(partitions).tolist()
        for position, partition_index in enumerate(partition_indices):
            test = indices[partitions == partition_index]
            train = remove_conflicts(trials, indices[partitions != partition_index], test)
            next_partition = partition_indices[(position + 1) % len(partition_indices)]
            validation = np.intersect1d(train, indices[partitions == next_partition])
            fitted = remove_conflicts(trials, np.setdiff1d(train, validation), validation)
            if len(fitted):
                train = np.union1d(fitted, validation)
            else:  # there are only two partitions, so none can be spared
                validation = train[:0]
            folds.append(
                Fold.create_without_calibration(f"{name}.{position + 1}", train, np.isin(train, validation), test)
            )
    return folds


def split_across_sessions(trials: Trials) -> list[Fold]:
    """Return up to five folds for each subject, which share their trials and each validate on another fifth."""
    folds = []
    for subject in get_unique_values(trials.subject):
        train, test = map(np.flatnonzero, split_sessions(trials, subject))
        if not len(test):
            raise NotApplicable(f"Subject {subject} has one session, so there is no later one to test on. Try loso.")
        folds += build_validated_folds(trials, f"{subject}.", train, test)
    return folds


def split_leave_one_subject_out(trials: Trials) -> list[Fold]:
    """Return a fold for each subject."""
    return _hold_out_subjects(trials, {subject: [subject] for subject in get_unique_values(trials.subject)})


def split_subject_groups(trials: Trials) -> list[Fold]:
    """Return a fold for each of five fixed groups of subjects."""
    return _hold_out_subjects(trials, partition_subjects(get_unique_values(trials.subject)))


def split_pooled(trials: Trials) -> list[Fold]:
    """Return five folds over all subjects' trials, stratified by class and subject."""
    strata = trials.label + "/" + trials.subject
    partitions = assign_stratified_partitions(np.arange(len(trials)), strata, trials.group)
    folds = []
    for index in np.unique(partitions):
        train, test = np.flatnonzero(partitions != index), np.flatnonzero(partitions == index)
        validation = np.zeros(len(train), dtype=bool)
        if len(set(trials.group[train])) > 1:
            validation = assign_stratified_partitions(train, strata, trials.group) == 0
        folds.append(Fold.create_without_calibration(str(index + 1), train, validation, test))
    return folds


def _hold_out_subjects(trials: Trials, test_subjects_by_fold: dict[str, list[str]]) -> list[Fold]:
    """Each fold validates on the training subjects that follow its first test subject."""
    subjects = get_unique_values(trials.subject)
    if len(subjects) < 2:
        raise NotApplicable("Testing on an unseen subject takes at least two subjects.")
    folds = []
    for name, test_subjects in test_subjects_by_fold.items():
        start = subjects.index(test_subjects[0])
        training_subjects = [subject for subject in subjects[start:] + subjects[:start] if subject not in test_subjects]
        folds.append(build_subject_fold(trials, name, training_subjects, test_subjects))
    return folds


def _partition_session(trials: Trials, indices: Rows) -> NDArray[np.intp]:
    if np.char.startswith(trials.group[indices], RUN_GROUP_PREFIX).any():  # some run holds a single class
        return assign_stratified_partitions(indices, trials.label, trials.run)
    if len(set(trials.run[indices])) >= FOLD_COUNT:
        return assign_contiguous_partitions(trials.run[indices])
    return assign_contiguous_partitions(indices)


PROTOCOLS = (
    Protocol(
        "within-session", split_within_sessions, "Per session: five blocks of time, each tested after the others train"
    ),
    Protocol("cross-session", split_across_sessions, "Per subject: train on the first session, test on the later ones"),
    Protocol("subject-kfold", split_subject_groups, "Five groups of subjects: test on people who were never seen"),
    Protocol("loso", split_leave_one_subject_out, "Leave one subject out: test on a person who was never seen"),
    Protocol(
        "calibration",
        split_subject_groups,
        "Train on other people, adapt with a new person's first trials, test on the later ones",
        shots=DEFAULT_SHOTS,
    ),
    Protocol(
        "pooled", split_pooled, "Stratified 5-fold over all subjects' trials", note="training and test share subjects"
    ),
)
