"""What follows from a task's trials and folds: its ranking metric, and the caveats on its scores."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from eegboard.benchmark.analysis.metrics import choose_ranking_metric
from eegboard.benchmark.protocols.protocol import Fold
from eegboard.benchmark.results.result import RankingMetric
from eegboard.datasets.paradigms import PARADIGMS
from eegboard.datasets.trials import Names, Rows, Trials, get_unique_values


def choose_task_metric(paradigm: str, class_indices: NDArray[np.int32], subjects: Names) -> RankingMetric:
    """Return the paradigm's metric, or balanced accuracy if classes are unbalanced or missing, also in one subject.

    Parameters
    ----------
    paradigm : str
    class_indices : ndarray of int, of shape (n_trials,)
        The class of each trial; -1 for a class that is not tested.
    subjects : ndarray of str, of shape (n_trials,)
    """
    if (metric := PARADIGMS[paradigm].metric) != "accuracy":
        return metric  # type: ignore[return-value]
    subject_indices = np.unique(subjects, return_inverse=True)[1]
    subsets = [class_indices, *(class_indices[subject_indices == index] for index in range(subject_indices.max() + 1))]
    is_balanced = all(choose_ranking_metric(subset) == "accuracy" for subset in subsets if subset.max() >= 0)
    class_count = len(np.unique(class_indices[class_indices >= 0]))
    is_balanced &= all(len(np.unique(subset[subset >= 0])) in (0, class_count) for subset in subsets)
    return "accuracy" if is_balanced else "balanced_accuracy"


def iterate_session_splits(trials: Trials, folds: Sequence[Fold]) -> Iterator[tuple[str, Rows, Rows]]:
    """Yield each subject that a fold trains and tests on in different sessions, with the indices of both sides."""
    visited_subjects: set[str] = set()
    for fold in folds:
        for subject in get_unique_values(trials.subject[fold.test]):
            if subject not in visited_subjects:
                visited_subjects.add(subject)
                train, test = (indices[trials.subject[indices] == subject] for indices in (fold.train, fold.test))
                if len(train) and not np.isin(trials.session[test], trials.session[train]).any():
                    yield subject, train, test


def has_same_day_sessions(trials: Trials, folds: Sequence[Fold]) -> bool:
    """Return whether some subject is tested on another session than the training session, but on the same date."""
    return any(
        set(trials.date[train]) & set(trials.date[test]) - {""}
        for _, train, test in iterate_session_splits(trials, folds)
    )
