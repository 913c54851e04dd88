"""Which trials must stay on one side of a split, and the check that every protocol's folds respect that."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.protocol import Fold
from eegboard.datasets.trials import Names, Rows, Trials

SUBJECT_GROUP_PREFIX = "subject "
RUN_GROUP_PREFIX = "run "
TIME_TOLERANCE_SECONDS = 1e-6


def group_single_class_blocks(trials: Trials) -> Trials:
    """Merge into one group the trials of each run, and of each subject, that holds a single class.

    A model could otherwise recognize the run or the subject, for instance by its electrode gains, and so the class.
    """
    groups = trials.group
    run_names = RUN_GROUP_PREFIX + trials.run + " of subject " + trials.subject + ", session " + trials.session
    for block_names in (run_names, SUBJECT_GROUP_PREFIX + trials.subject):
        is_single_class = _find_single_class_blocks(block_names, trials.label)
        if is_single_class.any():
            groups = _merge_groups(groups, block_names, is_single_class)
    return replace(trials, group=groups)


def find_conflicts(trials: Trials, indices: Rows, held_out_indices: Rows) -> NDArray[np.bool_]:
    """Return a mask over `indices` of the trials that may not be trained on if `held_out_indices` are scored.

    A trial conflicts with the held-out trials of its group. In a group of several classes whose onsets are known, such
    as a run of overlapping P300 flashes, it conflicts only with those that it overlaps in time.
    """
    conflict_mask = np.isin(trials.group[indices], trials.group[held_out_indices])
    for group in np.unique(trials.group[indices[conflict_mask]]):
        members = np.flatnonzero(trials.group == group)
        has_one_timeline = all(
            len(set(column[members])) == 1 for column in (trials.subject, trials.session, trials.run)
        )
        if has_one_timeline and len(set(trials.label[members])) > 1 and not np.isnan(trials.onset[members]).any():
            member_mask = trials.group[indices] == group
            onsets = trials.onset[indices[member_mask]]
            held_out_onsets = np.sort(trials.onset[np.intersect1d(members, held_out_indices)])
            reach = trials.duration[members].max() - TIME_TOLERANCE_SECONDS
            first, stop = np.searchsorted(held_out_onsets, [onsets - reach, onsets + reach])
            conflict_mask[member_mask] = first < stop
    return conflict_mask


def remove_conflicts(trials: Trials, indices: Rows, held_out_indices: Rows) -> Rows:
    """Return `indices` without the trials that `find_conflicts` finds."""
    return indices[~find_conflicts(trials, indices, held_out_indices)]


def check_folds(trials: Trials, folds: Sequence[Fold], labels: Names) -> None:
    """Raise `NotApplicable` if a fold's test trials leak into training or calibration, or it trains on one class.

    Parameters
    ----------
    trials : Trials
    folds : sequence of Fold
    labels : ndarray of str, of shape (n_trials,)
        The column of `trials` that is predicted.
    """
    group_codes: np.ndarray = np.unique(trials.group, return_inverse=True)[1]  # integers compare faster
    coded_trials = replace(trials, group=group_codes)
    for fold in folds:
        known_indices = np.concatenate([fold.train, fold.calibration])
        conflicting_indices = known_indices[find_conflicts(coded_trials, known_indices, fold.test)]
        if len(conflicting_indices):
            raise NotApplicable(_describe_conflict(fold, str(trials.group[conflicting_indices[0]])))
        training_labels = labels[fold.train]
        if not len(training_labels) or (training_labels == training_labels[0]).all():
            message = f"Fold {fold.name} has training trials of fewer than two classes."
            if np.char.startswith(trials.group[fold.test], RUN_GROUP_PREFIX).any():
                message += " Each run holds one class, so whole runs stay on one side, and there are too few of them."
            elif np.char.startswith(trials.group[fold.test], SUBJECT_GROUP_PREFIX).any():
                message += (
                    " Each person has one class, so whole people stay on one side, and there are too few of them."
                )
            raise NotApplicable(message)


def _find_single_class_blocks(block_names: Names, labels: Names) -> NDArray[np.bool_]:
    """Return a mask of the trials whose block has several trials, all of one class."""
    _, first_indices, block_indices, sizes = np.unique(
        block_names, return_index=True, return_inverse=True, return_counts=True
    )
    other_class_counts = np.bincount(block_indices, labels != labels[first_indices][block_indices])
    return ((other_class_counts == 0) & (sizes > 1))[block_indices]


def _merge_groups(groups: Names, block_names: Names, mask: NDArray[np.bool_]) -> Names:
    """Rename each group that has a trial in `mask` after that trial's block. Blocks that share a group are merged."""
    block_names = block_names[mask]
    block_by_group: dict[str, str] = {}
    for index, group in enumerate(groups[mask].tolist()):
        if (block := block_by_group.setdefault(group, block_names[index])) != block_names[index]:
            merged_block = block_names[index]
            block_names[block_names == merged_block] = block
            block_by_group = {key: block if value == merged_block else value for key, value in block_by_group.items()}
    return np.array([block_by_group.get(group, group) for group in groups.tolist()])


def _describe_conflict(fold: Fold, group: str) -> str:
    if group.startswith((RUN_GROUP_PREFIX, SUBJECT_GROUP_PREFIX)):
        return (
            f"Fold {fold.name} has trials of {group} on both sides, and they all have one class: a model could score "
            "by recognizing the recording. Use a protocol that holds it out whole, such as loso."
        )
    return f"In fold {fold.name}, test trials are among the training trials, or overlap them in time."
