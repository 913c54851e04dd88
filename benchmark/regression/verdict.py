"""The verdict on one row of the gate, and the limits that apply under both comparisons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from eegboard.benchmark.regression.suite import Limits
from eegboard.benchmark.results.result import Result

Status = Literal[
    "ok", "identical", "version raised", "added", "removed", "recorded",
    "changed", "drop", "jump", "over limit", "failed", "base failed", "missing", "new", "task changed",
]  # fmt: skip
PASSING_STATUSES = ("ok", "identical", "version raised", "added", "removed", "recorded")
REPORTED_SUBJECT_COUNT = 3
ROUNDING_TOLERANCE = 1e-6  # a baseline stores six decimals


@dataclass(frozen=True)
class ScoreComparison:
    """One metric of a row, with its value in the base revision or the stored baseline.

    Attributes
    ----------
    current : float
    reference : float or None
    tolerance : float or None
        The largest difference that passes. None unless the reference is a stored baseline.
    """

    current: float
    reference: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class RegressionCheckResult:
    """The gate's verdict on one method and task.

    Attributes
    ----------
    name : str
        The dataset, protocol, method and changed settings.
    status : str
        The verdict. `passed` tells whether it lets the gate pass.
    detail : str
        The reason for the verdict.
    scores : dict of str to ScoreComparison
        By metric name.
    subject_drops : dict of str to float
        The decrease in accuracy of each subject whose accuracy fell, as a fraction, with the largest first.
    seconds : float
        The time that the row's folds took.
    """

    name: str
    status: Status
    detail: str = ""
    scores: dict[str, ScoreComparison] = field(default_factory=dict)
    subject_drops: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        """Whether this row lets the gate pass."""
        return self.status in PASSING_STATUSES


def get_gate_metrics(result: Result) -> list[str]:
    """Return the metrics that the gate reports. Accuracy alone would miss a collapse where a class is rare."""
    return list(dict.fromkeys(["accuracy", result.task.ranking_metric, "auc"]))


def get_subject_accuracies(result: Result) -> dict[str, float]:
    """Return the accuracy of each subject that has test trials."""
    accuracies = zip(result.task.subjects, result.by_subject["accuracy"].tolist(), strict=True)
    return {subject: accuracy for subject, accuracy in accuracies if not math.isnan(accuracy)}


def compute_subject_drops(result: Result, reference_accuracies: Mapping[str, float]) -> dict[str, float]:
    """Return the decrease in accuracy of each subject whose accuracy fell, with the largest first."""
    drops = {
        subject: reference_accuracies[subject] - accuracy
        for subject, accuracy in get_subject_accuracies(result).items()
        if reference_accuracies.get(subject, 0) - accuracy > ROUNDING_TOLERANCE
    }
    return dict(sorted(drops.items(), key=lambda item: -item[1]))


def format_subject_drops(subject_drops: Mapping[str, float]) -> str:
    """Return the largest of `subject_drops` as text, such as "7 (-0.111), 2 (-0.022)"."""
    largest_drops = list(subject_drops.items())[:REPORTED_SUBJECT_COUNT]
    return ", ".join(f"{subject} ({-drop:+.3f})" for subject, drop in largest_drops)


def apply_limits(verdict: RegressionCheckResult, result: Result, limits: Limits) -> RegressionCheckResult:
    """Return `verdict`, with the status "over limit" if it had passed and `result` violates one of `limits`."""
    violations = []
    accuracy = result.summary()["accuracy"] or 0.0
    if limits.min_accuracy is not None and accuracy < limits.min_accuracy - ROUNDING_TOLERANCE:
        violations.append(f"Accuracy is {accuracy:.3f}, below min_accuracy={limits.min_accuracy:g}.")
    if limits.max_subject_drop is not None:
        violations += [
            f"The accuracy of subject {subject} fell by {drop:.3f}, above max_subject_drop={limits.max_subject_drop:g}."
            for subject, drop in verdict.subject_drops.items()
            if drop > limits.max_subject_drop + ROUNDING_TOLERANCE
        ]
    cost = result.compute_cost().model_dump()
    for name, limit in (("latency_ms", limits.max_latency_ms), ("model_megabytes", limits.max_model_megabytes)):
        if limit is not None and cost.get(name) is None:
            violations.append(f"{name} could not be measured, so max_{name}={limit:g} cannot be checked.")
        elif limit is not None and cost[name] > limit:
            violations.append(f"{name} is {cost[name]:.4g}, above max_{name}={limit:g}.")
    if not violations:
        return verdict
    detail = " ".join([*violations, verdict.detail]).strip()
    return replace(verdict, status="over limit" if verdict.passed else verdict.status, detail=detail)
