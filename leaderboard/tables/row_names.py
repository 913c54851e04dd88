"""Pooling of seeds into rows, and a name for each row that means the same code on every task."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from eegboard._utils.hashing import compute_hash
from eegboard.leaderboard.tables.formatting import format_setting
from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.leaderboard.tables.summaries import ResultSummary

FINGERPRINT_PATTERN = re.compile(r"#[0-9a-f]{6}")  # follows the name of a function in `MethodInfo.parameters`
Recency = tuple[datetime, int, int]


def build_rows(summaries: Iterable[ResultSummary]) -> list[LeaderboardRow]:
    """Pool results into named rows.

    Parameters
    ----------
    summaries : iterable of ResultSummary
        All results of the board, in any order.

    Returns
    -------
    list of LeaderboardRow
        Each row's name is unique within its task.
    """
    summaries_by_key = defaultdict(list)
    for summary in summaries:
        summaries_by_key[_compute_pooling_key(summary)].append(summary)
    rows = [LeaderboardRow(summaries_by_key[key], key) for key in sorted(summaries_by_key)]

    rows_by_method = defaultdict(list)
    for row in rows:
        rows_by_method[row.method.name].append(row)
    for method_name, method_rows in rows_by_method.items():
        rows_by_file = _group_rows_by_file(method_name, method_rows)
        for file_name, file_rows in rows_by_file.items():
            if len(rows_by_file) > 1 and file_name != method_name:
                for row in file_rows:
                    row.file_qualifier = f"file={file_name or 'none'}"
            _assign_parameter_qualifiers(file_rows)
            _assign_code_qualifiers(file_rows)
    _resolve_name_collisions(rows)
    return rows


def get_recency(row: LeaderboardRow) -> Recency:
    """Return a key that sorts rows from the oldest to the newest. Declared versions order undated rows."""
    summary = row.latest_summary
    return summary.timestamp, summary.versions.get("method", 0), summary.versions.get("trainer", 0)


def _compute_pooling_key(summary: ResultSummary) -> str:
    method = summary.method
    method_fields = [method.name, method.lane, method.settings, method.parameters, summary.revision]
    return compute_hash(summary.task_key, summary.shots, method_fields)


def _group_rows_by_file(method_name: str, rows: Sequence[LeaderboardRow]) -> dict[str, list[LeaderboardRow]]:
    """Group rows by the file that defines the method. Paths that have held the same code count as one file."""
    paths_by_code_hash: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        paths_by_code_hash[row.method.code_hash].update(map(posixpath.normpath, row.origins))

    path_groups: list[set[str]] = []
    for paths in filter(None, paths_by_code_hash.values()):
        merged_paths = paths.union(*(group for group in path_groups if group & paths))
        path_groups = [group for group in path_groups if not group & paths] + [merged_paths]
    file_by_path = {}
    for group in path_groups:
        file_name = method_name if method_name in group else min(sorted(group), key=len)
        file_by_path.update(dict.fromkeys(group, file_name))

    # An object that was passed to `evaluate` has no path. It continues the history of the only user's file, if any.
    user_files = set(file_by_path.values()) - {method_name}
    default_file = user_files.pop() if len(user_files) == 1 else ""
    rows_by_file = defaultdict(list)
    for row in rows:
        paths = paths_by_code_hash[row.method.code_hash]
        rows_by_file[file_by_path[min(paths)] if paths else default_file].append(row)
    return rows_by_file


def _assign_parameter_qualifiers(rows: Sequence[LeaderboardRow]) -> None:
    """Qualify each row with those of its estimator's parameters that are not the same in all `rows`."""
    formatted_parameters = {}
    for row in rows:
        formatted_parameters[row] = {
            format_setting(name, value)
            for name, value in row.method.parameters.items()
            if name not in row.method.changed
        }
    for row in rows:
        for qualifier in sorted(formatted_parameters[row]):
            name = qualifier.partition("=")[0]
            comparable_rows = (other for other in rows if name not in other.method.changed)
            if any(qualifier not in formatted_parameters[other] for other in comparable_rows):
                row.parameter_qualifiers.append(qualifier)


def _assign_code_qualifiers(rows: Sequence[LeaderboardRow]) -> None:
    """Qualify each row in which a component of the code has a value other than that component's newest."""
    components_by_row = {row: _get_code_components(row) for row in rows}
    recency_by_component: dict[str, dict[str, Recency]] = defaultdict(dict)
    for row in sorted(rows, key=get_recency):
        for component, value in components_by_row[row].items():
            recency_by_component[component][value] = get_recency(row)

    for row, components in components_by_row.items():
        if "code" in components:  # it covers the modules
            del components["modules"]
        superseded_components = {}
        is_older = False
        for component, value in components.items():
            recency_by_value = recency_by_component[component]
            newest_recency, newest_value = max((recency, other) for other, recency in recency_by_value.items())
            if value != newest_value:
                superseded_components[component] = value
                is_older = is_older or recency_by_value[value] < newest_recency
        if superseded_components:
            row.code_qualifier = _format_code_qualifier(compute_hash(superseded_components), is_older)


def _get_code_components(row: LeaderboardRow) -> dict[str, str]:
    """Return the value of each version and hash that identifies the code of `row`."""
    summary = row.latest_summary
    method = summary.method
    components = {"behavior": method.behavior_hash, "modules": " ".join(summary.module_hashes)}
    for name in summary.versions.keys() & {"method", "trainer"}:
        components[name] = str(summary.versions[name])
    for file_name, file_hash in method.input_files.items():
        components[f"file {file_name}"] = file_hash
    # `code_hash` also covers an estimator's state and the files that settings name, so it is compared only
    # between rows that agree in those.
    changed_settings = {name: method.settings.get(name) for name in method.changed}
    path_settings = [format_setting(name, value) for name, value in changed_settings.items() if _contains_path(value)]
    scope = FINGERPRINT_PATTERN.sub("", " ".join(["code", *row.parameter_qualifiers, *path_settings]))
    components[scope] = " ".join([method.code_hash, *FINGERPRINT_PATTERN.findall(" ".join(row.parameter_qualifiers))])
    return components


def _contains_path(value: Any) -> bool:
    if isinstance(value, dict):
        return _contains_path(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_contains_path, value))
    return isinstance(value, str) and ("." in value or "/" in value)


def _resolve_name_collisions(rows: Sequence[LeaderboardRow]) -> None:
    """Separate rows of one task that still share a name, such as those that opened different sets of files."""
    rows_by_name = defaultdict(list)
    for row in rows:
        rows_by_name[row.task_key, row.shots, row.name].append(row)
    for colliding_rows in rows_by_name.values():
        newest_row = max(colliding_rows, key=lambda row: (row.is_scored, get_recency(row)))
        for row in colliding_rows:
            if row is not newest_row:
                row.code_qualifier = _format_code_qualifier(row.key, get_recency(row) < get_recency(newest_row))


def _format_code_qualifier(code_hash: str, is_older: bool) -> str:
    return f"code=older-{code_hash[:6]}" if is_older else f"code={code_hash[:6]}"
