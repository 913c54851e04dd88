"""The ranking of each task's rows, and the summary of each method across tasks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.analysis import statistics
from eegboard.benchmark.analysis.metrics import Values
from eegboard.benchmark.analysis.statistics import SCORE_TOLERANCE, SIGNIFICANCE_LEVEL, Estimate
from eegboard.benchmark.results.store import make_slug
from eegboard.leaderboard.tables.formatting import format_count, format_labelled_name
from eegboard.leaderboard.tables.row_names import build_rows
from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.leaderboard.tables.summaries import ResultSummary

LANES = ("inductive", "adaptive")
CHANCE = "chance"  # the control of this name is one random draw, so rows are tested against the true level instead
MIN_CONCLUSIVE_SUBJECT_COUNT = 4  # with fewer subjects, a paired test detects hardly any gain


class TaskRanking:
    """The rows of one task, with their ranks and tests.

    In each lane, one row of each method is ranked. Its variants and the controls get no rank, and take no part in
    any other row's rank or p-value.

    Parameters
    ----------
    rows : sequence of LeaderboardRow
        Rows that share a task and a number of calibration trials.
    show_version : bool
        Whether the labels include the task's version, to distinguish it from another task of the same name.

    Attributes
    ----------
    rows : list of LeaderboardRow
        All rows by descending score, each followed by its variants.
    variants : dict of LeaderboardRow to list of LeaderboardRow
        For the main row of each method, its rows with other settings or older code.
    ranks, rank_ranges : dict
        The rank of each ranked row, and its bootstrap range if there are enough subjects.
    leaders : dict of str to LeaderboardRow
        The first row of each lane.
    is_in_overview : bool
        False for a task that is on a declared board, but is not among its official tasks.
    chance_level : float
        The highest expected score of a method that ignores the signals.
    """

    def __init__(self, rows: Sequence[LeaderboardRow], show_version: bool = False) -> None:
        self.task = rows[0].task
        self.task_key = rows[0].task_key
        self.shots = rows[0].shots
        self.metric: str = self.task.ranking_metric
        self.metrics = list(dict.fromkeys([self.metric, "accuracy", *self.task.extra_metrics, "f1", "kappa", "auc"]))
        if self.metric == "auc":
            self.metrics.insert(1, "balanced_accuracy")
        self.title = sanitize_line(f"{self.task.dataset} / {self.task.protocol}")
        self.slug = f"{make_slug(self.title)}--{self.task_key[:8]}"
        self.labels = self.task.labels
        if show_version:
            self.labels.append(f"version {self.task.version[:6]}")
        if self.shots is not None:
            self.labels.insert(0, format_count(self.shots, "shot"))
            self.slug += f"-shots{self.shots}"
        self.labelled_title = format_labelled_name(self.title, self.labels)

        self.variants = _group_variants(rows)
        self.rows = [row for main_row, variants in self.variants.items() for row in (main_row, *variants)]
        self.scored_rows = [row for row in self.rows if row.is_scored]
        self.is_outdated = all(row.outdated_components for row in rows)
        official_flags = {summary.is_official for row in rows for summary in row.all_summaries}
        self.is_in_overview = True in official_flags or False not in official_flags
        self.chance_level = self._compute_chance_level()
        self.ranks: dict[LeaderboardRow, int] = {}
        self.rank_ranges: dict[LeaderboardRow, tuple[int, int]] = {}
        self.leaders: dict[str, LeaderboardRow] = {}
        self._corrected_p_values: dict[LeaderboardRow, dict[LeaderboardRow, float]] = {}
        self._leader_differences: dict[LeaderboardRow, Estimate] = {}
        self._warnings: dict[LeaderboardRow, list[str]] = {row: [] for row in rows}
        for lane in LANES:
            self._rank_lane(lane)
        self._test_against_controls()

    @property
    def rows_by_lane(self) -> dict[str, list[LeaderboardRow]]:
        """The rows of each lane that has any."""
        rows_by_lane = {lane: [row for row in self.rows if row.method.lane == lane] for lane in LANES}
        return {lane: rows for lane, rows in rows_by_lane.items() if rows}

    def get_ranked_rows(self, lane: str) -> list[LeaderboardRow]:
        """Return the ranked rows of `lane`, the best first."""
        return [row for row in self.ranks if row.method.lane == lane]

    def get_corrected_p_value(self, row: LeaderboardRow, other_row: LeaderboardRow | None = None) -> float | None:
        """Return the Holm-corrected p-value of `row` against `other_row`, which defaults to its lane's leader.

        It is None if the two rows are not ranked together, or if the data support no test.
        """
        other_row = other_row or self.leaders.get(row.method.lane, row)
        p_value = self._corrected_p_values.get(row, {}).get(other_row, math.nan)
        return None if math.isnan(p_value) else p_value

    def get_leader_difference(self, row: LeaderboardRow) -> Estimate | None:
        """Return the paired difference of `row` from its lane's leader; None for the leader and for unscored rows."""
        return self._leader_differences.get(row)

    def get_warnings(self, row: LeaderboardRow) -> list[str]:
        """Return a label for chance, and one for each control, that `row` is not shown to beat."""
        return self._warnings[row]

    def get_status_labels(self, row: LeaderboardRow) -> list[str]:
        """Return the labels for failed seeds and, unless the whole task is out of date, for an outdated row."""
        if row.outdated_components and not self.is_outdated:
            return [*row.failure_labels, "out of date"]
        return row.failure_labels

    def get_notes(self, row: LeaderboardRow) -> list[str]:
        """Return all labels that are shown beside the scores of `row`."""
        return row.labels + self.get_warnings(row) + self.get_status_labels(row)

    def _stack_scores(self, rows: Iterable[LeaderboardRow]) -> Values:
        return np.stack([row.by_subject[self.metric] for row in rows])

    def _compute_chance_level(self) -> float:
        if self.metric == "auc":
            return 0.5
        if self.metric == "accuracy" and self.task.target != "subject" and self.scored_rows:
            class_sizes = self.scored_rows[0].confusion_counts.sum(axis=1)
            return float(class_sizes.max() / class_sizes.sum())
        return 1 / len(self.task.classes)

    def _rank_lane(self, lane: str) -> None:
        lane_rows = [row for row in self.scored_rows if row.method.lane == lane and not math.isnan(row.score)]
        ranked_rows = [row for row in lane_rows if row in self.variants and not row.method.control]
        if not ranked_rows:
            return
        leader = self.leaders[lane] = ranked_rows[0]
        ranks = statistics.compute_ranks(np.array([row.score for row in ranked_rows]))
        self.ranks.update(zip(ranked_rows, ranks.tolist(), strict=True))
        scores = self._stack_scores(ranked_rows)
        rank_ranges = statistics.compute_rank_ranges(scores)
        if rank_ranges is not None and len(ranked_rows) > 1:
            for row, (best_rank, worst_rank) in zip(ranked_rows, rank_ranges.tolist(), strict=True):
                self.rank_ranges[row] = (best_rank, worst_rank)
        for row, p_values in zip(ranked_rows, statistics.compute_pairwise_p_values(scores).tolist(), strict=True):
            self._corrected_p_values[row] = dict(zip(ranked_rows, p_values, strict=True))
        for row in lane_rows:
            if row is not leader:
                self._leader_differences[row] = row.estimate_difference(leader, self.metric)

    def _test_against_controls(self) -> None:
        tested_rows = [row for row in self.scored_rows if not row.method.control]
        if not tested_rows:
            return
        baselines: dict[str, tuple[float, Values | float]] = {CHANCE: (self.chance_level, self.chance_level)}
        for row in self.variants:
            if row.is_scored and row.method.control and row.method.name != CHANCE:
                baselines[row.name] = (row.score, row.by_subject[self.metric])
        scores = self._stack_scores(tested_rows)
        for name, (baseline_score, baseline_subject_scores) in baselines.items():
            p_values = statistics.compute_paired_p_values(scores - baseline_subject_scores)
            for row, p_value in zip(tested_rows, p_values.tolist(), strict=True):
                is_higher = row.score > baseline_score + SCORE_TOLERANCE
                if is_higher and p_value < SIGNIFICANCE_LEVEL:
                    continue
                if is_higher and len(self.task.subjects) < MIN_CONCLUSIVE_SUBJECT_COUNT:
                    self._warnings[row].append(f"too few subjects to show that it beats {name}")
                else:
                    self._warnings[row].append(f"does not beat {name}")


