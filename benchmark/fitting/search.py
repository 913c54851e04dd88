"""The search for a method's settings inside one fold, on its training trials alone."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard._utils.random_state import fork_global_generators
from eegboard.benchmark.analysis.metrics import compute_defined_mean, compute_subject_metrics
from eegboard.benchmark.execution.scoring import ContractError, check_class_names, predict_class_scores
from eegboard.benchmark.protocols.partitions import select_validation_subjects
from eegboard.datasets.trials import get_unique_values
from eegboard.methods.contract import Method, Settings, TrainingSet
from eegboard.methods.training.stage_cache import Arrays

DEFAULT_ITERATION_COUNT = 20
INNER_FOLD_COUNT = 3
NUMBER_PATTERN = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
RANGE_PATTERN = re.compile(
    rf"\s*({NUMBER_PATTERN})\s*\.\.\s*({NUMBER_PATTERN})\s*(:\s*log)?\s*(?::n([1-9]\d*))?\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class SearchRange:
    """The value of a setting that is searched for. It is an integer if `low` and `high` both are."""

    low: float
    high: float
    is_logarithmic: bool = False
    iteration_count: int = DEFAULT_ITERATION_COUNT

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf or (self.is_logarithmic and self.low <= 0):
            raise InputError(f"A range needs LOW < HIGH and, with :log, LOW > 0, got {self!r}.")
        if self.iteration_count < 1:
            raise InputError(f"n_iter must be >= 1, got {self.iteration_count}.")

    def __repr__(self) -> str:
        scale = ":log" if self.is_logarithmic else ""
        return f"{self.low}..{self.high}{scale}:n{self.iteration_count}"

    @classmethod
    def parse_text(cls, text: str) -> Self | None:
        """Return the range that `text` gives as LOW..HIGH, with an optional :log and :nCOUNT; None for other text."""
        if not (match := RANGE_PATTERN.fullmatch(text)):
            return None
        low, high = (int(bound) if bound.lstrip("+-").isdecimal() else float(bound) for bound in match.group(1, 2))
        return cls(low, high, bool(match[3]), int(match[4] or DEFAULT_ITERATION_COUNT))


def search_settings(method: Method, train: TrainingSet, settings: Settings, method_key: str) -> dict[str, Any]:
    """Return the best value of each setting that is a `SearchRange`, by the task's metric on inner splits of `train`.

    Each candidate's score is kept in the stage cache under `method_key`, so a search resumes after an interruption.
    """
    ranges = {name: value for name, value in settings.items() if isinstance(value, SearchRange)}
    if not ranges:
        return {}
    import optuna

    def evaluate_trial(trial: optuna.Trial) -> float:
        candidate = {name: _suggest_value(trial, name, search_range) for name, search_range in ranges.items()}
        score_candidate = partial(_score_candidate, method, train, {**settings, **candidate})
        return float(train.stages.get_or_compute_arrays({"method": method_key, **candidate}, score_candidate)["score"])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    iteration_count = max(search_range.iteration_count for search_range in ranges.values())
    sampler = optuna.samplers.TPESampler(seed=train.seed, n_startup_trials=min(10, max(2, iteration_count // 2)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(evaluate_trial, n_trials=iteration_count)
    if not study.best_value > -math.inf:
        raise ContractError(f"No value of {', '.join(ranges)} gave a defined {train.metric} on the inner splits.")
    return dict(study.best_params)


def iterate_inner_splits(train: TrainingSet) -> Iterator[NDArray[np.bool_]]:
    """Yield masks of held-out training trials: three groups of subjects if the fold validates on whole subjects.

    Otherwise the only split is the fold's validation trials, which the protocol has kept independent of the others.
    """
    subjects = get_unique_values(train.subject)
    if len(subjects) > 1 and not np.isin(train.subject[train.validation], train.subject[~train.validation]).any():
        for index in range(min(INNER_FOLD_COUNT, len(subjects))):
            yield np.isin(train.subject, subjects[index::INNER_FOLD_COUNT])
    elif train.validation.any():
        yield train.validation
    else:
        raise InputError("The fold has no validation trials, so its settings cannot be searched.")


def _suggest_value(trial: Any, name: str, search_range: SearchRange) -> float:
    is_integer = isinstance(search_range.low, int) and isinstance(search_range.high, int)
    suggest = trial.suggest_int if is_integer else trial.suggest_float
    return suggest(name, search_range.low, search_range.high, log=search_range.is_logarithmic)


def _score_candidate(method: Method, train: TrainingSet, settings: Settings) -> Arrays:
    try:
        scores = [_score_inner_split(method, train, settings, mask) for mask in iterate_inner_splits(train)]
    except FloatingPointError:  # the training diverged with these settings
        scores = [math.nan]
    return {"score": np.nan_to_num(compute_defined_mean(np.array(scores)), nan=-math.inf)}


def _score_inner_split(method: Method, train: TrainingSet, settings: Settings, held_out: NDArray[np.bool_]) -> float:
    inner_train = _select_trials(train, ~held_out, candidates=np.unique(train.y[held_out]))
    classes = inner_train.candidates.tolist()
    if len(classes) < 2:  # such as a subject who has a single class
        classes = train.candidates.tolist()
        inner_train = replace(inner_train, candidates=train.candidates)
    with fork_global_generators(seed=train.seed):
        model = method(inner_train, **settings)
    check_class_names(model, inner_train.y, classes)
    X, subject_indices = train.X[held_out], np.unique(train.subject[held_out], return_inverse=True)[1]
    if np.array_equal(train.y, train.subject):  # in identification, a subject's trials have one class
        subject_indices[:] = 0
    scores = np.empty((len(X), len(classes)), dtype=np.float32)
    for index in np.unique(subject_indices):
        scores[subject_indices == index] = predict_class_scores(model, X[subject_indices == index], classes)
    class_indices = np.searchsorted(classes, train.y[held_out])
    return float(compute_defined_mean(compute_subject_metrics(class_indices, scores, subject_indices)[train.metric]))


def _select_trials(train: TrainingSet, mask: NDArray[np.bool_], candidates: NDArray[np.str_]) -> TrainingSet:
    """Return the trials of `mask`, with validation trials of their own: whole subjects, or else every fifth trial."""
    subject = train.subject[mask]
    subjects = get_unique_values(subject)
    if len(subjects) > 1 and not np.isin(train.subject[~mask], subjects).any():
        validation = np.isin(subject, select_validation_subjects(subjects))
    else:
        validation = np.arange(len(subject)) % 5 == 4
    columns: dict[str, Any] = {name: getattr(train, name)[mask] for name in ("X", "y", "stimulus")}
    return replace(train, subject=subject, validation=validation, candidates=candidates, **columns)
