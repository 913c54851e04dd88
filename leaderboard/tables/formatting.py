"""Formatting of numbers and names, shared by the site, the exports and the terminal."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.analysis.statistics import Estimate

MISSING_VALUE = "–"
METRIC_HEADINGS = {
    "accuracy": "Accuracy %",
    "balanced_accuracy": "Balanced accuracy %",
    "top5": "Top-5 %",
    "eer": "EER %",
    "f1": "F1 %",
    "kappa": "Kappa",
    "auc": "AUC",
}
DIFFERENCE_HEADING = "Difference from leader"
RANK_RANGE_HEADING = "Rank range"


def get_metric_scale(metric: str) -> int:
    """Return 100 for a metric that is shown in percent, and otherwise 1."""
    return 100 if METRIC_HEADINGS[metric].endswith("%") else 1


def format_score(value: float, metric: str = "accuracy", signed: bool = False) -> str:
    """Format a value of `metric`, such as "76.7" for an accuracy of 0.767. If `signed`, a plus sign is shown."""
    if math.isnan(value):
        return MISSING_VALUE
    sign = "+" if signed else ""
    if get_metric_scale(metric) == 100:
        return f"{100 * value:{sign}z.1f}"
    return f"{value:{sign}z.3f}"


def format_interval(estimate: Estimate, metric: str = "accuracy", signed: bool = False) -> str:
    """Format the interval of `estimate`, such as "[71.2, 82.1]", or return "" if it has none."""
    if math.isnan(estimate.low):
        return ""
    return f"[{format_score(estimate.low, metric, signed)}, {format_score(estimate.high, metric, signed)}]"


def format_estimate(estimate: Estimate | None, metric: str = "accuracy", signed: bool = False) -> str:
    """Format a mean and its interval, such as "76.7 [71.2, 82.1]"."""
    if estimate is None:
        return MISSING_VALUE
    return f"{format_score(estimate.mean, metric, signed)} {format_interval(estimate, metric, signed)}".strip()


def format_rank_range(rank_range: tuple[int, int] | None) -> str:
    """Format the best and the worst rank, such as "2–5", or "1" if they are equal."""
    if rank_range is None:
        return MISSING_VALUE
    return "–".join(map(str, dict.fromkeys(rank_range)))


def format_duration(seconds: float | None) -> str:
    """Format a duration in milliseconds, seconds, minutes or hours."""
    if seconds is None:
        return MISSING_VALUE
    for unit, unit_seconds in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= unit_seconds:
            return f"{seconds / unit_seconds:.1f}".removesuffix(".0") + f" {unit}"
    return f"{1000 * seconds:.0f} ms"


def format_integer(value: float | None) -> str:
    """Format `value` rounded to an integer, with thousands separators."""
    return MISSING_VALUE if value is None else f"{value:,.0f}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 subject" or "4 classes"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}es" if noun.endswith("s") else f"{count:,} {noun}s"


def format_p_value(p_value: float | None) -> str:
    """Format a p-value with three decimals. None and NaN stand for no test."""
    if p_value is None or math.isnan(p_value):
        return MISSING_VALUE
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_p_statement(p_value: float) -> str:
    """Format a p-value for a sentence, as "p = 0.012" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def format_time(time: datetime | None) -> str:
    """Format the time at which a result was created, in UTC."""
    return "undated" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def format_labelled_name(name: str, labels: Sequence[str]) -> str:
    """Format `name` on one line, followed by `labels` in parentheses."""
    return sanitize_line(f"{name} ({', '.join(labels)})" if labels else name)


def format_setting_value(value: Any) -> str:
    """Format a setting's value as `--set` accepts it."""
    return value if isinstance(value, str) else json.dumps(value)


def format_setting(name: str, value: Any) -> str:
    """Format a setting as NAME=VALUE, as `--set` accepts it."""
    return f"{name}={format_setting_value(value)}"
