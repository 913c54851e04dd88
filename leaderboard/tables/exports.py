"""The rankings as CSV, JSON, Markdown and LaTeX. Text from a submission is escaped for each format."""

import csv
import io
import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from eegboard._utils import markdown
from eegboard.benchmark.analysis.statistics import Estimate
from eegboard.leaderboard.tables import formatting
from eegboard.leaderboard.tables.formatting import METRIC_HEADINGS, MISSING_VALUE
from eegboard.leaderboard.tables.latex import PREAMBLE_COMMENT, format_latex_table
from eegboard.leaderboard.tables.rankings import TaskRanking
from eegboard.leaderboard.tables.rows import LeaderboardRow

OUTDATED_NOTICE = "These results are out of date: eegboard has changed since they were computed."


class TaskExport:
    """The exported form of one task, which is computed once for the task's files and for the whole board's."""

    def __init__(self, ranking: TaskRanking) -> None:
        self.ranking = ranking

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The columns of the CSV file for each row."""
        return [_build_record(self.ranking, row) for row in self.ranking.rows]

    @cached_property
    def csv_rows(self) -> list[list[Any]]:
        """The values of `records`, escaped for spreadsheets."""
        return [list(map(_escape_csv_cell, record.values())) for record in self.records]

    @cached_property
    def json_records(self) -> list[dict[str, Any]]:
        """`records`, with each row's settings and subject scores."""
        json_records = []
        for row, record in zip(self.ranking.rows, self.records, strict=True):
            by_subject = {}
            if row.is_scored:
                scores = row.by_subject[self.ranking.metric].round(6).tolist()
                by_subject = dict(zip(row.task.subjects, scores, strict=True))
            json_records.append(record | {"settings": row.method.settings, "by_subject": by_subject})
        return json_records

    @cached_property
    def markdown_text(self) -> str:
        """A heading, a caption and a table for each lane."""
        ranking = self.ranking
        header = ["Rank", "Method", METRIC_HEADINGS[ranking.metric], formatting.DIFFERENCE_HEADING]
        header += [formatting.RANK_RANGE_HEADING, *(METRIC_HEADINGS[metric] for metric in ranking.metrics[1:])]
        header += ["CPU", "GPU", "Parameters", "Notes"]
        sections = []
        for lane, rows in ranking.rows_by_lane.items():
            cells = [format_main_cells(ranking, row) + _format_detail_cells(ranking, row) for row in rows]
            heading = f"## {markdown.escape_text(_format_lane_title(ranking, lane))}"
            sections.append(f"{heading}\n\n{_format_caption(ranking)}\n\n{markdown.format_table(header, cells)}\n")
        return "\n".join(sections)

    @cached_property
    def latex_text(self) -> str:
        """A table for each lane, with only the columns that fit a page."""
        ranking = self.ranking
        header = ["Rank", "Method", METRIC_HEADINGS[ranking.metric], formatting.DIFFERENCE_HEADING]
        tables = []
        for lane, rows in ranking.rows_by_lane.items():
            caption = f"{_format_lane_title(ranking, lane)}. {_format_caption(ranking)}"
            cells = [format_main_cells(ranking, row)[: len(header)] for row in rows]
            tables.append(format_latex_table(caption, header, cells, [ranking.get_notes(row) for row in rows]))
        return "\n".join(tables)


def format_exports(exports: Sequence[TaskExport]) -> dict[str, str]:
    """Return the text of one file for all tasks in `exports`, by file extension: "csv", "json", "md" and "tex"."""
    csv_buffer = io.StringIO()
    csv_writer = csv.writer(csv_buffer, lineterminator="\n")
    if exports:
        csv_writer.writerow(exports[0].records[0])
    for export in exports:
        csv_writer.writerows(export.csv_rows)
    return {
        "csv": csv_buffer.getvalue(),
        "json": format_json([record for export in exports for record in export.json_records]),
        "md": "\n".join(export.markdown_text for export in exports),
        "tex": "\n".join([PREAMBLE_COMMENT, *(export.latex_text for export in exports)]),
    }


