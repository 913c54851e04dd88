"""The data of the site's charts. templates/charts.js draws them with Plotly in the browser."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from eegboard.benchmark.analysis.statistics import SCORE_TOLERANCE, Estimate
from eegboard.leaderboard.site.descriptions import get_families
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.formatting import METRIC_HEADINGS, MISSING_VALUE, get_metric_scale
from eegboard.leaderboard.tables.rankings import TaskRanking
from eegboard.leaderboard.tables.rows import LeaderboardRow

MIN_PLOTTED_SECONDS = 0.001  # the cost axis is logarithmic
MAX_LISTED_CONFUSION_COUNT = 10
SHADE_COUNT = 6  # of the classes s0 to s5 in style.css
Chart = dict[str, Any]


def build_score_chart(ranking: TaskRanking) -> Chart:
    """Return the chart of each main row's score and interval, with a line at chance."""
    rows = [row for row in ranking.variants if row.is_scored]
    points = [_build_point(ranking, row, row.estimates[ranking.metric]) for row in rows]
    return _build_chart("intervals", ranking, points)


def build_difference_chart(ranking: TaskRanking, lane: str) -> Chart:
    """Return the chart of each row's paired difference from the leader of `lane`."""
    points = []
    for row in ranking.rows_by_lane[lane]:
        if difference := ranking.get_leader_difference(row):
            points.append(_build_point(ranking, row, difference, signed=True))
    title = "Difference in AUC" if ranking.metric == "auc" else "Difference in points"
    return _build_chart("intervals", ranking, points) | {"title": title, "reference": 0, "referenceName": "leader"}


def build_cost_chart(ranking: TaskRanking) -> Chart:
    """Return the chart of score against CPU time, or against GPU time where that is longer."""
    points = []
    for lane_rows in ranking.rows_by_lane.values():
        rows = [row for row in lane_rows if row.is_scored]
        seconds = [max(row.cost["cpu_seconds"] or 0, row.cost["gpu_seconds"] or 0) for row in rows]
        front_indices = find_pareto_front(seconds, [row.score for row in rows])
        for index, row in enumerate(rows):
            point = _build_point(ranking, row, row.estimates[ranking.metric])
            point["text"] += f" in {formatting.format_duration(seconds[index])}"
            point["seconds"] = round(max(seconds[index], MIN_PLOTTED_SECONDS), 4)
            point["isEfficient"] = index in front_indices
            points.append(point)
    return _build_chart("cost", ranking, points)


def build_calibration_chart(rankings: Sequence[TaskRanking]) -> Chart:
    """Return the chart of score against shots, from the rankings of one calibration task."""
    points = [
        _build_point(ranking, row, row.estimates[ranking.metric]) | {"shots": ranking.shots}
        for ranking in rankings
        for row in ranking.scored_rows
    ]
    return _build_chart("calibration", rankings[0], points)


def find_pareto_front(costs: Sequence[float], scores: Sequence[float]) -> list[int]:
    """Return the indices, the cheapest first, of the points whose score no cheaper point reaches."""
    front_indices: list[int] = []
    for index in sorted(range(len(costs)), key=lambda index: (costs[index], -scores[index])):
        if not front_indices or scores[index] > scores[front_indices[-1]]:
            front_indices.append(index)
    return front_indices


def render_subject_cells(ranking: TaskRanking, row: LeaderboardRow) -> Markup:
    """Return a shaded table cell for each subject's score. A template's loop would be several times slower."""
    scores = row.by_subject[ranking.metric]
    relative_scores = (scores - ranking.chance_level) / max(1 - ranking.chance_level, SCORE_TOLERANCE)
    relative_scores = relative_scores.clip(max=1)  # a weighted balanced accuracy can exceed 1
    scale = get_metric_scale(ranking.metric)
    number_format = ".0f" if scale == 100 else ".2f"
    cells = []
    for score, relative_score in zip((scale * scores).tolist(), relative_scores.tolist(), strict=True):
        if math.isnan(score):
            cells.append(f"<td>{MISSING_VALUE}</td>")
        elif relative_score < -SCORE_TOLERANCE:
            cells.append(f'<td class="below">{score:{number_format}}</td>')
        else:
            cells.append(f'<td class="s{round(relative_score * (SHADE_COUNT - 1))}">{score:{number_format}}</td>')
    return Markup("".join(cells))


def render_confusion_rows(row: LeaderboardRow) -> list[Markup]:
    """Return the shaded table cells of each true class, in percent."""
    return [
        Markup("".join(f'<td class="s{round(share * (SHADE_COUNT - 1))}">{100 * share:.0f}</td>' for share in shares))
        for shares in row.confusion_matrix.tolist()
    ]


def find_top_confusions(row: LeaderboardRow) -> list[tuple[str, str, float]]:
    """Return the most frequent errors, each as the true class, the predicted class and its share of the true class."""
    error_shares = row.confusion_matrix.copy()
    np.fill_diagonal(error_shares, 0)
    confusions = []
    for flat_index in np.argsort(-error_shares, axis=None, kind="stable")[:MAX_LISTED_CONFUSION_COUNT].tolist():
        true_index, predicted_index = divmod(flat_index, len(error_shares))
        if share := error_shares[true_index, predicted_index]:
            confusions.append((row.task.classes[true_index], row.task.classes[predicted_index], share))
    return confusions


def _build_chart(chart_type: str, ranking: TaskRanking, points: list[dict[str, Any]]) -> Chart:
    return {
        "type": chart_type,
        "title": METRIC_HEADINGS[ranking.metric],
        "reference": get_metric_scale(ranking.metric) * ranking.chance_level,
        "referenceName": "chance",
        "points": [point for point in points if point["mean"] is not None],
    }


def _build_point(ranking: TaskRanking, row: LeaderboardRow, estimate: Estimate, signed: bool = False) -> dict[str, Any]:
    scale = get_metric_scale(ranking.metric)
    mean, low, high = (None if math.isnan(value) else round(scale * value, 4) for value in estimate)
    return {
        "name": row.name,
        "method": row.base_name,
        "families": " ".join(get_families(row)),
        "role": "main" if row in ranking.variants else "variant",
        "series": "control" if row.method.control else row.method.lane,
        "mean": mean,
        "low": low,
        "high": high,
        "text": formatting.format_estimate(estimate, ranking.metric, signed),
    }
