"""Tasks, methods and findings in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eegboard.benchmark.analysis.statistics import SCORE_TOLERANCE, SIGNIFICANCE_LEVEL
from eegboard.benchmark.protocols import PROTOCOLS
from eegboard.datasets.registry import DATASETS
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.rankings import TaskRanking, select_overview_tasks
from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.methods.registry import get_builtin_methods

# The protocols that answer each question on the first page, the preferred one first.
QUESTION_PROTOCOLS = {
    "A new person": ("subject-kfold", "loso"),
    "A new day or session": ("cross-session",),
    "A short calibration": ("calibration",),
}
PROTOCOL_TITLES = {name: title for title, names in QUESTION_PROTOCOLS.items() for name in names} | {
    "within-session": "The same session",
    "pooled": "Known people",
    "identify": "Identification in a later session",
    "identify-same-day": "Identification on the same day",
}
METRIC_NAMES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
METRIC_EXPLANATIONS = {
    "accuracy": "Accuracy is the share of a person's test trials that are classified correctly.",
    "balanced_accuracy": "Balanced accuracy is the share of correct trials in each class, averaged over the classes.",
    "auc": "AUC is the probability that a trial of a class scores higher for it than a trial of another class.",
}
FAMILY_TITLES = {
    "classical": "Classical",
    "network": "Neural network",
    "pretrained": "Pretrained",
    "control": "Control",
    "other": "Other",
}


@dataclass(frozen=True)
class Question:
    """A reader's question, and the task that answers it best; None if the board has no such task."""

    title: str
    ranking: TaskRanking | None


def get_dataset_title(ranking: TaskRanking) -> str:
    """Return the registry's description of the task's dataset, or the name of a user's dataset."""
    dataset = DATASETS.get(ranking.task.origin)
    return dataset.description if dataset and dataset.description else ranking.task.dataset


def get_protocol_title(ranking: TaskRanking) -> str:
    """Return a few words for the task's protocol, or its name."""
    if ranking.task.protocol.startswith("zero-shot"):
        title = f"{len(ranking.task.classes)} unseen classes"
        return f"{title}, averaged trials" if ranking.task.protocol.endswith("averaged") else title
    return PROTOCOL_TITLES.get(ranking.task.protocol, ranking.task.protocol)


def get_protocol_description(ranking: TaskRanking) -> str:
    """Return the registry's description of the task's protocol, without a final full stop."""
    protocol = PROTOCOLS.get(ranking.task.protocol)
    return (
        protocol.description.rstrip(".")
        if protocol
        else f"The trials are split by the protocol {ranking.task.protocol!r}"
    )


def get_families(row: LeaderboardRow) -> list[str]:
    """Return the keys of `FAMILY_TITLES` that apply to `row`. A user's method is "other" unless it used the trainer."""
    if row.method.control:
        return ["control"]
    if "trainer" in row.latest_summary.versions:
        family = "network"
    elif any(origin in get_builtin_methods() for origin in row.origins):
        family = "classical"
    else:
        family = "other"
    return [family, "pretrained"] if row.method.pretraining else [family]


def select_questions(rankings: Sequence[TaskRanking]) -> list[Question]:
    """Choose a task for each question: real before simulated, then the one with most methods and subjects."""
    questions = []
    for title, protocols in QUESTION_PROTOCOLS.items():
        priorities = {
            ranking: (
                ranking.task.simulated,
                len(ranking.ranks) < 2,
                protocols.index(ranking.task.protocol),
                -len(ranking.ranks) * len(ranking.task.subjects),
            )
            for ranking in select_overview_tasks(rankings)
            if ranking.task.protocol in protocols and ranking.ranks
        }
        questions.append(Question(title, min(priorities, key=priorities.__getitem__, default=None)))
    return questions


def describe_score(score: float, metric: str) -> str:
    """Return a score with its unit, such as "83.6 % accuracy" or "an AUC of 0.912"."""
    value = formatting.format_score(score, metric)
    return f"an AUC of {value}" if metric == "auc" else f"{value} % {METRIC_NAMES[metric]}"


def describe_lead(ranking: TaskRanking, lane: str) -> str:
    """Return the rest of a sentence that begins with the name of the lane's leader: its lead, and how sure that is."""
    leader, *other_rows = ranking.get_ranked_rows(lane)
    score = describe_score(leader.score, ranking.metric)
    if not other_rows:
        sentence = f"is the only ranked method, with {score}."
    elif ranking.ranks[other_rows[0]] == 1:
        sentence = f"ties with {other_rows[0].name}, with {score}."
    else:
        runner_up = other_rows[0]
        difference = leader.estimate_difference(runner_up, ranking.metric)
        margin = formatting.format_score(difference.mean, ranking.metric)
        if ranking.metric != "auc":
            margin += " points"
        p_value = ranking.get_corrected_p_value(runner_up)
        if p_value is None:
            conclusion = "One person is too few to test that lead."
        elif p_value < SIGNIFICANCE_LEVEL:
            conclusion = "That lead is more than noise."
        elif difference.low > 0:
            conclusion = f"That lead could be noise, given that {len(other_rows) + 1} methods are compared."
        else:
            conclusion = "That lead is within noise."
        sentence = f"leads with {score}, {margin} ahead of {runner_up.name}. {conclusion}"
    if warnings := ranking.get_warnings(leader):
        sentence += f" Caution: {'; '.join(warnings)}."
    return sentence


def find_extreme_tasks(rows: Mapping[TaskRanking, Sequence[LeaderboardRow]]) -> dict[str, TaskRanking]:
    """Return the real tasks with a method's best and worst relative rank, as "Strongest" and "Weakest"."""
    relative_ranks = {}
    for ranking, (row, *_) in rows.items():
        method_count = len(ranking.get_ranked_rows(row.method.lane))
        if row in ranking.ranks and method_count > 1 and not ranking.task.simulated:
            relative_ranks[ranking] = (ranking.ranks[row] - 1) / (method_count - 1)
    if len(set(relative_ranks.values())) < 2:
        return {}
    sorted_rankings = sorted(relative_ranks, key=relative_ranks.__getitem__)
    return {"Strongest": sorted_rankings[0], "Weakest": sorted_rankings[-1]}


def find_subjects_below_chance(ranking: TaskRanking, row: LeaderboardRow) -> list[str]:
    """Return the subjects on whom `row` scores below the chance level."""
    is_below_chance = row.by_subject[ranking.metric] < ranking.chance_level - SCORE_TOLERANCE
    return [ranking.task.subjects[index] for index in np.flatnonzero(is_below_chance)]


def describe_class_recalls(row: LeaderboardRow) -> str:
    """Return a sentence that names the classes with the highest and the lowest recall."""
    recalls = row.confusion_matrix.diagonal()
    best_class, worst_class = (
        f"{row.task.classes[index]} ({formatting.format_score(recalls[index])} % correct)"
        for index in (recalls.argmax(), recalls.argmin())
    )
    if recalls.max() == recalls.min():
        return f"{formatting.format_score(recalls[0])} % correct in every class."
    return f"Best on {best_class}, worst on {worst_class}."
