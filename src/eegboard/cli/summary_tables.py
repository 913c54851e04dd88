"""The tables that `eegboard run` prints: its results, ranked as on the leaderboard."""

import shutil
from collections.abc import Sequence
from itertools import chain

from rich.console import Console
from rich.table import Column, Table

from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.results.result import Result
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.exports import format_main_cells
from eegboard.leaderboard.tables.rankings import TaskRanking, rank_tasks
from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.leaderboard.tables.summaries import summarize_result

SHORT_HEADINGS = formatting.METRIC_HEADINGS | {"balanced_accuracy": "Balanced %"}
MIN_TERMINAL_WIDTH = 80
WIDE_TERMINAL_WIDTH = 110  # from this width, the table has four metrics instead of two


def print_tables(results: Sequence[Result]) -> None:
    """Print a table for each task in `results` to standard output, followed by the notes on its rows."""
    width = max(MIN_TERMINAL_WIDTH, shutil.get_terminal_size().columns)
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    for ranking in rank_tasks(map(summarize_result, results)):
        console.print(ranking.labelled_title, style="bold")
        console.print(_build_table(ranking, is_wide=width >= WIDE_TERMINAL_WIDTH))
        chance_level = formatting.format_score(ranking.chance_level, ranking.metric)
        if len(ranking.task.subjects) > 1:
            console.print(f"Chance is {chance_level}. Brackets and rank ranges are 95 % intervals over subjects.")
        else:
            console.print(f"Chance is {chance_level}. One subject gives no interval and no test.")
        for row in chain.from_iterable(ranking.rows_by_lane.values()):
            if notes := _format_notes(ranking, row):
                console.print(f"{row.name}: {notes}")
        console.print()


def _build_table(ranking: TaskRanking, is_wide: bool) -> Table:
    metrics = ranking.metrics[: 4 if is_wide else 2]
    headings = [*(SHORT_HEADINGS[metric] for metric in metrics), "From leader", "Range", "CPU"]
    table = Table(
        Column("Rank", justify="right", no_wrap=True),
        Column("Method", overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        box=None,
        pad_edge=False,
        collapse_padding=not is_wide,
    )
    for lane, rows in ranking.rows_by_lane.items():
        if lane == "adaptive":
            table.add_row("", "Adaptive lane:", style="italic")
        for row in rows:
            rank, name, _, difference, rank_range = format_main_cells(ranking, row)
            scores = [formatting.MISSING_VALUE] * len(metrics)
            if row.is_scored:
                scores = [formatting.format_score(row.estimates[metric].mean, metric) for metric in metrics]
            cpu_time = formatting.format_duration(row.cost["cpu_seconds"])
            table.add_row(rank, name, *scores, difference, rank_range, cpu_time)
    return table


def _format_notes(ranking: TaskRanking, row: LeaderboardRow) -> str:
    notes = ranking.get_notes(row)
    if len(row.scored_summaries) > 1:
        notes.insert(0, f"mean of {len(row.scored_summaries)} seeds")
    errors = [summary.error for summary in row.summaries if summary.error]
    return sanitize_line(": ".join(["; ".join(notes), *errors[:1]]))
