"""Division of each test subject's trials into calibration trials and later test trials."""

from dataclasses import replace

import numpy as np

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.leaks import remove_conflicts
from eegboard.benchmark.protocols.partitions import check_session_order
from eegboard.benchmark.protocols.protocol import EvaluationSet, Fold
from eegboard.datasets.trials import Names, Rows, Trials, get_unique_values


def reserve_calibration_trials(trials: Trials, folds: list[Fold], max_shots: int) -> list[Fold]:
    """Reserve each test subject's first `max_shots` trials of each class, and test on the trials after all of those.

    A subject who has no trial left is not tested, and a fold without tested subjects is dropped.
    """
    classes = np.unique(trials.label)
    calibrated_folds = []
    for fold in folds:
        evaluation_sets = []
        for subject in get_unique_values(trials.subject[fold.test]):
            check_session_order(trials, subject)
            indices = fold.test[trials.subject[fold.test] == subject]
            calibration = select_first_trials(indices, trials.label, max_shots)
            if len(calibration) == max_shots * len(classes):
                later_indices = indices[indices > calibration.max(initial=-1)]
                if len(test := remove_conflicts(trials, later_indices, calibration)):
                    evaluation_sets.append(EvaluationSet(calibration, test))
        if evaluation_sets:
            calibrated_folds.append(replace(fold, evaluation_sets=tuple(evaluation_sets)))
    if not calibrated_folds:
        raise NotApplicable(
            f"No subject has independent trials after the first {max_shots} of each class. Lower --shots. A run that "
            "holds a single class cannot serve both calibration and test."
        )
    return calibrated_folds


def select_first_trials(indices: Rows, labels: Names, count: int) -> Rows:
    """Return the first `count` trials of each class among `indices`, in their original order."""
    mask = np.zeros(len(indices), dtype=bool)
    for name in np.unique(labels[indices]):
        mask[np.flatnonzero(labels[indices] == name)[:count]] = True
    return indices[mask]
