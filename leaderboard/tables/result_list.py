"""Results in Python: data frames, figures and LaTeX tables."""

import math
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.benchmark.analysis.metrics import Values
from eegboard.benchmark.analysis.statistics import apply_holm_correction
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result
from eegboard.leaderboard.tables import figures, formatting
from eegboard.leaderboard.tables.comparison import find_row_name
from eegboard.leaderboard.tables.formatting import METRIC_HEADINGS, MISSING_VALUE
from eegboard.leaderboard.tables.latex import PREAMBLE_COMMENT, format_latex_table
from eegboard.leaderboard.tables.rankings import TaskRanking, rank_tasks
from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.leaderboard.tables.summaries import ResultSummary, summarize_result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

MethodQueries = str | Sequence[str] | None


def load_results(path: str | PathLike[str], *other_paths: str | PathLike[str]) -> "ResultList[Result]":
    """Read results from disk. No code in them is run.

    Parameters
    ----------
    path, *other_paths : str or path-like
        Result files, results directories, or output directories of `eegboard run`.

    Returns
    -------
    ResultList
        One `Result` for each file, with its curves and embeddings if they are stored beside it.

    Raises
    ------
    InputError
        If a path does not exist, a file is invalid, or there is no result file.
    """
    paths = [Path(item).expanduser() for item in (path, *other_paths)]
    result_paths = store.find_result_files(paths)
    if not result_paths:
        raise InputError(f"No result file is in {', '.join(map(str, paths))}.")
    return ResultList(map(store.read_result, result_paths))


