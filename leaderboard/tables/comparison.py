"""The comparison of two rows on each task that they share, with the board's statistics."""

import math
import re
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.analysis.metrics import Values
from eegboard.benchmark.analysis.statistics import SCORE_TOLERANCE, SIGNIFICANCE_LEVEL, Estimate
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.formatting import METRIC_HEADINGS, MISSING_VALUE, format_setting, format_setting_value
from eegboard.leaderboard.tables.rankings import TaskRanking
from eegboard.leaderboard.tables.row_names import get_recency
from eegboard.leaderboard.tables.rows import LeaderboardRow

BAR_WIDTH = 16
Comparison = dict[str, Any]  # what `compare --json` prints for one task


def compare_methods(rankings: Sequence[TaskRanking], query_a: str, query_b: str) -> list[Comparison]:
    """Compare two rows on each task that both finished. A gain is the score of A minus that of B.

    Parameters
    ----------
    rankings : sequence of TaskRanking
        The tasks to search.
    query_a, query_b : str
        The two rows, as `find_row_name` accepts them.

    Returns
    -------
    list of dict
        One comparison for each task.

    Raises
    ------
    InputError
        If a query does not identify one row, both identify the same, or the rows share no finished task.
    """
    name_a = find_row_name(rankings, query_a)
    name_b = find_row_name(rankings, query_b)
    if name_a == name_b:
        other_names = {row.name for ranking in rankings for row in ranking.rows if row.method.name in name_a.split()}
        choices = ", ".join(map(repr, sorted(other_names - {name_a}))) or "none"
        raise InputError(f"{query_a!r} and {query_b!r} both name {name_a!r}. Other rows of this method: {choices}.")
    comparisons = []
    error_lines = [f"{name_a} and {name_b} have not finished a task on the same trials."]
    for ranking in rankings:
        rows = [row for name in (name_a, name_b) for row in ranking.scored_rows if row.name == name]
        if len(rows) == 2:
            comparisons.append(_compare_rows(ranking, *rows))
        elif rows:
            error_lines.append(f"Only {rows[0].name} finished {ranking.labelled_title}.")
    if not comparisons:
        raise InputError("\n".join(error_lines))
    return comparisons


