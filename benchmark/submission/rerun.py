"""`eegboard rerun`: the maintainer computes what a declared board lacks, holds out of date or holds self-reported."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from eegboard._utils import markdown
from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.benchmark.execution.runner import FoldExecutor
from eegboard.benchmark.planning.experiment import Experiment, plan_experiments
from eegboard.benchmark.planning.task import Task
from eegboard.benchmark.planning.variants import resolve_search_settings
from eegboard.benchmark.results.result import Result
from eegboard.benchmark.submission.board import Board, Submission
from eegboard.benchmark.submission.board_config import BoardTaskConfig
from eegboard.benchmark.submission.source import (
    SubmissionSource,
    find_published_source,
    list_published_sources,
    read_source,
)
from eegboard.methods.contract import Method, TrainingSet
from eegboard.methods.registry import find_methods, get_builtin_methods, get_plugin_entry_points

LOAD_TIMEOUT_SECONDS = 600
LOAD_PROGRAM = """
import contextlib, pathlib, sys
from eegboard.methods.adapters.discovery import load_file_methods
with contextlib.suppress(Exception):
    load_file_methods(pathlib.Path(sys.argv[1]))
print("\\nloaded")
"""
DECLARED_FIELDS = ("author", "reference", "pretraining")


@dataclass
class RerunPlan:
    """The work of `rerun`.

    Attributes
    ----------
    submissions : dict of Experiment to Submission
        The experiments to run.
    reasons : dict of Experiment to str
        For each, "missing", "out of date", "failed" or "self-reported".
    obsolete_paths : list of Path
        The results that are removed once the experiments have run.
    errors : list of str
        Why some methods or tasks could not be planned. Their results are not changed.
    """

    submissions: dict[Experiment, Submission] = field(default_factory=dict)
    reasons: dict[Experiment, str] = field(default_factory=dict)
    obsolete_paths: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def plan_rerun(board: Board, method_names: Sequence[str], device: str, install_dependencies: bool) -> RerunPlan:
    """Compare a declared board with its results. This reads the recordings and imports the submitted files.

    Parameters
    ----------
    board : Board
    method_names : sequence of str
        Names of methods, or of their files in the board's `methods`. Empty for all methods.
    device : {"auto", "cpu", "cuda"}
    install_dependencies : bool
        Whether to install the declared dependencies that are missing.

    Returns
    -------
    RerunPlan

    Raises
    ------
    InputError
        If the board has no `board.toml`, or none of its methods has a name in `method_names`.
    """
    if board.config is None:
        raise InputError(f"{board.directory} has no board.toml. Create one with `eegboard init`, or give --board.")
    plan, results = RerunPlan(), board.read_results()
    all_baselines = [*board.config.baselines, *(name for task in board.config.task for name in task.baselines or ())]
    submissions = []
    for source_key in _select_sources(board, all_baselines, results, method_names):
        try:
            submissions.append(_load_submission(source_key, board, results, install_dependencies))
        except InputError as error:
            plan.errors.append(str(error))
    for task_config in board.config.task:
        task_baselines = board.config.baselines if task_config.baselines is None else task_config.baselines
        try:
            for task in board.build_declared_tasks(task_config):
                task_results = {
                    path: result for path, result in results.items() if _is_on_task(result, task, task_config)
                }
                for submission in submissions:
                    origin = submission.methods[0].origin
                    has_results = any(result.method.origin == origin for result in task_results.values())
                    if origin not in all_baselines or origin in task_baselines or has_results:
                        _plan_submission(plan, submission, task, task_config, task_results, results, device)
        except InputError as error:
            plan.errors.append(f"{', '.join(task_config.dataset)}: {error}")
    return plan


def execute_rerun(board: Board, plan: RerunPlan, executor: FoldExecutor) -> list[Result]:
    """Run `plan`, publish its results as verified, and remove the obsolete results. A failure is published too."""
    results = board.compute_results(plan.submissions, executor, is_verified=True) if plan.submissions else []
    written_paths = [board.publish_result(result) for result in results if result.status != "not applicable"]
    obsolete_paths = [path for path in dict.fromkeys(plan.obsolete_paths) if path not in written_paths]
    board.remove_results(obsolete_paths, "the board's declared tasks and methods no longer give it")
    return results


def format_rerun_plan(plan: RerunPlan, published_results: Sequence[Result]) -> str:
    """Return a Markdown table of the experiments in `plan`, with CPU times estimated from `published_results`."""
    rows, estimates = [], []
    for experiment, reason in plan.reasons.items():
        task = experiment.prepared.info
        name = " ".join(
            [experiment.method.name, *(f"{key}={experiment.settings[key]}" for key in experiment.info.changed)]
        )
        seconds = _estimate_cpu_seconds(experiment, published_results)
        estimate = "unknown" if seconds is None else f"{seconds:.0f}"
        rows.append([f"{task.dataset} / {task.protocol}", name, experiment.seed, task.folds, reason, estimate])
        estimates.append(seconds)
    total = f"Results to compute: {len(rows)}. Estimated CPU time: {sum(filter(None, estimates)) / 60:.1f} min"
    if None in estimates:
        total += f", plus {estimates.count(None)} results whose method has no earlier result"
    table = markdown.format_table(["Task", "Method", "Seed", "Folds", "Why", "CPU s"], rows) if rows else ""
    return f"{table}\n\n{total}. Results to replace or remove: {len(set(plan.obsolete_paths))}.".strip()


def _select_sources(
    board: Board, baselines: list[str], results: Mapping[Path, Result], method_names: Sequence[str]
) -> list[str | Path]:
    """Return the names of built-in or installed methods, and the paths of submissions. No other path is executed."""
    aliases: dict[str | Path, set[str]] = {name: {name} for name in baselines}
    for path in list_published_sources(board.directory):
        aliases[path] = {str(path), path.name, path.stem, path.stem.replace("_", "-")}
    for result in results.values():
        origin = result.method.origin
        source_path = find_published_source(origin, board.directory)
        if source_path is not None and source_path in aliases:
            aliases[source_path].add(result.method.name)
        elif (
            origin in get_builtin_methods() or origin in get_plugin_entry_points() or origin.startswith("braindecode:")
        ):
            aliases.setdefault(origin, set()).update({origin, result.method.name})
    for name in method_names:
        if name in get_builtin_methods():
            aliases.setdefault(name, {name})
        if not any(name in names for names in aliases.values()):
            raise build_unknown_name_error("method", name, sorted(set().union(*aliases.values())))
    return [key for key, names in aliases.items() if not method_names or names.intersection(method_names)]


def _load_submission(
    source_key: str | Path, board: Board, results: Mapping[Path, Result], install_dependencies: bool
) -> Submission:
    if isinstance(source_key, str):
        return Submission(find_methods(source_key))
    source = read_source(source_key)
    if install_dependencies:
        source.install_dependencies()
    dependencies = source.get_dependency_versions()  # a missing package is no fault of the submission
    origin = source.get_origin(board.directory)
    try:
        if not any(result.status == "ok" and _is_verified(result, source.source_hash) for result in results.values()):
            _check_loading_terminates(source, board)
        submission = board.load_submission(source, {})
        for result in results.values():
            is_same_name = any(method.name == result.method.name for method in submission.methods)
            if is_same_name and find_published_source(result.method.origin, board.directory) not in (source_key, None):
                raise InputError(f"{source.name}: the name {result.method.name} is taken by {result.method.origin}.")
    except InputError as error:
        failing_method = Method(partial(_raise_load_error, str(error)), source.name, zero_shot=True, origin=origin)
        return Submission([failing_method], source, dependencies)
    return replace(submission, methods=[_restore_declarations(method, results) for method in submission.methods])


def _raise_load_error(message: str, train: TrainingSet) -> None:
    raise InputError(message)


def _check_loading_terminates(source: SubmissionSource, board: Board) -> None:
    """Import `source` in a subprocess first, because a crash or a hang in this process would stop all other methods."""
    command = [sys.executable, "-P", "-c", LOAD_PROGRAM, str(source.write_snapshot(board.output_directory))]
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LOAD_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(f"Importing {source.name} took more than {LOAD_TIMEOUT_SECONDS} s.") from None
    if b"loaded" not in process.stdout.splitlines():
        raise InputError(f"Importing {source.name} ended the process with exit status {process.returncode}.")


def _restore_declarations(method: Method, results: Mapping[Path, Result]) -> Method:
    """Keep the values that were given as options of `submit`, which only the published results hold."""
    for result in results.values():
        if (result.method.origin, result.method.name) == (method.origin, method.name):
            values = {name: getattr(result.method, name) or getattr(method, name) for name in DECLARED_FIELDS}
            return replace(method, **values)
    return method


def _is_on_task(result: Result, task: Task, task_config: BoardTaskConfig) -> bool:
    """Return whether `result` is on the declared `task`, or on an earlier version that had a withdrawn subject."""
    if (result.task.dataset, result.task.protocol) != (task.dataset.name, task.protocol.name):
        return False
    if result.task.version == task.prepare_trials().info.version or task_config.is_matching(result.task):
        return True
    return not set(result.task.subjects) <= set(task.dataset.subjects)


def _plan_submission(
    plan: RerunPlan,
    submission: Submission,
    task: Task,
    task_config: BoardTaskConfig,
    task_results: Mapping[Path, Result],
    all_results: Mapping[Path, Result],
    device: str,
) -> None:
    origin, method_names = submission.methods[0].origin, {method.name for method in submission.methods}
    # A result that uses one of these names under another origin is replaced too, unless the maintainer computed it.
    previous_results = {
        path: result
        for path, result in task_results.items()
        if result.method.origin == origin or (result.method.name in method_names and not result.is_verified)
    }
    for method in submission.methods:
        for changed_settings in _list_variants(method, list(previous_results.values()), list(all_results.values())):
            variant_results = {
                path: result
                for path, result in previous_results.items()
                if result.method.name == method.name and _get_changed_settings(result) == changed_settings
            }
            try:
                (settings,) = resolve_search_settings([method], changed_settings)
                experiments = plan_experiments(task, method, settings, task_config.get_seeds(method.name), device)
            except Exception as error:  # a submission's `precheck` may raise any exception
                plan.errors.append(f"{method.name} on {task.dataset.name} / {task.protocol.name}: {error}")
                previous_results = {
                    path: result for path, result in previous_results.items() if path not in variant_results
                }
                continue
            for experiment in experiments:
                if experiment.skip_reason:
                    continue
                states = {
                    path: _get_result_state(result, experiment, submission)
                    for path, result in variant_results.items()
                    if (result.seed, result.shots) == (experiment.seed, experiment.shots)
                }
                if current_paths := [path for path, state in states.items() if state == "current"]:
                    del previous_results[current_paths[0]]
                else:
                    plan.submissions[experiment] = submission
                    plan.reasons[experiment] = next(iter(states.values()), "missing")
    plan.obsolete_paths += previous_results


def _list_variants(method: Method, task_results: list[Result], all_results: list[Result]) -> list[dict[str, Any]]:
    """Return the changed settings of each row of `method` on a task. An empty dictionary means the defaults."""

    def list_changed_settings(results: list[Result]) -> list[dict[str, Any]]:
        variants: list[dict[str, Any]] = []
        for result in results:
            if result.method.name == method.name and _get_changed_settings(result) not in variants:
                variants.append(_get_changed_settings(result))
        return variants

    board_variants = list_changed_settings(all_results)
    if method.origin in get_builtin_methods() or not method.parameters or {} in board_variants or not board_variants:
        task_variants = list_changed_settings(task_results) if method.parameters else []
        return [{}, *filter(None, task_variants)]
    return board_variants  # it was submitted with `--set`


def _get_result_state(result: Result, experiment: Experiment, submission: Submission) -> str:
    source_hash = result.provenance.source_hash if result.provenance else submission.source_hash
    stored_versions = (result.task.version, result.versions, source_hash)
    if stored_versions != (experiment.prepared.info.version, experiment.versions, submission.source_hash):
        return "out of date"
    if result.status != "ok":
        return "failed"
    return "current" if _is_verified(result, submission.source_hash) else "self-reported"


def _is_verified(result: Result, source_hash: str) -> bool:
    provenance = result.provenance
    return provenance is not None and provenance.verified and provenance.source_hash == source_hash


def _get_changed_settings(result: Result) -> dict[str, Any]:
    return {name: result.method.settings.get(name) for name in result.method.changed}


def _estimate_cpu_seconds(experiment: Experiment, results: Sequence[Result]) -> float | None:
    """Scale the method's CPU time in earlier results, on the same dataset if possible, by trials times folds."""
    task = experiment.prepared.info
    method_results = [
        result for result in results if result.status == "ok" and result.method.name == experiment.method.name
    ]
    dataset_results = [result for result in method_results if result.task.dataset == task.dataset]
    protocol_results = [result for result in dataset_results if result.task.protocol == task.protocol]
    rates = [
        result.compute_cost().cpu_seconds / (len(result.task.y) * result.task.folds)
        for result in protocol_results or dataset_results or method_results
    ]
    return fmean(rates) * len(task.y) * task.folds if rates else None