class ResultList[Item](list[Item]):
    """A list of results, with the tables and figures of a paper.

    A method is named as on the leaderboard: "eegnet" for its defaults, and "eegnet epochs=20" for a variant.
    Figures and LaTeX tables average each subject's score over seeds, as the leaderboard does.
    """

    def get_results(self) -> list[Result]:
        """Return the `Result` of each item. A subclass whose items are not results overrides this method."""
        return list(self)  # type: ignore[arg-type]

    def select(self, methods: MethodQueries = None, dataset: str | None = None, protocol: str | None = None) -> Self:
        """Return the items that match every argument.

        Parameters
        ----------
        methods : str or sequence of str, optional
            Row names.
        dataset, protocol : str, optional
            The name of a dataset or a protocol.

        Raises
        ------
        InputError
            If no item matches.
        """
        index = _ResultIndex(self.get_results())
        names = index.resolve_names(methods)
        selected_items = []
        for item, (_, row) in zip(self, index.locations, strict=True):
            matches_task = dataset in (None, row.task.dataset, row.task.origin) and protocol in (
                None,
                row.task.protocol,
            )
            if matches_task and row.name in names:
                selected_items.append(item)
        if not selected_items:
            raise InputError(f"No result matches methods={methods!r}, dataset={dataset!r} and protocol={protocol!r}.")
        return type(self)(selected_items)

    def to_frame(self) -> "DataFrame":
        """Return a data frame with one row for each result.

        Returns
        -------
        pandas.DataFrame
            The columns are `dataset`, `protocol`, `task_version`, `shots`, `method` and `seed`, then `status`, each
            metric as a fraction, the costs, `lane`, `labels`, `settings` and `error`.
        """
        records = []
        for result, (ranking, row) in _ResultIndex(self.get_results()).items:
            metrics = {name: math.nan if value is None else value for name, value in result.summary().items()}
            record = _get_key_columns(result, row) | {"status": result.status} | metrics | dict(result.compute_cost())
            record |= {"lane": row.method.lane, "labels": ranking.labels + row.labels}
            records.append(record | {"settings": result.method.settings, "error": result.error})
        return _concatenate_frames([records])

    def get_subject_scores(self) -> "DataFrame":
        """Return a data frame with one row for each subject of each finished result.

        Returns
        -------
        pandas.DataFrame
            The six key columns of `to_frame`, then `subject` and each metric as a fraction.
        """
        return _concatenate_frames(
            _get_key_columns(result, row) | {"subject": result.task.subjects} | result.by_subject
            for result, (_, row) in _ResultIndex(self.get_results()).items
            if result.status == "ok"
        )

    def get_predictions(self) -> "DataFrame":
        """Return a data frame with one row for each test trial of each fold of each finished result.

        Returns
        -------
        pandas.DataFrame
            The six key columns of `to_frame`, then `fold`, `trial` (an index into the task's trials), `subject`,
            `session`, `run`, `onset` (seconds), `label`, `predicted`, and `score_CLASS` for each class. Results of
            format 1 have no session, run or onset.
        """
        return _concatenate_frames(
            _get_key_columns(result, row) | _get_prediction_columns(result)
            for result, (_, row) in _ResultIndex(self.get_results()).items
            if result.status == "ok"
        )

    def plot_scores(self, methods: MethodQueries = None, metric: str | None = None) -> "Figure":
        """Plot each subject's score, and the mean with its 95 % interval, in one panel for each task.

        Parameters
        ----------
        methods : str or sequence of str, optional
            The rows to show, in this order. The default is all rows, by score.
        metric : str, optional
            The default is each task's ranking metric.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return figures.plot_subject_scores(_ResultIndex(self.get_results()).select_rows(methods, metric), metric)

    def plot_paired(self, method_a: str, method_b: str, metric: str | None = None) -> "Figure":
        """Plot each subject's score under `method_a` against that under `method_b`, with their paired test.

        Parameters
        ----------
        method_a, method_b : str
            The rows on the vertical and on the horizontal axis.
        metric : str, optional
            The default is each task's ranking metric.

        Returns
        -------
        matplotlib.figure.Figure
        """
        task_rows = _ResultIndex(self.get_results()).select_rows([method_a, method_b], metric)
        paired_rows = {ranking: rows for ranking, rows in task_rows.items() if len(rows) == 2}
        if not paired_rows:
            raise InputError(f"{method_a!r} and {method_b!r} are not two rows that finished the same task.")
        return figures.plot_paired_scores(paired_rows, metric)

    def plot_confusion(self, methods: MethodQueries = None) -> "Figure":
        """Plot the confusion matrix of each of `methods` (default: all rows), and return the Matplotlib figure."""
        return figures.plot_confusion_matrices(_ResultIndex(self.get_results()).select_rows(methods))

    def plot_learning_curves(
        self, methods: MethodQueries = None, curves: str | Sequence[str] | None = None
    ) -> "Figure":
        """Plot training curves against the epoch, averaged over folds and seeds.

        Parameters
        ----------
        methods : str or sequence of str, optional
            The rows to show. The default is all rows that recorded curves.
        curves : str or sequence of str, optional
            The names of the curves, such as "train_loss". The default is all of them.

        Returns
        -------
        matplotlib.figure.Figure
        """
        index = _ResultIndex(self.get_results())
        curves_by_row = {}
        for ranking, rows in index.select_rows(methods).items():
            for row in rows:
                results = [index.result_by_summary[summary] for summary in row.scored_summaries]
                curves_by_row[ranking, row] = [fold.curves for result in results for fold in result.folds]
        available_names = sorted({name for folds in curves_by_row.values() for fold in folds for name in fold})
        if not available_names:
            raise InputError("No selected result has curves. Networks store them in the .extras file beside a result.")
        curve_names = [curves] if isinstance(curves, str) else curves or available_names
        for name in curve_names:
            if name not in available_names:
                raise build_unknown_name_error("curve", name, available_names)
        selected_curves = {}
        for key, folds in curves_by_row.items():
            fold_curves = [{name: fold[name] for name in curve_names if name in fold} for fold in folds]
            if any(fold_curves):
                selected_curves[key] = fold_curves
        return figures.plot_learning_curves(selected_curves)

    def plot_calibration_curves(self, methods: MethodQueries = None, metric: str | None = None) -> "Figure":
        """Plot the score against the number of calibration trials per class, with 95 % intervals.

        Parameters
        ----------
        methods : str or sequence of str, optional
            The rows to show. The default is all rows.
        metric : str, optional
            The default is each task's ranking metric.

        Returns
        -------
        matplotlib.figure.Figure
        """
        results = [result for result in self.get_results() if result.shots is not None]
        if not results:
            raise InputError("No result has calibration trials. Run --protocol calibration with --shots 0,5,10.")
        return figures.plot_calibration_curves(_ResultIndex(results).select_rows(methods, metric), metric)

    def to_latex(self, methods: MethodQueries = None, metric: str | None = None, reference: str | None = None) -> str:
        """Return a LaTeX table for each task, with the mean ± SD over subjects and paired tests.

        Parameters
        ----------
        methods : str or sequence of str, optional
            The rows to show, in this order. The default is all rows, by score.
        metric : str, optional
            The default is each task's ranking metric.
        reference : str, optional
            The row against which the others are tested. The default is each table's first row. Holm's correction
            covers the tests of one table.

        Returns
        -------
        str
            ASCII text that needs the booktabs package.
        """
        index = _ResultIndex(self.get_results())
        reference_name = None if reference is None else find_row_name(index.rankings, reference)
        tables = [PREAMBLE_COMMENT]
        for ranking, rows in index.select_rows(methods, metric).items():
            reference_row = rows[0]
            if reference_name is not None:
                matching_rows = [row for row in ranking.scored_rows if row.name == reference_name]
                if not matching_rows:
                    raise InputError(f"reference={reference!r} has no finished result on {ranking.labelled_title}.")
                reference_row = matching_rows[0]
            if reference_row not in rows:
                rows.append(reference_row)
            tables.append(_format_paper_table(ranking, rows, reference_row, metric or ranking.metric))
        return "\n".join(tables)

    def __repr__(self) -> str:
        return self._get_display_frame().to_string(index=False) if self else "[]"

    def _repr_html_(self) -> str | None:
        return self._get_display_frame().to_html(index=False) if self else None

    def _get_display_frame(self) -> "DataFrame":
        frame = self.to_frame()
        frame["labels"] = frame["labels"].map("; ".join)
        columns = [
            "dataset",
            "protocol",
            "shots",
            "method",
            "seed",
            "status",
            *METRIC_HEADINGS,
            "cpu_seconds",
            "labels",
        ]
        return frame.filter(columns).dropna(axis="columns", how="all").round(3)


class _ResultIndex:
    """The task ranking and the row to which each result belongs."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.result_by_summary = {summarize_result(result): result for result in results}
        self.rankings = rank_tasks(self.result_by_summary)
        location_by_summary: dict[ResultSummary, tuple[TaskRanking, LeaderboardRow]] = {}
        for ranking in self.rankings:
            for row in ranking.rows:
                location_by_summary.update(dict.fromkeys(row.all_summaries, (ranking, row)))
        self.locations = [location_by_summary[summary] for summary in self.result_by_summary]
        self.items = list(zip(results, self.locations, strict=True))

    def resolve_names(self, methods: MethodQueries) -> list[str]:
        """Return the row name for each query in `methods`, or all row names if it is None."""
        if methods is None:
            return [row.name for ranking in self.rankings for row in ranking.rows]
        queries = [methods] if isinstance(methods, str) else methods
        return list(dict.fromkeys(find_row_name(self.rankings, query) for query in queries))

    def select_rows(self, methods: MethodQueries, metric: str | None = None) -> dict[TaskRanking, list[LeaderboardRow]]:
        """Return the scored rows that `methods` names, by task, and check that they have `metric`."""
        names = self.resolve_names(methods)
        task_rows = {}
        for ranking in self.rankings:
            rows = [row for row in ranking.scored_rows if row.name in names]
            if methods is not None:
                rows.sort(key=lambda row: names.index(row.name))
            if rows:
                if metric is not None and metric not in rows[0].by_subject:
                    raise build_unknown_name_error("metric", metric, rows[0].by_subject)
                task_rows[ranking] = rows
        if not task_rows:
            raise InputError(f"No finished result matches methods={methods!r}.")
        return task_rows


