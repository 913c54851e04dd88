"""The protocols that predict classes which have no training trials."""

from dataclasses import replace
from functools import partial

import numpy as np

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.partitions import assign_stratified_partitions, is_training_session, split_sessions
from eegboard.benchmark.protocols.protocol import Fold, Protocol, Target
from eegboard.datasets.trials import Trials, get_unique_values

VALIDATION_PARTITION_COUNT = 10  # one partition of whole classes validates, so that validation is zero-shot too
ZERO_SHOT_TARGET = Target(extra_metrics=("top5",))


def split_zero_shot(class_count: int, trials: Trials) -> list[Fold]:
    """Return a fold for each subject, which tests on the first `class_count` test classes in alphabetical order."""
    masks = {subject: split_sessions(trials, subject) for subject in get_unique_values(trials.subject)}
    training_mask, test_mask = np.any(list(masks.values()), axis=0)
    if not all(is_training_session(session) for session in get_unique_values(trials.session[training_mask])):
        raise NotApplicable('It takes a session named "train", and another with classes that this one lacks.')
    unseen_classes = np.unique(trials.label[test_mask])
    if len(shared_classes := np.intersect1d(unseen_classes, trials.label[training_mask])):
        raise NotApplicable(f"The test class {shared_classes[0]} has training trials, so it is not unseen.")
    candidate_mask = np.isin(trials.label, unseen_classes[:class_count])
    folds = []
    for subject, (subject_training_mask, subject_test_mask) in masks.items():
        train, test = np.flatnonzero(subject_training_mask), np.flatnonzero(subject_test_mask & candidate_mask)
        if (tested_count := len(np.unique(trials.label[test]))) < class_count:
            raise NotApplicable(f"Subject {subject} has test trials of {tested_count} of the {class_count} classes.")
        partitions = assign_stratified_partitions(train, trials.subject, trials.label, VALIDATION_PARTITION_COUNT)
        folds.append(Fold.create_without_calibration(subject, train, partitions == 0, test))
    return folds


def average_test_repetitions(trials: Trials) -> Trials:
    """Replace all repetitions of each of a subject's test stimuli with their mean. Training trials are unchanged."""
    training_mask = np.array([is_training_session(session) for session in trials.session.tolist()], dtype=bool)
    if training_mask.all():
        return trials
    test_indices = np.flatnonzero(~training_mask)
    keys = np.stack([trials.subject, trials.label, trials.stimulus])[:, test_indices]
    _, first_indices, stimulus_indices = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    if len(first_indices) == len(test_indices):
        raise NotApplicable(f"No test stimulus of subject {trials.subject[0]} is repeated, so none can be averaged.")
    averaged_trials = trials.take(np.concatenate([np.flatnonzero(training_mask), test_indices[first_indices]]))
    X = averaged_trials.X
    for index in range(len(first_indices)):
        X[training_mask.sum() + index] = trials.X[test_indices[stimulus_indices == index]].mean(axis=0)
    return replace(averaged_trials, X=X)


PROTOCOLS = tuple(
    Protocol(
        f"zero-shot-{class_count}{suffix}",
        partial(split_zero_shot, class_count),
        f"Per subject: name {class_count} classes that have no training EEG, from {test_input}",
        ZERO_SHOT_TARGET,
        prepare,
        version,
        note,
    )
    for suffix, test_input, prepare, version, note in (
        ("", "single trials", None, 1, ""),
        ("-averaged", "the mean of all repetitions", average_test_repetitions, 2, "test repetitions averaged"),
    )
    for class_count in (200, 50)
)
