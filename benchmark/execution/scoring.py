"""Prediction with a fitted model, and the checks that hold it to the contract."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.random_state import fork_global_generators
from eegboard.datasets.trials import Names, Signals
from eegboard.methods.contract import TrainingSet

PROBE_TRIAL_COUNT = 8
LOWEST_SCORE = np.finfo(np.float32).min  # the decision value of a class that the model does not know
Scores = NDArray[np.float32]


class ContractError(Exception):
    """A method violated the contract. The message says how to fix it."""


class BatchDependenceError(ContractError):
    """The scores of an inductive model depend on other test trials."""


def check_class_names(model: Any, training_labels: Names, classes: Sequence[str]) -> None:
    """Raise `ContractError` unless `model.classes_` names each column of the scores without ambiguity.

    Parameters
    ----------
    model : Model
    training_labels : ndarray of str
        The class of each training trial.
    classes : sequence of str
        The classes to score.
    """
    if not hasattr(model, "classes_") or not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise ContractError(
            f"The method returned {type(model).__name__}. "
            "Return a fitted model with `classes_` and `predict_proba` or `decision_function`."
        )
    model_classes = [str(name) for name in model.classes_]
    training_classes = np.unique(training_labels).tolist()
    is_valid = len(set(model_classes)) == len(model_classes) and set(model_classes) <= {*training_classes, *classes}
    if not all(isinstance(name, str) for name in model.classes_):
        # Numbers may be the classes' names or their indices, and are accepted only if both readings agree.
        indices = [str(index) for index in range(len(model_classes))]
        are_indices = set(model_classes) == set(indices)
        is_valid = sorted(model_classes) == training_classes and (not are_indices or training_classes == indices)
    if not is_valid or set(model_classes).isdisjoint(classes):
        raise ContractError(
            f"`classes_` holds {model_classes[:6]}, and the classes are named {list(classes[:6])}. Fit on the strings "
            "in `train.y`, or set `classes_` to the name of each column, as in `np.unique(train.y)`."
        )
    if len(model_classes) > 2 and not hasattr(model, "predict_proba") and hasattr(model, "get_params"):
        for name, value in model.get_params().items():
            if name.endswith("decision_function_shape") and value == "ovo" and "estimator__" not in name:
                raise ContractError(f"{name}='ovo' gives a column for each pair of classes. Use 'ovr'.")


def predict_class_scores(model: Any, X: Signals, classes: Sequence[str]) -> Scores:
    """Return scores of shape (n_trials, len(classes)). A class that the model does not know gets the lowest score."""
    if hasattr(model, "predict_proba"):
        return _arrange_columns(model, model.predict_proba(X), len(X), classes, 0.0)
    return _predict_decision_values(model, X, classes)


def score_probe_trials(model: Any, training_X: Signals, X: Signals, classes: Sequence[str]) -> Scores:
    """Score a few trials of `X` in pairs, with a copy of a model that has not yet seen any test trial.

    The copy first scores the training trials `training_X`. A model that keeps statistics between calls therefore gives
    other scores here than in the real call, and state that a copy shares with it is initialized from training trials.
    """
    probe_indices = _get_probe_indices(len(X))
    pairs = np.array_split(probe_indices, max(1, len(probe_indices) // 2))

    def score_pairs(probed_model: Any) -> Scores:
        predict_class_scores(probed_model, training_X.copy(), classes)
        return np.concatenate([predict_class_scores(probed_model, X[pair], classes) for pair in pairs])

    with fork_global_generators(seed=0):
        with suppress(Exception):  # not every model can be copied
            return score_pairs(_copy_model(model))
        return score_pairs(model)


def check_batch_invariance(probe_scores: Scores, scores: Scores) -> None:
    """Raise `BatchDependenceError` if the output of `score_probe_trials` differs from the `scores` of all trials."""
    tolerance = 1e-3 * np.ptp(scores[scores > LOWEST_SCORE])
    expected_scores = scores[_get_probe_indices(len(scores))]
    changed_mask = ~np.isclose(probe_scores, expected_scores, rtol=1e-4, atol=tolerance).all(axis=1)
    if changed_mask.sum() > 1:  # rounding may move a single trial across a tree's or a neighbour's threshold
        raise BatchDependenceError(
            "A trial's scores change with the other test trials, or from call to call. Take all statistics from the "
            "training set and predict in evaluation mode, or declare @method(adapts=True)."
        )


def check_predict_agreement(model: Any, X: Signals, scores: Scores, classes: Sequence[str]) -> None:
    """Raise `ContractError` if the columns of `scores` contradict the model's own `predict` on the trials `X`.

    A tuned threshold or calibrated probabilities may move the boundary between two classes. Only a reversal counts.
    """
    try:
        predictions = np.asarray(model.predict(X.copy())).astype(str)
    except Exception:  # `predict` is optional
        return
    if predictions.shape != (len(X),) or not (pair := _find_reversed_pair(predictions, scores, classes)):
        return
    if hasattr(model, "predict_proba") and hasattr(model, "decision_function"):
        with suppress(ContractError):  # Platt scaling can reverse an uninformative SVM, whose columns are still right
            if not _find_reversed_pair(predictions, _predict_decision_values(model, X, classes), classes):
                return
    raise ContractError(
        f"The model's `predict` gives {pair[0]!r} for trials whose highest score is in the column of {pair[1]!r}. "
        "Return one column for each class, in the order of `classes_`."
    )


def _predict_decision_values(model: Any, X: Signals, classes: Sequence[str]) -> Scores:
    values = np.asarray(model.decision_function(X), dtype=np.float32)
    if values.shape == (len(X),) and len(model.classes_) == 2:
        values = np.stack([-values, values], axis=1)
    return _arrange_columns(model, values, len(X), classes, LOWEST_SCORE)


def _arrange_columns(model: Any, values: Any, trial_count: int, classes: Sequence[str], fill_value: Any) -> Scores:
    scores = np.asarray(values, dtype=np.float32)
    expected_shape = (trial_count, len(model.classes_))
    if scores.shape != expected_shape:
        raise ContractError(f"The scores have shape {scores.shape}. Return (trials, classes): {expected_shape}.")
    if not np.isfinite(scores).all():
        raise ContractError("Some scores are NaN or infinite. Look for a division by zero or a diverged training.")
    column_by_class = {str(name): index for index, name in enumerate(model.classes_)}
    padded_scores = np.hstack([scores, np.full((trial_count, 1), fill_value, dtype=np.float32)])
    return padded_scores[:, [column_by_class.get(name, -1) for name in classes]]


def _copy_model(model: Any) -> Any:
    """Return a deep copy of `model` that includes the closures of its function attributes, which `deepcopy` shares."""
    memo: dict[int, Any] = {}
    model_copy = copy.deepcopy(model, memo)
    attributes = getattr(model_copy, "__dict__", {})
    for name, function in list(attributes.items()):
        if isinstance(function, FunctionType) and function.__closure__:
            values = [cell.cell_contents for cell in function.__closure__]
            cells = tuple(
                CellType(value if isinstance(value, TrainingSet | ModuleType) else copy.deepcopy(value, memo))
                for value in values
            )
            attributes[name] = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    return model_copy


def _get_probe_indices(trial_count: int) -> NDArray[np.intp]:
    return np.linspace(trial_count - 1, 0, min(PROBE_TRIAL_COUNT, trial_count), dtype=np.intp)


def _find_reversed_pair(predictions: Names, scores: Scores, classes: Sequence[str]) -> tuple[str, str] | None:
    """Return two classes whose score difference is lower where the first is predicted than where the second is."""
    for first_index, first_class in enumerate(classes):
        first_scores = scores[predictions == first_class].astype(np.float64)
        outscored_mask = first_scores.max(axis=1) > first_scores[:, first_index]
        second_indices, counts = np.unique(first_scores[outscored_mask].argmax(axis=1), return_counts=True)
        for second_index in second_indices[counts > 1]:
            second_scores = scores[predictions == classes[second_index]].astype(np.float64)
            if len(second_scores) > 1:
                first_margin = (first_scores[:, first_index] - first_scores[:, second_index]).mean()
                second_margin = (second_scores[:, first_index] - second_scores[:, second_index]).mean()
                if first_margin < second_margin:
                    return first_class, classes[second_index]
    return None
