"""MOABB's folds, for reproducing its tables. They are shuffled or ignore time order, and are labelled so."""

from dataclasses import replace

import numpy as np

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.benchmark.protocols.decoding import split_leave_one_subject_out, split_subject_groups
from eegboard.benchmark.protocols.partitions import FOLD_COUNT, assign_stratified_partitions, iterate_sessions
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.datasets.trials import Rows, Trials

RANDOM_STATE = 42  # the value in MOABB's benchmark; its default is unseeded
NOTE = "MOABB-compatible: its folds and filter can leak"


def convert_to_moabb_protocol(protocol: Protocol) -> Protocol:
    """Return MOABB's counterpart of `protocol`, or raise `InputError` if it has none."""
    splits = {
        "within-session": _split_shuffled_sessions,
        "cross-session": _split_leave_one_session_out,
        "loso": split_leave_one_subject_out,
        "subject-kfold": split_subject_groups,
    }
    if protocol.name not in splits:
        raise InputError(f"--moabb-compatible takes the protocols {', '.join(splits)}, got {protocol.name}.")
    return replace(protocol, split=splits[protocol.name], note=NOTE, checks_leaks=False)


def _split_shuffled_sessions(trials: Trials) -> list[Fold]:
    from sklearn.model_selection import StratifiedKFold

    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=RANDOM_STATE)
    folds = []
    for name, indices in iterate_sessions(trials):
        if np.unique(trials.label[indices], return_counts=True)[1].min() < FOLD_COUNT:
            raise NotApplicable(f"Session {name} has fewer than {FOLD_COUNT} trials of a class.")
        for index, (train, test) in enumerate(splitter.split(indices, trials.label[indices])):
            folds.append(_build_fold(trials, f"{name}.{index + 1}", indices[train], indices[test]))
    return folds


def _split_leave_one_session_out(trials: Trials) -> list[Fold]:
    folds = []
    for name, test in iterate_sessions(trials):
        subject = trials.subject[test[0]]
        train = np.setdiff1d(np.flatnonzero(trials.subject == subject), test)
        if not len(train):
            raise NotApplicable(f"Subject {subject} has one session, so there is no other to test on.")
        folds.append(_build_fold(trials, name, train, test))
    return folds


def _build_fold(trials: Trials, name: str, train: Rows, test: Rows) -> Fold:
    validation = assign_stratified_partitions(train, trials.label, np.arange(len(trials))) == 0
    return Fold.create_without_calibration(name, train, validation, test)
