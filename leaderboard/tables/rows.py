"""A row of the board: the seeds of one method, with one set of settings and one revision of its code, on one task."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.analysis.metrics import Values, compute_defined_mean
from eegboard.benchmark.analysis.statistics import Estimate, compute_paired_p_values, estimate_mean
from eegboard.benchmark.results.result import TaskInfo
from eegboard.datasets.data_config import format_flag
from eegboard.leaderboard.tables.formatting import format_setting, format_setting_value
from eegboard.leaderboard.tables.summaries import ResultSummary

COST_NAMES = (
    "cpu_seconds", "gpu_seconds", "training_seconds", "parameters", "peak_memory_mb", "predict_ms_per_trial",
    "latency_ms", "model_megabytes",
)  # fmt: skip
TWO_VALUE_OPTIONS = ("window", "band")


class LeaderboardRow:
    """The pooled seeds of one method on one task. `row_names.build_rows` creates rows and sets their qualifiers.

    Parameters
    ----------
    summaries : sequence of ResultSummary
        Results that may be pooled. Of two with the same seed, only the newer is scored.
    key : str
        The hash that `summaries` share.

    Attributes
    ----------
    all_summaries : list of ResultSummary
        All of `summaries`, from the oldest to the newest.
    summaries : list of ResultSummary
        One result for each seed, in order of seed.
    scored_summaries : list of ResultSummary
        Those of `summaries` whose status is "ok".
    parameter_qualifiers, file_qualifier, code_qualifier
        The parts of the name that distinguish this row from others of the same method name.
    """

    def __init__(self, summaries: Sequence[ResultSummary], key: str) -> None:
        self.key = key
        self.all_summaries = sorted(summaries, key=_get_summary_sort_key)
        summary_by_seed = {summary.seed: summary for summary in self.all_summaries}
        self.summaries = [summary_by_seed[seed] for seed in sorted(summary_by_seed)]
        self.scored_summaries = [summary for summary in self.summaries if summary.status == "ok"]
        self.is_scored = bool(self.scored_summaries)
        self.latest_summary = self.all_summaries[-1]
        self.method = self.latest_summary.method
        self.task = self.latest_summary.task
        self.task_key = self.latest_summary.task_key
        self.shots = self.latest_summary.shots
        self.setting_qualifiers = [f"{name}={self.method.settings.get(name)}" for name in self.method.changed]
        self.parameter_qualifiers: list[str] = []
        self.file_qualifier = ""
        self.code_qualifier = ""

    @property
    def qualifiers(self) -> list[str]:
        """The words that follow the method's name, each of the form KEY=VALUE."""
        qualifiers = [*self.parameter_qualifiers, *self.setting_qualifiers, self.file_qualifier, self.code_qualifier]
        return list(filter(None, qualifiers))

    @property
    def name(self) -> str:
        """A name that is unique within a task, and means the same code and settings on every task."""
        return sanitize_line(" ".join([self.method.name, *self.qualifiers]))

    @property
    def base_name(self) -> str:
        """The name that this row shares with its variants, which have other settings or older code."""
        words = [self.method.name, *self.parameter_qualifiers, self.file_qualifier]
        return sanitize_line(" ".join(filter(None, words)))

    @property
    def origins(self) -> list[str]:
        """The values of `--method` that gave these results: those of submissions first, then the newest first."""
        summaries = self.all_summaries[::-1]
        summaries.sort(key=lambda summary: summary.provenance is None)
        return list(dict.fromkeys(summary.method.origin for summary in summaries if summary.method.origin))

    @property
    def status(self) -> str:
        """The status of the first seed, or "ok" if any seed finished."""
        return "ok" if self.is_scored else self.summaries[0].status

    @cached_property
    def outdated_components(self) -> list[str]:
        """The components whose declared version has been raised since any of the seeds ran."""
        return sorted({name for summary in self.summaries for name in summary.outdated_components})

    @cached_property
    def verification(self) -> str | None:
        """The word "verified" or "self-reported", or None if no seed was submitted to a board."""
        provenances = [summary.provenance for summary in self.summaries]
        if not any(provenances):
            return None
        if all(provenance and provenance.verified for provenance in provenances):
            return "verified"
        return "self-reported"

    @cached_property
    def labels(self) -> list[str]:
        """The caveats that the method declares, other than those in `name`."""
        labels = [label for label in self.method.labels if label not in self.setting_qualifiers]
        if self.method.control:
            labels.insert(0, "control")
        if self.method.pretraining:
            labels.append("pretrained")
        if self.verification == "self-reported":
            labels.append(self.verification)
        return labels

    @property
    def failure_labels(self) -> list[str]:
        """A label that reports failed seeds, if there are any."""
        failure_count = len(self.summaries) - len(self.scored_summaries)
        if not failure_count:
            return []
        if not self.is_scored:
            return [self.status]
        return [f"{failure_count} of {len(self.summaries)} seeds failed"]

    @cached_property
    def by_subject(self) -> dict[str, Values]:
        """Each metric as an array of shape (n_subjects,), averaged over seeds; empty if no seed finished."""
        if not self.is_scored:
            return {}
        if len(self.scored_summaries) == 1:
            return self.scored_summaries[0].by_subject
        return {
            metric: compute_defined_mean(
                np.stack([summary.by_subject[metric] for summary in self.scored_summaries], -1)
            )
            for metric in self.scored_summaries[0].by_subject
        }

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each metric's mean over subjects, with its interval."""
        return {
            metric: estimate_mean(values, -1 if metric == "kappa" else 0, 1)
            for metric, values in self.by_subject.items()
        }

    @property
    def score(self) -> float:
        """The mean of the task's ranking metric. Only a scored row has one."""
        return self.estimates[self.task.ranking_metric].mean

    @cached_property
    def confusion_counts(self) -> Values:
        """Trial counts by true and predicted class, summed over seeds, of shape (n_classes, n_classes)."""
        matrices = [summary.confusion_counts for summary in self.summaries if summary.confusion_counts is not None]
        return np.sum(matrices, axis=0, dtype=np.float64)

    @cached_property
    def confusion_matrix(self) -> Values:
        """`confusion_counts`, with each row divided by its sum."""
        return self.confusion_counts / np.maximum(self.confusion_counts.sum(axis=1, keepdims=True), 1)

    @cached_property
    def cost(self) -> dict[str, float | None]:
        """Each of `COST_NAMES` for one seed over all folds, averaged over seeds; None if it was not measured."""
        seed_costs = [
            dict(summary.cost, training_seconds=summary.training_seconds) for summary in self.scored_summaries
        ]
        mean_costs = {}
        for name in COST_NAMES:
            values = [cost[name] for cost in seed_costs if cost[name] is not None]
            mean_costs[name] = fmean(values) if values else None
        return mean_costs

    def has_subject_values(self, metric: str) -> bool:
        """Return whether `metric` is measured for each subject. In identification, kappa is one value for all."""
        return not (metric == "kappa" and self.task.target == "subject")

    def estimate_difference(self, other: "LeaderboardRow", metric: str) -> Estimate:
        """Return the mean over subjects of this row's `metric` minus that of `other`, with its interval."""
        bound = 2 if metric == "kappa" else 1
        return estimate_mean(self.by_subject[metric] - other.by_subject[metric], -bound, bound)

    def compute_p_value(self, other: "LeaderboardRow", metric: str) -> float:
        """Return the uncorrected p-value of the paired test against `other`, or NaN if the data support no test."""
        if not self.has_subject_values(metric):
            return np.nan
        return float(compute_paired_p_values(self.by_subject[metric] - other.by_subject[metric]))

    def build_command(self, method_origin: str | None = None) -> str:
        """Return the shell command that reproduces this row, or "" if its dataset or method was a Python object.

        Parameters
        ----------
        method_origin : str, optional
            The value of `--method`, in place of the stored one.
        """
        tasks = [summary.task for summary in self.all_summaries if summary.task.origin]
        if not (tasks and self.origins):
            return ""
        task = tasks[-1]
        arguments = ["eegboard", "run", "--dataset", task.origin, "--protocol", task.protocol]
        arguments += ["--method", method_origin or self.origins[0]]
        for name, value in task.options.items():
            arguments += _format_data_option(name, value)
        arguments += _format_subjects_option(task)
        if self.shots is not None:  # the largest size decides which trials are tested
            arguments += ["--shots", ",".join(map(str, sorted({self.shots, task.max_shots or self.shots})))]
        arguments += ["--seeds", ",".join(str(summary.seed) for summary in self.summaries)]
        for name in self.method.changed:
            arguments += ["--set", format_setting(f"{self.method.name}.{name}", self.method.settings.get(name))]
        return shlex.join(arguments)


def _get_summary_sort_key(summary: ResultSummary) -> tuple[Any, ...]:
    """Sort by age. The other fields make the order of undated results independent of the order of the files."""
    is_verified = summary.provenance is not None and summary.provenance.verified
    origins = (summary.task.origin, summary.method.origin)
    return summary.timestamp, summary.status == "ok", is_verified, summary.seed, summary.cost.cpu_seconds, origins


def _format_data_option(name: str, value: Any) -> list[str]:
    flag = format_flag(name)
    if value is True:
        return [flag]
    if value is False or value in (None, "", [], ()):
        return []
    if not isinstance(value, list | tuple):
        return [flag, format_setting_value(value)]
    if name in TWO_VALUE_OPTIONS:
        return [flag, *map(str, value)]
    return [flag, ",".join(map(str, value))]


def _format_subjects_option(task: TaskInfo) -> list[str]:
    subjects = task.subjects + task.empty_subjects
    if len(subjects) >= task.dataset_subjects:
        return []
    if len(subjects) > 1 and set(subjects) == {str(index + 1) for index in range(len(subjects))}:
        return ["--subjects", f"1-{len(subjects)}"]
    return ["--subjects", ",".join(subjects)]