def _get_key_columns(result: Result, row: LeaderboardRow) -> dict[str, Any]:
    task = result.task
    task_columns = {"dataset": task.dataset, "protocol": task.protocol, "task_version": task.version}
    return task_columns | {"shots": result.shots, "method": row.name, "seed": result.seed}


def _get_prediction_columns(result: Result) -> dict[str, Any]:
    task, trial_indices = result.task, result.test_indices
    columns: dict[str, Any] = {
        "fold": np.repeat([fold.name for fold in result.folds], [len(fold.test) for fold in result.folds]),
        "trial": trial_indices,
    }
    for column, names, name_indices in (
        ("subject", task.subjects, task.subject),
        ("session", task.sessions, task.session),
        ("run", task.runs, task.run),
    ):
        columns[column] = None if name_indices is None else np.array(names)[name_indices[trial_indices]]
    columns["onset"] = np.nan if task.onset is None else task.onset[trial_indices]
    class_names = np.array(task.classes)
    columns["label"] = class_names[result.y]
    columns["predicted"] = class_names[result.scores.argmax(axis=1)]
    return columns | {f"score_{name}": result.scores[:, index] for index, name in enumerate(task.classes)}


def _concatenate_frames(tables: Iterable[Any]) -> "DataFrame":
    import pandas as pd

    frames = [pd.DataFrame(table) for table in tables]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _format_paper_table(
    ranking: TaskRanking, rows: Sequence[LeaderboardRow], reference_row: LeaderboardRow, metric: str
) -> str:
    p_values = [math.nan if row is reference_row else row.compute_p_value(reference_row, metric) for row in rows]
    cells = []
    for row, p_value in zip(rows, apply_holm_correction(np.array(p_values)).tolist(), strict=True):
        score = formatting.format_score(row.estimates[metric].mean, metric)
        if row.has_subject_values(metric):
            score += _format_deviation(row.by_subject[metric], metric)
        difference = MISSING_VALUE
        if row is not reference_row:
            difference = formatting.format_estimate(row.estimate_difference(reference_row, metric), metric, True)
        cells.append([row.name, score, difference, formatting.format_p_value(p_value)])
    caption = f"{ranking.labelled_title}. One subject gives no interval and no test."
    if len(ranking.task.subjects) > 1:
        caption = (
            f"{ranking.labelled_title}. Mean ± SD over {len(ranking.task.subjects)} subjects, and the difference from "
            f"{reference_row.name} with its 95 % interval. The p-values are from paired t-tests with Holm's correction."
        )
    notes = [row.labels + row.failure_labels for row in rows]
    return format_latex_table(caption, ["Method", METRIC_HEADINGS[metric], "Difference", "p"], cells, notes)


def _format_deviation(subject_scores: Values, metric: str) -> str:
    defined_scores = subject_scores[~np.isnan(subject_scores)]
    if len(defined_scores) < 2:
        return ""
    return f" ± {formatting.format_score(float(defined_scores.std(ddof=1)), metric)}"
