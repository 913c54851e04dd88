"""Conversion of a user's split, a function or a scikit-learn splitter, to folds."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.benchmark.protocols.partitions import build_validated_folds, select_validation_subjects
from eegboard.benchmark.protocols.protocol import Fold, Protocol
from eegboard.datasets.trials import Rows, Trials, get_unique_values


def call_split(protocol: Protocol, trials: Trials) -> list[Fold]:
    """Return the folds of `protocol.split`. A pair of training and test trials is given a name and validation trials.

    Raises
    ------
    InputError
        If the split gives invalid indices, no fold, or other folds at each call.
    """
    items = _list_splits(protocol, trials)
    if not items:
        raise InputError(f"The split of the protocol {protocol.name} gives no fold.")
    if all(isinstance(item, Fold) for item in items):
        return items
    folds = [_build_fold(trials, str(index + 1), item) for index, item in enumerate(items)]
    for fold, item in zip(folds, _list_splits(protocol, trials), strict=False):
        if not np.array_equal(fold.test, _convert_to_indices(item[1], len(trials))):
            raise InputError(f"The protocol {protocol.name} gives other folds at each call. Fix its random_state.")
    return folds


def select_validation_trials(trials: Trials, train: Rows, test: Rows) -> tuple[Rows, NDArray[np.bool_]]:
    """Return the retained trials of `train` and a validation mask, of whole subjects if `test` has other subjects."""
    training_subjects = get_unique_values(trials.subject[train])
    if len(training_subjects) > 1 and not np.isin(trials.subject[test], training_subjects).any():
        return train, np.isin(trials.subject[train], select_validation_subjects(training_subjects))
    fold = build_validated_folds(trials, "", train, test)[0]
    return fold.train, fold.validation


def _list_splits(protocol: Protocol, trials: Trials) -> list[Any]:
    if callable(protocol.split):
        return list(protocol.split(trials))
    if protocol.groups not in trials.table:
        raise build_unknown_name_error("column", protocol.groups, trials.table)
    columns = getattr(trials, protocol.target.column), getattr(trials, protocol.groups)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about ignored groups
            return list(protocol.split.split(np.zeros((len(trials), 1)), *columns))
    except ValueError as error:
        raise InputError(f"The protocol {protocol.name} cannot split these trials: {error}") from error


def _build_fold(trials: Trials, name: str, pair: Any) -> Fold:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"A split must give pairs of training and test indices, got {pair!r:.60}.")
    train, test = (_convert_to_indices(side, len(trials)) for side in pair)
    return Fold.create_without_calibration(name, *select_validation_trials(trials, train, test), test)


def _convert_to_indices(values: Any, trial_count: int) -> Rows:
    indices = np.asarray(values)
    if indices.dtype == bool and indices.shape == (trial_count,):
        indices = np.flatnonzero(indices)
    is_valid = indices.ndim == 1 and indices.dtype.kind in "iu" and len(indices) > 0
    if not is_valid or not 0 <= indices.min() <= indices.max() < trial_count:
        raise InputError(
            f"Each side of a split must be a mask or indices of 1 to {trial_count} trials, got {values!r:.60}."
        )
    return np.unique(indices).astype(np.intp)