def find_row_name(rankings: Sequence[TaskRanking], query: str) -> str:
    """Return the name of the row that `query` identifies.

    Parameters
    ----------
    rankings : sequence of TaskRanking
        The tasks to search.
    query : str
        A method's name or file, followed by any KEY=VALUE pairs that distinguish its variants. Of several matching
        rows, the one with the fewest other qualifiers is chosen.

    Raises
    ------
    InputError
        If no row matches, or several match equally well.
    """
    rows = [row for ranking in rankings for row in ranking.rows]
    names = list(dict.fromkeys(row.name for row in rows))
    if query in names:
        return query
    method_query, *required_terms = re.split(r"[\s,]+(?=\w+=)", query.strip().lower())
    method_rows = [row for row in rows if method_query in map(str.lower, [row.method.name, *row.origins])]
    if not method_rows:
        raise build_unknown_name_error("method", query, names)
    required_keys = {term.partition("=")[0] for term in required_terms}
    extra_qualifier_counts = {}
    for row in method_rows:
        if _get_search_terms(row).issuperset(required_terms):
            qualifier_keys = {qualifier.lower().partition("=")[0] for qualifier in row.qualifiers}
            extra_qualifier_counts[row.name] = len(qualifier_keys - required_keys)
    minimum_count = min(extra_qualifier_counts.values(), default=0)
    matching_names = [name for name, count in extra_qualifier_counts.items() if count == minimum_count]
    if len(matching_names) != 1:
        choices = ", ".join(dict.fromkeys(repr(row.name) for row in method_rows))
        problem = "several variants" if matching_names else "no variant"
        raise InputError(f"{query!r} matches {problem}. Choose from: {choices}.")
    return matching_names[0]


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Print one item of the list that `compare_methods` returns."""
    side_a, side_b, metric = comparison["a"], comparison["b"], comparison["ranked_by"]
    console.print(sanitize_line(comparison["task"]), style="bold")
    for letter, side in (("A", side_a), ("B", side_b)):
        console.print(sanitize_line(f"{letter}: {'; '.join([side['method'], *side['labels']])}"))
    if comparison["code_difference"]:
        console.print(sanitize_line(comparison["code_difference"]), style="yellow")
    if comparison["setting_differences"]:
        console.print("Settings that differ:")
    for name, values in comparison["setting_differences"].items():
        value_a, value_b = (format_setting_value(values.get(key, "(not set)")) for key in "ab")
        console.print(sanitize_line(f"  {name}: {value_a} in A, {value_b} in B"))

    table = _build_table("", "A", "B", "Gain of A", "p")
    for name, values in comparison["metrics"].items():
        scores = [formatting.format_estimate(Estimate(**values[key]), name) for key in "ab"]
        gain = formatting.format_estimate(Estimate(**values["gain"]), name, signed=True)
        table.add_row(METRIC_HEADINGS[name], *scores, gain, formatting.format_p_value(values["p"]))
    table.add_section()
    for heading, key, format_value in (
        ("Rank", "rank", formatting.format_integer),
        (formatting.RANK_RANGE_HEADING, "rank_range", formatting.format_rank_range),
        ("Seeds", "seeds", formatting.format_integer),
        ("Feature width", "feature_widths", _format_feature_widths),
        ("Training time", "training_seconds", formatting.format_duration),
        ("CPU time", "cpu_seconds", formatting.format_duration),
        ("GPU time", "gpu_seconds", formatting.format_duration),
        ("Parameters", "parameters", formatting.format_integer),
    ):
        table.add_row(heading, format_value(side_a[key]), format_value(side_b[key]))
    console.print(table)
    console.print(_describe_conclusion(comparison))
    console.print(_build_gain_table("Subject", METRIC_HEADINGS[metric], comparison["subjects"], metric))
    class_gains = sorted(comparison["classes"], key=lambda item: -item["gain"])
    console.print(_build_gain_table("Class", "Recall %", class_gains, "accuracy"))


def _compare_rows(ranking: TaskRanking, row_a: LeaderboardRow, row_b: LeaderboardRow) -> Comparison:
    task = ranking.task
    metrics = {
        metric: {
            "a": row_a.estimates[metric]._asdict(),
            "b": row_b.estimates[metric]._asdict(),
            "gain": row_a.estimate_difference(row_b, metric)._asdict(),
            "p": row_a.compute_p_value(row_b, metric),
        }
        for metric in ranking.metrics
    }
    sides = {
        key: {
            "method": row.name,
            "labels": ranking.get_notes(row),
            "rank": ranking.ranks.get(row),
            "rank_range": ranking.rank_ranges.get(row),
            "seeds": len(row.scored_summaries),
            "created": row.latest_summary.created,
            "out_of_date": row.outdated_components,
            "feature_widths": row.method.prior_widths,
            **row.cost,
        }
        for key, row in (("a", row_a), ("b", row_b))
    }
    return {
        "task": ranking.labelled_title,
        "dataset": task.dataset,
        "protocol": task.protocol,
        "shots": ranking.shots,
        **sides,
        "code_difference": _describe_code_difference(row_a, row_b),
        "setting_differences": _find_setting_differences(row_a, row_b),
        "ranked_by": ranking.metric,
        "p_holm": ranking.get_corrected_p_value(row_a, row_b),
        "metrics": metrics,
        "subjects": _pair_scores(task.subjects, row_a.by_subject[ranking.metric], row_b.by_subject[ranking.metric]),
        "classes": _pair_scores(task.classes, row_a.confusion_matrix.diagonal(), row_b.confusion_matrix.diagonal()),
    }


def _describe_code_difference(row_a: LeaderboardRow, row_b: LeaderboardRow) -> str | None:
    """Return a warning if code that the two rows would be expected to share differs between them."""
    summary_a, summary_b = row_a.latest_summary, row_b.latest_summary
    if row_a.method.name == row_b.method.name:
        is_different = (row_a.file_qualifier, row_a.code_qualifier) != (row_b.file_qualifier, row_b.code_qualifier)
    else:
        shared_components = (summary_a.versions.keys() & summary_b.versions.keys()) - {"method"}
        is_different = any(summary_a.versions[name] != summary_b.versions[name] for name in shared_components)
        if set(row_a.origins) & set(row_b.origins) and summary_a.module_hashes != summary_b.module_hashes:
            is_different = True
    if not is_different:
        return None
    if get_recency(row_a) == get_recency(row_b):
        order = "The results do not record which is newer"
    else:
        order = "A is newer" if get_recency(row_a) > get_recency(row_b) else "B is newer"
    times = f"A: {formatting.format_time(summary_a.created)}, B: {formatting.format_time(summary_b.created)}"
    return f"A and B ran on different code or input files, which may account for the gain. {order} ({times})."


def _find_setting_differences(row_a: LeaderboardRow, row_b: LeaderboardRow) -> dict[str, dict[str, Any]]:
    """Return each differing setting or parameter. For two different methods, only shared names are compared."""
    values_by_side = {key: row.method.parameters | row.method.settings for key, row in (("a", row_a), ("b", row_b))}
    names = values_by_side["a"].keys() & values_by_side["b"].keys()
    if row_a.method.name == row_b.method.name:
        names = values_by_side["a"].keys() | values_by_side["b"].keys()
    differences = {}
    for name in sorted(names):
        values = {key: side_values[name] for key, side_values in values_by_side.items() if name in side_values}
        if len(values) == 1 or values["a"] != values["b"]:
            differences[name] = values
    return differences


def _pair_scores(names: Sequence[str], scores_a: Values, scores_b: Values) -> list[dict[str, Any]]:
    return [
        {"name": name, "a": score_a, "b": score_b, "gain": score_a - score_b}
        for name, score_a, score_b in zip(names, scores_a.tolist(), scores_b.tolist(), strict=True)
        if not math.isnan(score_a - score_b)
    ]


def _describe_conclusion(comparison: Comparison) -> str:
    values = comparison["metrics"][comparison["ranked_by"]]
    if math.isnan(values["p"]):
        return "One subject gives no interval and no test."
    p_value, correction = comparison["p_holm"], "with Holm's correction"
    if p_value is None:
        p_value, correction = values["p"], "uncorrected, because they are not ranked together"
    if p_value >= SIGNIFICANCE_LEVEL:
        conclusion = "The difference is within noise"
    else:
        conclusion = "A beats B" if values["gain"]["mean"] > 0 else "B beats A"
    gains = [subject["gain"] for subject in comparison["subjects"]]
    win_count = sum(gain > SCORE_TOLERANCE for gain in gains)
    loss_count = sum(gain < -SCORE_TOLERANCE for gain in gains)
    return (
        f"{conclusion}: {formatting.format_p_statement(p_value)}, {correction}.\n"
        f"A is ahead on {win_count} of {formatting.format_count(len(gains), 'subject')} and behind on {loss_count}.\n"
        "Brackets hold 95 % intervals over subjects. The p-values in the table are uncorrected."
    )


def _build_gain_table(name_heading: str, score_heading: str, pairs: Sequence[dict[str, Any]], metric: str) -> Table:
    table = _build_table(name_heading, f"{score_heading} of A", "B", "Gain")
    table.add_column()
    largest_gain = max([SCORE_TOLERANCE, *(abs(pair["gain"]) for pair in pairs)])
    for pair in pairs:
        bar_character = "+" if pair["gain"] > 0 else "-"
        bar_length = round(BAR_WIDTH * abs(pair["gain"]) / largest_gain)
        scores = [formatting.format_score(pair[key], metric) for key in "ab"]
        gain = formatting.format_score(pair["gain"], metric, signed=True)
        table.add_row(sanitize_line(pair["name"]), *scores, gain, bar_character * bar_length)
    return table


def _build_table(name_heading: str, *number_headings: str) -> Table:
    columns = [Column(name_heading, overflow="fold")]
    columns += [Column(heading, justify="right", overflow="fold") for heading in number_headings]
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _format_feature_widths(widths: dict[str, int]) -> str:
    return sanitize_line(", ".join(f"{name} {width}" for name, width in widths.items())) or MISSING_VALUE


def _get_search_terms(row: LeaderboardRow) -> set[str]:
    values = row.method.parameters | row.method.settings
    terms = [*row.qualifiers, *(format_setting(name, value) for name, value in values.items())]
    if row.code_qualifier.startswith("code=older"):
        terms.append("code=older")
    return {term.lower() for term in terms}
