"""The partitioning of trials that several protocols share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.leaks import remove_conflicts
from eegboard.benchmark.protocols.protocol import Fold
from eegboard.datasets.trials import Names, Rows, Trials, get_unique_values

FOLD_COUNT = 5
VALIDATION_SUBJECT_FRACTION = 1 / 8
TRAINING_SESSION_PATTERN = re.compile(r"\d*train", re.IGNORECASE)  # how MOABB and `Dataset` declare training sessions
MaskPair = tuple[NDArray[np.bool_], NDArray[np.bool_]]  # masks of training trials and of test trials


def assign_stratified_partitions(
    indices: Rows, classes: Names, groups: NDArray[Any], partition_count: int = FOLD_COUNT
) -> NDArray[np.intp]:
    """Assign each trial of `indices` to a partition, so that classes are spread evenly and no group is divided.

    Groups are assigned round-robin, class by class, in a pseudo-random order that is the same on every machine.

    Returns
    -------
    ndarray of int, of shape (len(indices),)
        Values from 0 to at most `partition_count` - 1.
    """
    group_names, first_indices, group_indices = np.unique(groups[indices], return_index=True, return_inverse=True)
    if len(group_names) < 2:
        raise NotApplicable("The trials cannot be split: there is only one, or they all overlap in time.")
    permutation = np.random.RandomState(0).permutation(len(group_names))  # unlike Generator's, this stream is frozen
    group_ranks = np.lexsort((permutation, classes[indices][first_indices])).argsort()
    return group_ranks[group_indices] % partition_count


def assign_contiguous_partitions(blocks: NDArray[Any]) -> NDArray[np.intp]:
    """Assign consecutive `blocks`, given for each trial in time order, to up to five contiguous partitions."""
    block_indices = np.concatenate([[0], np.cumsum(blocks[1:] != blocks[:-1])])
    return block_indices * FOLD_COUNT // (block_indices[-1] + 1)


def partition_subjects(subjects: list[str]) -> dict[str, list[str]]:
    """Assign `subjects` round-robin to up to five groups, and return those by fold name."""
    return {str(index + 1): subjects[index::FOLD_COUNT] for index in range(min(FOLD_COUNT, len(subjects)))}


def select_validation_subjects(training_subjects: list[str]) -> list[str]:
    """Return the first eighth of `training_subjects`, and at least one."""
    return training_subjects[: max(1, round(VALIDATION_SUBJECT_FRACTION * len(training_subjects)))]


def build_subject_fold(trials: Trials, name: str, training_subjects: list[str], test_subjects: list[str]) -> Fold:
    """Return a fold that holds out `test_subjects`, and validates on whole subjects if more than one trains."""
    train = np.flatnonzero(np.isin(trials.subject, training_subjects))
    test = np.flatnonzero(np.isin(trials.subject, test_subjects))
    if len(training_subjects) == 1:
        return replace(build_validated_folds(trials, "", train, test)[0], name=name)
    validation = np.isin(trials.subject[train], select_validation_subjects(training_subjects))
    return Fold.create_without_calibration(name, train, validation, test)


def build_validated_folds(trials: Trials, name_prefix: str, train: Rows, test: Rows) -> list[Fold]:
    """Return up to five folds of `train` and `test`, each of which validates on another fifth of `train`.

    If all training trials form one group, as the flashes of one P300 run do, the fifths are blocks of time, and the
    trials that overlap the validation block are left out.
    """
    if len(set(trials.group[train])) > 1:
        partitions = assign_stratified_partitions(train, trials.label, trials.group)
    else:
        partitions = assign_contiguous_partitions(train)
    folds = []
    for index in np.unique(partitions):
        validation = train[partitions == index]
        retained = np.union1d(remove_conflicts(trials, train[partitions != index], validation), validation)
        if len(retained) == len(validation) and len(set(trials.label[train])) > 1:
            raise NotApplicable("The training trials cannot be split for validation: they all overlap in time.")
        folds.append(
            Fold.create_without_calibration(f"{name_prefix}{index + 1}", retained, np.isin(retained, validation), test)
        )
    return folds


def iterate_sessions(trials: Trials) -> Iterator[tuple[str, Rows]]:
    """Yield the name, SUBJECT.SESSION, and the trial indices of each session of each subject."""
    for subject in get_unique_values(trials.subject):
        indices = np.flatnonzero(trials.subject == subject)
        for session in get_unique_values(trials.session[indices]):
            yield f"{subject}.{session}", indices[trials.session[indices] == session]


def is_training_session(session: str) -> bool:
    """Return whether the name `session` declares a training session, as "train" and "0train" do."""
    return TRAINING_SESSION_PATTERN.fullmatch(session) is not None


def check_session_order(trials: Trials, subject: str) -> None:
    """Raise `NotApplicable` if `subject` has several sessions whose order the data does not state."""
    subject_mask = trials.subject == subject
    sessions = get_unique_values(trials.session[subject_mask])
    if len(sessions) > 1 and not trials.session_order_known[subject_mask].all():
        raise NotApplicable(
            f"The order of the sessions of subject {subject} ({', '.join(sessions)}) is unknown. Give it with "
            "--session-order, earliest first."
        )


def split_sessions(trials: Trials, subject: str) -> MaskPair:
    """Return masks of a subject's training sessions (the declared ones, or else the first) and of the others."""
    subject_mask = trials.subject == subject
    sessions = get_unique_values(trials.session[subject_mask])
    training_sessions = [session for session in sessions if is_training_session(session)]
    if not 0 < len(training_sessions) < len(sessions):
        check_session_order(trials, subject)
        training_sessions = sessions[:1]
    training_mask = np.isin(trials.session, training_sessions)
    return subject_mask & training_mask, subject_mask & ~training_mask
