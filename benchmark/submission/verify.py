"""`eegboard verify`: results against their predictions, their source, their task and, on request, a retraining."""

import math
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.planning.request import build_tasks
from eegboard.benchmark.planning.task import PreparedTask, Task
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Result, TaskInfo
from eegboard.benchmark.results.versions import find_outdated_components
from eegboard.benchmark.submission.board_config import find_board_directory, read_board_config, resolve_dataset_path
from eegboard.benchmark.submission.retraining import retrain_folds
from eegboard.benchmark.submission.source import find_published_source, has_changed_source
from eegboard.datasets.registry import DATASETS
from eegboard.methods.registry import get_builtin_methods

Status = Literal["ok", "out of date", "not comparable", "not checked", "FAILED"]
TASK_COMPONENTS = {"dataset", "preprocessing", "protocol"}
# Where the data lay, the notes that name its files, the fields that are compared separately, and cue times.
UNCOMPARED_TASK_FIELDS = {"origin", "options", "left_out", "version", "dataset_subjects", "onset"}
FORMAT_1_TASK_FIELDS = ("dataset", "protocol", "target", "classes", "subjects", "folds", "simulated", "y", "subject")


@dataclass(frozen=True)
class VerifyOptions:
    """The options of `eegboard verify`.

    Attributes
    ----------
    datasets : sequence of str
        The directories and Python files of tasks that are neither built in nor declared in `board.toml`.
    with_data : bool
        Whether to rebuild each task from its recordings.
    offline : bool
        Whether missing recordings are reported in place of being downloaded.
    retrain_count : int
        The number of folds to retrain. Code that a result names runs only if this is above 0.
    install_dependencies : bool
        Whether to install the dependencies of the submissions that are retrained.
    is_new_submission : bool
        Whether the results come from a pull request, and so must not be marked as verified.
    """

    datasets: Sequence[str] = ()
    with_data: bool = True
    offline: bool = False
    retrain_count: int = 0
    install_dependencies: bool = False
    is_new_submission: bool = False


@dataclass
class VerificationReport:
    """The outcome for one file.

    Attributes
    ----------
    path : Path
    status : {"ok", "out of date", "not comparable", "not checked", "FAILED"}
    messages : list of str
    """

    path: Path
    status: Status = "ok"
    messages: list[str] = field(default_factory=list)

    def add_messages(self, status: Status, *messages: str) -> None:
        """Append `messages` and, if there are any, set `status`. A failure is never overridden."""
        self.messages += messages
        if messages and status != "ok" and self.status != "FAILED":
            self.status = status


class DownloadAttempt(BaseException):
    """Raised in place of a network connection. It is no `Exception`, so that a downloader does not retry."""


def verify_results(paths: Sequence[Path], options: VerifyOptions) -> Iterator[VerificationReport]:
    """Yield a report on each of the result files `paths`."""
    tasks: dict[str, Task] = {}
    for path in paths:
        report = VerificationReport(path)
        try:
            with _block_downloads(options.offline):
                _verify_result(store.read_result(path, with_extras=False), report, options, tasks)
        except DownloadAttempt:
            message = "Its trials, labels and folds were not checked: that needs a download, and --offline is set."
            report.add_messages("not checked", message)
        except InputError as error:
            report.add_messages("FAILED", str(error).replace(f"{path} ", "It ", 1))
        yield report


def _verify_result(result: Result, report: VerificationReport, options: VerifyOptions, tasks: dict[str, Task]) -> None:
    board_directory = find_board_directory(report.path)
    report.add_messages("FAILED", *_check_result_consistency(result))
    report.add_messages("FAILED", *_check_provenance(result, board_directory, options.is_new_submission))
    outdated_components = find_outdated_components(result)
    if outdated_components:
        message = f"The version of its {' and '.join(outdated_components)} has been raised. Run it again."
        report.add_messages("out of date", message)
    if result.status != "ok":
        report.add_messages("ok", "It records a run that did not finish, and claims no score.")
    if result.status != "ok" or report.status == "FAILED" or not options.with_data:
        return
    if TASK_COMPONENTS.intersection(outdated_components):
        report.add_messages("out of date", "Only the file itself was checked, because its task no longer exists.")
        return

    info = result.task
    origin = _locate_dataset(info, board_directory, options)
    subjects = info.subjects + info.empty_subjects
    shots = None if info.max_shots is None else [result.shots or 0, info.max_shots]
    task_key = compute_hash(origin, info.protocol, subjects, info.options, shots)
    if task_key not in tasks:
        (tasks[task_key],) = build_tasks([origin], [info.protocol], subjects, info.options, shots)
    prepared = tasks[task_key].prepare_trials()
    if info.version != prepared.info.version and result.created is None:
        report.add_messages("out of date", "It is of format 1, which identified a task by another hash. Run it again.")
    elif info.version != prepared.info.version:
        message = f"It is from another version of the task ({info.version}; here it is {prepared.info.version})."
        report.add_messages("FAILED", f"{message} Run it again.")
        return
    # A lab's dataset grows, which changes nothing about a result on the earlier subjects.
    check_subject_count = origin in DATASETS or options.is_new_submission
    report.add_messages("FAILED", *_check_task(result, prepared, check_subject_count))
    if options.retrain_count and report.status == "ok":
        outcome = retrain_folds(
            result, board_directory, tasks[task_key], options.retrain_count, options.install_dependencies
        )
        report.add_messages(*outcome)


