"""What a protocol, a fold and a target are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Rows, Trials


@dataclass(frozen=True)
class EvaluationSet:
    """The indices of the trials that a fitted model is adapted with, and of those that it then scores."""

    calibration: Rows
    test: Rows


@dataclass(frozen=True)
class Fold:
    """Training trials, and one or more pairs of calibration and test trials.

    Attributes
    ----------
    name : str
        Unique within a task.
    train : ndarray of int
        Indices into the task's trials.
    validation : ndarray of bool
        A mask over `train` of the trials on which to stop early and to tune.
    evaluation_sets : tuple of EvaluationSet
    """

    name: str
    train: Rows
    validation: NDArray[np.bool_]
    evaluation_sets: tuple[EvaluationSet, ...]

    @classmethod
    def create_without_calibration(cls, name: str, train: Rows, validation: NDArray[np.bool_], test: Rows) -> Self:
        """Return a fold whose model scores the trials `test` without being adapted."""
        return cls(name, train, validation, (EvaluationSet(np.empty(0, dtype=np.intp), test),))

    @cached_property
    def test(self) -> Rows:
        """The indices of all test trials."""
        return np.concatenate([evaluation_set.test for evaluation_set in self.evaluation_sets])

    @cached_property
    def calibration(self) -> Rows:
        """The indices of all calibration trials."""
        return np.concatenate([evaluation_set.calibration for evaluation_set in self.evaluation_sets])


@dataclass(frozen=True)
class Target:
    """What a task predicts.

    Attributes
    ----------
    column : str
        The column of `Trials` that holds the classes.
    metric : {"accuracy", "balanced_accuracy", "auc"} or None
        The metric that ranks methods and selects epochs. If it is None, it follows from the paradigm and the balance of
        the classes.
    extra_metrics : tuple of {"top5", "eer"}
        Metrics to compute beside the usual ones.
    """

    column: str = "label"
    metric: Literal["accuracy", "balanced_accuracy", "auc"] | None = None
    extra_metrics: tuple[Literal["top5", "eer"], ...] = ()


@dataclass(frozen=True)
class Protocol:
    """A split of trials into folds. It has no seed, so every method and seed gets the same folds.

    Parameters
    ----------
    name : str
    split : callable or scikit-learn splitter
        A function from `Trials` to pairs of training and test trials, each as indices or a boolean mask; or an object
        with scikit-learn's ``split(X, y, groups)``. Validation trials are taken from the training trials, and the folds
        are checked for leaks.
    description : str, optional
    target : Target, optional
        What is predicted. The default is the label.
    prepare : callable, optional
        Reshapes each subject's `Trials` before the split.
    version : int, default 1
        Raise it when the folds are meant to change.
    note : str, optional
        A caveat that is shown beside the scores.
    groups : {"subject", "session", "run", "stimulus", "group"}, default "subject"
        The column of `Trials` that a scikit-learn splitter receives as `groups`.
    shots : tuple of int, optional
        Numbers of labelled calibration trials for each class. Each test subject's first trials are then reserved for
        calibration, and there is a result for each number.
    """

    name: str
    split: Any
    description: str = ""
    target: Target = Target()
    prepare: Callable[[Trials], Trials] | None = None
    version: int = 1
    note: str = ""
    groups: str = "subject"
    shots: tuple[int, ...] = ()
    checks_leaks: bool = field(default=True, repr=False)  # False only for MOABB's folds, and for fitting on all trials