def format_json(value: Any) -> str:
    """Serialize `value`, which may contain arrays, as indented JSON with null in place of NaN."""
    return to_json(value, indent=1, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode() + "\n"


def format_main_cells(ranking: TaskRanking, row: LeaderboardRow) -> list[str]:
    """Return the rank, name, score, difference from the leader and rank range of `row`, as text."""
    return [
        formatting.format_integer(ranking.ranks.get(row)),
        row.name,
        formatting.format_estimate(row.estimates.get(ranking.metric), ranking.metric),
        formatting.format_estimate(ranking.get_leader_difference(row), ranking.metric, signed=True),
        formatting.format_rank_range(ranking.rank_ranges.get(row)),
    ]


def _build_record(ranking: TaskRanking, row: LeaderboardRow) -> dict[str, Any]:
    task = ranking.task
    record: dict[str, Any] = {
        "dataset": task.dataset,
        "protocol": task.protocol,
        "task_version": task.version,
        "subjects": len(task.subjects),
        "lane": row.method.lane,
        "rank": ranking.ranks.get(row),
        "method": row.name,
        "status": row.status,
        "seeds": [summary.seed for summary in row.scored_summaries],
        "ranked_by": ranking.metric,
    }
    for metric in METRIC_HEADINGS:
        record |= _build_estimate_columns(metric, row.estimates.get(metric))
    p_value = ranking.get_corrected_p_value(row)
    record["p_against_best"] = None if p_value is None else float(f"{p_value:.4g}")
    record |= {name: None if value is None else round(value, 4) for name, value in row.cost.items()}
    record["labels"] = ranking.labels + ranking.get_notes(row)
    record |= row.method.model_dump(include={"description", "author", "reference", "pretraining"})
    record["command"] = row.build_command()
    record |= _build_estimate_columns("difference_from_leader", ranking.get_leader_difference(row))
    record["rank_best"], record["rank_worst"] = ranking.rank_ranges.get(row, (None, None))
    record["variant_of"] = None if row in ranking.variants else row.base_name
    record["chance_level"] = round(ranking.chance_level, 6)
    record["shots"] = ranking.shots
    record["created"] = row.latest_summary.created and row.latest_summary.created.isoformat()
    record["verification"] = row.verification
    record["out_of_date"] = row.outdated_components
    return record


def _build_estimate_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    column_names = (name, f"{name}_low", f"{name}_high")
    if estimate is None:
        return dict.fromkeys(column_names)
    return {
        column_name: None if math.isnan(value) else round(value, 6)
        for column_name, value in zip(column_names, estimate, strict=True)
    }


def _format_lane_title(ranking: TaskRanking, lane: str) -> str:
    labels = [*ranking.labels, "adaptive lane"] if lane == "adaptive" else ranking.labels
    return formatting.format_labelled_name(ranking.title, labels)


def _format_caption(ranking: TaskRanking) -> str:
    subject_count = len(ranking.task.subjects)
    sentences = [f"Means over {subject_count} subjects, with 95 % intervals." if subject_count > 1 else "One subject."]
    sentences.append(f"Chance is {formatting.format_score(ranking.chance_level, ranking.metric)}.")
    sentences.append("Controls and variants have no rank.")
    if ranking.is_outdated:
        sentences.append(OUTDATED_NOTICE)
    return " ".join(sentences)


def _format_detail_cells(ranking: TaskRanking, row: LeaderboardRow) -> list[str]:
    cells = [
        formatting.format_score(row.estimates[metric].mean, metric) if row.is_scored else MISSING_VALUE
        for metric in ranking.metrics[1:]
    ]
    cells += [formatting.format_duration(row.cost[name]) for name in ("cpu_seconds", "gpu_seconds")]
    notes = ranking.get_notes(row)
    if len(row.scored_summaries) > 1:
        notes.append(f"{len(row.scored_summaries)} seeds")
    return [*cells, formatting.format_integer(row.cost["parameters"]), "; ".join(notes)]


def _escape_csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if isinstance(value, str):  # a spreadsheet evaluates a cell that starts like a formula, and may split cells at ";"
        return re.sub(r"(^|;)(?=[\s\"]*[=+@-])", r"\1'", markdown.sanitize_line(value))
    return value