@dataclass(frozen=True)
class MethodSummary:
    """One method's main rows across tasks.

    Attributes
    ----------
    rows : dict of TaskRanking to LeaderboardRow
        Its main row on each task that it ran.
    win_rate : float or None
        The share of head-to-head comparisons that it won on the counted tasks. A tie is half a win, and a task that
        it did not finish gives no win. None for a control, and if the lane has no two methods to compare.
    ranked_task_count : int
        The number of counted tasks on which it has a rank.
    """

    rows: dict[TaskRanking, LeaderboardRow]
    win_rate: float | None
    ranked_task_count: int

    @property
    def first_row(self) -> LeaderboardRow:
        """Its row on the first task that it ran."""
        return next(iter(self.rows.values()))


def rank_tasks(summaries: Iterable[ResultSummary]) -> list[TaskRanking]:
    """Return the ranking of each task in `summaries`, with the tasks on real recordings first."""
    rows_by_task = defaultdict(list)
    title_by_task_key = {}
    for row in build_rows(summaries):
        rows_by_task[row.task_key, row.shots].append(row)
        title_by_task_key[row.task_key] = (row.task.dataset, row.task.protocol, *row.task.labels)
    title_counts = Counter(title_by_task_key.values())
    rankings = [
        TaskRanking(rows, show_version=title_counts[title_by_task_key[task_key]] > 1)
        for (task_key, _), rows in rows_by_task.items()
    ]
    return sorted(rankings, key=_get_task_sort_key)