def _check_result_consistency(result: Result) -> Iterator[str]:
    recomputed_metrics = result.summary()
    for name in recomputed_metrics | result.metrics:
        stated_value, recomputed_value = result.metrics.get(name), recomputed_metrics.get(name)
        if stated_value is None or recomputed_value is None:
            is_equal = stated_value == recomputed_value
        else:
            is_equal = math.isclose(stated_value, recomputed_value, abs_tol=1e-9)
        if not is_equal:
            yield f"It states {name} {stated_value}, and its predictions give {recomputed_value}."
    expected_identity = compute_hash([fold.identity for fold in result.folds])
    if result.status == "ok" and result.identity != expected_identity:
        yield f"Its identity {result.identity!r} does not match the hash of its fold identities, {expected_identity!r}."
    method, builtin_method = result.method, get_builtin_methods().get(result.method.origin)
    if builtin_method is None:
        if method.control:
            yield "It claims to be a control, which only built-in methods are."
    elif (method.name, method.control) != (builtin_method.name, builtin_method.control):
        yield f"Its name or role is not that of the built-in {builtin_method.name}."
    elif (method.lane == "adaptive") != builtin_method.adapts:
        yield f"Its lane is not that of the built-in {builtin_method.name}."


def _check_provenance(result: Result, board_directory: Path | None, is_new_submission: bool) -> Iterator[str]:
    provenance, origin = result.provenance, result.method.origin
    if is_new_submission and provenance is None:
        yield "It has no provenance. Create it with `eegboard submit`."
    if is_new_submission and result.is_verified:
        yield "It sets provenance.verified, which only the maintainer's `eegboard rerun` may."
    source_path = board_directory and find_published_source(origin, board_directory)
    if source_path is None or not (source_path.parent.parent / "methods").is_dir():
        if is_new_submission and origin not in get_builtin_methods() and not origin.startswith("braindecode:"):
            yield f"Its method {origin!r} is neither built in nor among the board's methods."
    elif not source_path.exists():
        yield f"Its source {origin} has been removed."
    elif has_changed_source(result, board_directory):
        yield f"It is out of date: {origin} is not the source that was scored. Submit it again with --replace."


def _check_task(result: Result, prepared: PreparedTask, check_subject_count: bool) -> Iterator[str]:
    names = [name for name in TaskInfo.model_fields if name not in UNCOMPARED_TASK_FIELDS]
    if check_subject_count:
        names.append("dataset_subjects")
    if result.created is None:
        names = list(FORMAT_1_TASK_FIELDS)
    for name in names:
        if not np.array_equal(getattr(result.task, name), getattr(prepared.info, name)):
            yield f"Its task.{name} is not the task's."
    for fold, expected_fold in zip(result.folds, prepared.folds, strict=False):
        if fold.name != expected_fold.name or not np.array_equal(fold.test, expected_fold.test):
            yield f"Its fold {fold.name} does not score the test trials of the task's fold {expected_fold.name}."


def _locate_dataset(info: TaskInfo, board_directory: Path | None, options: VerifyOptions) -> str:
    """Return the value of `--dataset` on this machine. A Python file that only the result names is not trusted."""
    for name in options.datasets:
        if Path(name).resolve().name == Path(info.origin).name:
            return name
    if info.origin in DATASETS or info.origin.startswith("moabb:"):
        return info.origin
    if not info.origin:
        raise InputError("Its data was passed to `evaluate`, so the task cannot be rebuilt. Use --no-data.")
    if board_directory and (config := read_board_config(board_directory)):
        for task_config in config.task:
            if declared_name := task_config.find_dataset(info):
                return resolve_dataset_path(declared_name, board_directory)
    if Path(info.origin).is_dir() or (options.retrain_count and Path(info.origin).is_file()):
        return info.origin
    raise InputError(f"Its data is {info.origin}. Say where that is with --dataset, or use --no-data.")


@contextmanager
def _block_downloads(is_offline: bool) -> Iterator[None]:
    """Each dataset and library has its own downloader, and all of them resolve a host name first."""

    def refuse_connection(*arguments: Any, **keywords: Any) -> None:
        raise DownloadAttempt

    with ExitStack() as stack:
        if is_offline:
            stack.enter_context(patch.object(socket, "getaddrinfo", refuse_connection))
            stack.enter_context(patch.dict(os.environ, HF_HUB_OFFLINE="1"))  # inherited by the workers
        yield
