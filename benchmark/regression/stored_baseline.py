"""The stored baseline: fresh results against recorded scores, within tolerances that were measured over seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from scipy import stats

from eegboard.benchmark.regression.execution import SuiteRow
from eegboard.benchmark.regression.verdict import (
    RegressionCheckResult,
    ScoreComparison,
    apply_limits,
    compute_subject_drops,
    get_gate_metrics,
    get_subject_accuracies,
)
from eegboard.benchmark.results.result import Record, Result

FALSE_ALARM_RATE = 0.02  # of a whole run under normal noise; the rest of 0.05 allows for heavier tails
MIN_SEED_COUNT = 3
# Another CPU rounds differently, which no seed reveals in a deterministic method.
MIN_TOLERANCE = 0.01
MIN_TOLERANCE_TRIALS = 2
STORED_DECIMALS = 6


class BaselineRecord(Record):
    """The recorded scores of one method on one task.

    Attributes
    ----------
    version : str
        The hash of the task's data, labels and folds.
    trials : int
        The number of test trials.
    scores : dict of str to list of list
        By metric, values of shape (n_seeds, n_folds). None marks a fold in which the metric is undefined.
    versions : dict of str to int
        The declared versions of the results. Empty after migration from format 1.
    subject_accuracies : dict of str to float
        Each subject's mean accuracy over seeds. Empty after migration from format 1.
    """

    version: str
    trials: int
    scores: dict[str, list[list[float | None]]]
    versions: dict[str, int] = Field(default_factory=dict)
    subject_accuracies: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        for metric, values in self.scores.items():
            is_matrix = len(values) > 1 and len({len(seed_values) for seed_values in values}) == 1
            if self.trials < 1 or not is_matrix or not self.get_fold_mask(metric).any():
                raise ValueError(f"scores.{metric} does not hold a value for each seed and fold")
        return self

    def get_fold_mask(self, metric: str) -> NDArray[np.bool_]:
        """Return a mask of shape (n_folds,) that selects the folds in which `metric` is defined."""
        return np.asarray(np.isfinite(np.array(self.scores[metric], dtype=float)).all(axis=0))

    def get_defined_scores(self, metric: str) -> NDArray[np.float64]:
        """Return the values of `metric`, with shape (n_seeds, n_defined_folds)."""
        return np.array(self.scores[metric], dtype=float)[:, self.get_fold_mask(metric)]

    def compute_mean(self, metric: str) -> float:
        """Return the mean of `metric` over seeds and folds."""
        return float(self.get_defined_scores(metric).mean())

    def compute_tolerance(self, metric: str, alpha: float) -> float:
        """Return the half-width of a 1 - `alpha` prediction interval for another seed's mean, plus the minimum.

        Folds are seeded independently, so each fold's variance adds degrees of freedom (Welch-Satterthwaite).
        """
        scores = self.get_defined_scores(metric)
        seed_count, fold_count = scores.shape
        variances = scores.var(axis=0, ddof=1)
        min_tolerance = max(MIN_TOLERANCE, MIN_TOLERANCE_TRIALS / self.trials)
        if variances.sum() < 1e-12:
            return min_tolerance
        degrees_of_freedom = (seed_count - 1) * variances.sum() ** 2 / (variances**2).sum()
        standard_error = math.sqrt(variances.sum() * (1 + 1 / seed_count)) / fold_count
        return min_tolerance + float(stats.t.isf(alpha / 2, degrees_of_freedom)) * standard_error


class Baseline(Record):
    """The content of `scores.json`.

    Attributes
    ----------
    environment : dict of str to str
        The versions of Python and the libraries, and the hardware, that recorded it.
    seeds : list of int
    rows : dict of str to BaselineRecord
    """

    format: Literal[2] = 2
    environment: dict[str, str]
    seeds: list[int]
    rows: dict[str, BaselineRecord]

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, content: Any) -> Any:
        """Format 2 adds only keys that have defaults, and allows undefined scores."""
        if isinstance(content, dict) and content.get("format") == 1:
            return content | {"format": 2}
        return content

    @cached_property
    def alpha(self) -> float:
        """`FALSE_ALARM_RATE`, divided among all scores that vary with the seed (Bonferroni)."""
        score_arrays = [record.get_defined_scores(metric) for record in self.rows.values() for metric in record.scores]
        varying_count = sum(bool(np.ptp(scores, axis=0).any()) for scores in score_arrays)
        return FALSE_ALARM_RATE / max(varying_count, 1)


def record_baseline(rows: Sequence[SuiteRow]) -> Baseline:
    """Return the baseline of `rows`, each of which has a complete result for each seed."""
    first_results = rows[0].results
    return Baseline(
        environment=first_results[0].environment,
        seeds=[result.seed for result in first_results],
        rows={row.name: _build_record(row) for row in rows},
    )


def compare_with_baseline(baseline: Baseline, rows: Sequence[SuiteRow]) -> list[RegressionCheckResult]:
    """Return a verdict on the first seed of each of `rows`, and on each recorded row that is not among them."""
    verdicts = [_compare_row(baseline, row) for row in rows]
    row_names = {row.name for row in rows}
    detail = "The baseline has this row, and the suite does not give it."
    return verdicts + [
        RegressionCheckResult(name, "missing", detail) for name in baseline.rows if name not in row_names
    ]


def describe_update(
    baseline: Baseline, previous_baseline: Baseline | None, rows: Sequence[SuiteRow]
) -> list[RegressionCheckResult]:
    """Return a verdict for each row that shows its score in `baseline` beside that in `previous_baseline`."""
    previous_records = previous_baseline.rows if previous_baseline else {}
    chance_level_names = find_chance_level_rows(baseline)
    verdicts = []
    for row in rows:
        record, previous_record = baseline.rows[row.name], previous_records.get(row.name)
        scores = {}
        for metric in record.scores:
            has_previous_score = previous_record is not None and metric in previous_record.scores
            previous_score = previous_record.compute_mean(metric) if previous_record and has_previous_score else None
            scores[metric] = ScoreComparison(record.compute_mean(metric), previous_score)
        notes = _describe_undefined_metrics(record, row)
        if row.name in chance_level_names:
            notes.append("It is within noise of guessing, so no drop can show. Give it more epochs or trials.")
        verdict = RegressionCheckResult(row.name, "recorded", " ".join(notes), scores)
        verdicts.append(apply_limits(verdict, row.results[0], row.run.limits))
    detail = "The previous baseline had this row, and the suite does not give it."
    return verdicts + [
        RegressionCheckResult(name, "removed", detail) for name in previous_records if name not in baseline.rows
    ]


def find_chance_level_rows(baseline: Baseline) -> list[str]:
    """Return the names of the rows that would still pass if their method guessed."""
    return [
        name
        for name, record in baseline.rows.items()
        if "auc" in record.scores
        and not name.endswith("/ chance")
        and abs(record.compute_mean("auc") - 0.5) <= record.compute_tolerance("auc", baseline.alpha)
    ]


def _build_record(row: SuiteRow) -> BaselineRecord:
    first_result = row.results[0]
    fold_metrics = [result.compute_fold_metrics() for result in row.results]
    scores = {}
    for metric in get_gate_metrics(first_result):
        values = np.array([metrics[metric] for metrics in fold_metrics]).round(STORED_DECIMALS)
        if np.isfinite(values).all(axis=0).any():
            scores[metric] = [[None if math.isnan(value) else value for value in seed] for seed in values.tolist()]
    accuracies = [get_subject_accuracies(result) for result in row.results]
    subject_accuracies = {
        subject: round(float(np.mean([seed_accuracies[subject] for seed_accuracies in accuracies])), STORED_DECIMALS)
        for subject in accuracies[0]
    }
    return BaselineRecord(
        version=first_result.task.version,
        trials=len(np.unique(first_result.test_indices)),
        scores=scores,
        versions=first_result.versions,
        subject_accuracies=subject_accuracies,
    )


def _compare_row(baseline: Baseline, row: SuiteRow) -> RegressionCheckResult:
    if row.error:
        return RegressionCheckResult(row.name, "failed", row.error)
    if row.name not in baseline.rows:
        return RegressionCheckResult(row.name, "new", "The baseline has no such row.")
    record, result = baseline.rows[row.name], row.results[0]
    fold_metrics = result.compute_fold_metrics()
    scores = {}
    lower_metrics, higher_metrics = [], []
    for metric in record.scores:
        fold_mask, values = record.get_fold_mask(metric), fold_metrics[metric]
        score = float(values[fold_mask].mean() if len(values) == len(fold_mask) else values.mean())
        mean, tolerance = record.compute_mean(metric), record.compute_tolerance(metric, baseline.alpha)
        scores[metric] = ScoreComparison(score, mean, tolerance)
        if math.isnan(score) or score < mean - tolerance:
            lower_metrics.append(metric)
        elif score > mean + tolerance:
            higher_metrics.append(metric)

    subject_drops = compute_subject_drops(result, record.subject_accuracies)
    verdict = RegressionCheckResult(row.name, "ok", "", scores, subject_drops, result.compute_cost().wall_seconds)
    if not _is_same_task(record, result):
        verdict = replace(verdict, status="task changed", detail="Its data, labels or folds are not the baseline's.")
    elif lower_metrics:
        verdict = replace(
            verdict, status="drop", detail=f"Lower {' and '.join(lower_metrics)} than seed noise explains."
        )
    elif higher_metrics:
        detail = f"Higher {' and '.join(higher_metrics)} than seed noise explains: a gain, or a leak of test trials."
        verdict = replace(verdict, status="jump", detail=detail)
    elif row.run.limits.max_subject_drop is not None and not record.subject_accuracies:
        verdict = replace(verdict, status="new", detail="max_subject_drop needs a baseline with subjects' scores.")
    notes = [verdict.detail, *_describe_undefined_metrics(record, row)]
    notes += [
        f"The {component} version is {version}, and was {record.versions[component]} in the baseline."
        for component, version in result.versions.items()
        if record.versions.get(component, version) != version
    ]
    return apply_limits(replace(verdict, detail=" ".join(notes).strip()), result, row.run.limits)


def _is_same_task(record: BaselineRecord, result: Result) -> bool:
    if record.versions:
        return result.task.version == record.version
    # Format 1 identified a task by a hash that is no longer computed.
    fold_counts = {len(scores[0]) for scores in record.scores.values()}
    return record.trials == len(np.unique(result.test_indices)) and fold_counts <= {len(result.folds)}


def _describe_undefined_metrics(record: BaselineRecord, row: SuiteRow) -> list[str]:
    notes = []
    for metric in get_gate_metrics(row.results[0]):
        if metric not in record.scores:
            notes.append(f"The baseline has no {metric}, so it is not compared.")
        elif not (fold_mask := record.get_fold_mask(metric)).all():
            notes.append(f"{metric} is defined in {fold_mask.sum()} of {len(fold_mask)} folds, and compared on those.")
    return notes