def select_overview_tasks(rankings: Sequence[TaskRanking]) -> list[TaskRanking]:
    """Return the official tasks, with each calibration task once, at its smallest positive number of shots."""
    ranking_by_task_key: dict[str, TaskRanking] = {}
    for ranking in rankings:
        previous_ranking = ranking_by_task_key.get(ranking.task_key)
        if ranking.is_in_overview and (previous_ranking is None or not previous_ranking.shots):
            ranking_by_task_key[ranking.task_key] = ranking
    return list(ranking_by_task_key.values())


def summarize_methods(rankings: Sequence[TaskRanking], lane: str) -> list[MethodSummary]:
    """Summarize the methods of one lane across tasks.

    Parameters
    ----------
    rankings : sequence of TaskRanking
        The tasks that count. The caller keeps real and simulated tasks apart.
    lane : {"inductive", "adaptive"}

    Returns
    -------
    list of MethodSummary
        The methods by descending win rate, then the controls.
    """
    rows_by_method: dict[str, dict[TaskRanking, LeaderboardRow]] = defaultdict(dict)
    win_counts: dict[str, float] = defaultdict(float)
    comparison_count = 0
    for ranking in rankings:
        for row in ranking.variants:
            if row.method.lane == lane:
                rows_by_method[row.base_name][ranking] = row
        ranked_rows = ranking.get_ranked_rows(lane)
        comparison_count += max(len(ranked_rows) - 1, 0)
        rank_counts = Counter(ranking.ranks[row] for row in ranked_rows)
        for row in ranked_rows:
            rank = ranking.ranks[row]
            win_counts[row.base_name] += len(ranked_rows) - rank - (rank_counts[rank] - 1) / 2

    method_summaries = []
    for name, rows in sorted(rows_by_method.items()):
        ranked_task_count = sum(row in ranking.ranks for ranking, row in rows.items())
        win_rate = win_counts[name] / comparison_count if comparison_count and ranked_task_count else None
        method_summaries.append(MethodSummary(rows, win_rate, ranked_task_count))
    return sorted(method_summaries, key=_get_method_sort_key)


def _group_variants(rows: Sequence[LeaderboardRow]) -> dict[LeaderboardRow, list[LeaderboardRow]]:
    """Choose the main row of each method, by a rule that reads no score, and attach the others to it."""
    rows_by_method = defaultdict(list)
    for row in sorted(rows, key=_get_row_sort_key):
        rows_by_method[row.method.lane, row.base_name].append(row)
    variants = {}
    for method_rows in rows_by_method.values():
        main_row = min(method_rows, key=_get_main_row_priority)
        variants[main_row] = [row for row in method_rows if row is not main_row]
    return {row: variants[row] for row in sorted(variants, key=_get_row_sort_key)}


def _get_main_row_priority(row: LeaderboardRow) -> tuple[Any, ...]:
    """Prefer default settings, then the newest code, then the settings that were run first."""
    if row.code_qualifier:
        return bool(row.method.changed), True, -row.latest_summary.timestamp.timestamp(), row.name
    return bool(row.method.changed), False, row.all_summaries[0].timestamp.timestamp(), row.name


def _get_row_sort_key(row: LeaderboardRow) -> tuple[float, str]:
    if not row.is_scored or math.isnan(row.score):
        return math.inf, row.name
    return -round(row.score, 12), row.name


def _get_task_sort_key(ranking: TaskRanking) -> tuple[Any, ...]:
    return ranking.task.simulated, ranking.title, -len(ranking.task.subjects), ranking.task_key, ranking.shots or 0


def _get_method_sort_key(summary: MethodSummary) -> tuple[bool, bool, float, int]:
    """Of two methods with the same win rate, the one that won as often in fewer tasks comes first."""
    task_count = summary.ranked_task_count
    return summary.first_row.method.control, task_count == 0, -(summary.win_rate or 0), task_count
