"""MLflow as a view of the result files: a run for each task, method and seed."""

import gc
import io
import logging
import os
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock
from pydantic import ConfigDict

from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory, open_atomic_file
from eegboard._utils.git import get_head_commit
from eegboard._utils.hashing import compute_file_hash
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Provenance, Record, Result
from eegboard.benchmark.submission.redaction import anonymize_result

RESULT_KEY_TAG = "eegboard.result"  # ties a run to a result
SQLITE_PREFIX = "sqlite:///"
# With MLflow's defaults, a server that is down would cost four minutes.
MLFLOW_HTTP_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
MAX_TAG_LENGTH = 5000

logger = logging.getLogger(__name__)


class _ResultHeader(Record):
    model_config = ConfigDict(extra="ignore")

    status: str
    identity: str
    provenance: Provenance | None = None


@dataclass(frozen=True)
class _PendingRun:
    key: str
    result: Result
    artifact_path: Path | None
    commit: str


def log_results(paths: Sequence[Path], output_directory: Path, is_private: bool = False) -> None:
    """Create a run for each result that has none. A failure of MLflow is logged, and the next call makes up for it.

    Parameters
    ----------
    paths : sequence of Path
        Result files.
    output_directory : Path
        The directory of `mlflow.db`, which is used unless `MLFLOW_TRACKING_URI` is set.
    is_private : bool
        Whether to leave out the result file, the learning curves, the error message and all names of subjects.
    """
    uri = _get_tracking_uri(output_directory)
    try:
        logged_keys = _read_logged_keys(uri)
        path_by_key = {key: path for path in paths if (key := _read_result_key(path)) and key not in logged_keys}
        if path_by_key:
            client, database_path = _create_client(uri), _get_database_path(uri)
            with FileLock(_get_lock_path(database_path or output_directory / "mlflow")):
                for name, pending_runs in _group_by_experiment(path_by_key, is_private).items():
                    _log_experiment(client, name, pending_runs, database_path)
    except Exception as error:
        first_line = f"{uri} was not updated: {error}".partition("\n")[0]
        message = re.sub(r"//[^/@\s]*@", "//", first_line)  # removes a password
        logger.warning("MLflow at %.400s\nThe results are saved, and the next run logs them.", message)


def prepare_client(output_directory: Path) -> None:
    """Do the slow part of `log_results` in advance: import MLflow, and create the database."""
    with suppress(Exception):  # `log_results` meets the same error, and reports it
        _create_client(_get_tracking_uri(output_directory))


def _get_tracking_uri(output_directory: Path) -> str:
    escaped_path = (output_directory.absolute() / "mlflow.db").as_posix().replace("%", "%25").replace("?", "%3F")
    return os.environ.get("MLFLOW_TRACKING_URI") or SQLITE_PREFIX + escaped_path


def _get_database_path(uri: str) -> Path | None:
    if not uri.startswith(SQLITE_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(SQLITE_PREFIX).partition("?")[0])).absolute()


def _get_lock_path(database_path: Path) -> Path:
    return database_path.with_name(f".{database_path.name}.lock")


def _read_result_key(path: Path) -> str | None:
    """Return None for a file that is not a result. A maintainer's rerun has another key than the submitted result."""
    try:
        header = store.read_record(_ResultHeader, path)
    except InputError:
        return None
    key = f"{header.identity} {header.status}"
    return f"{key} verified" if header.provenance and header.provenance.verified else key


def _read_logged_keys(uri: str) -> set[str]:
    """Query a local database directly, because importing MLflow takes seconds."""
    query = """SELECT value FROM tags JOIN runs USING (run_uuid) JOIN experiments USING (experiment_id)
               WHERE key = ? AND runs.lifecycle_stage = 'active' AND status != 'RUNNING'
               AND experiments.name = coalesce(?, experiments.name)"""
    database_path = _get_database_path(uri)
    if database_path and database_path.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(database_path, timeout=20)) as connection:
            rows = connection.execute(query, [RESULT_KEY_TAG, os.environ.get("MLFLOW_EXPERIMENT_NAME") or None])
            return {key for (key,) in rows}
    return set()


def _create_client(uri: str) -> Any:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name, value in MLFLOW_HTTP_DEFAULTS.items():
        os.environ.setdefault(name, value)
    was_gc_enabled = gc.isenabled()
    gc.disable()  # garbage collection would take almost half of the import time, and free nothing
    try:
        from mlflow import MlflowClient

        logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
        if not (database_path := _get_database_path(uri)):
            return MlflowClient(uri)
        with FileLock(_get_lock_path(database_path)):
            if not database_path.exists():
                content = _get_empty_database()
                with open_atomic_file(database_path) as file:  # a kill during MLflow's migrations would corrupt it
                    file.write(content)
            return MlflowClient(uri)
    finally:
        if was_gc_enabled:
            gc.freeze()
            gc.enable()


def _get_empty_database() -> bytes:
    """Return a database with MLflow's migrations applied. It is created once for each version, and then cached."""
    from mlflow import MlflowClient

    cache_directory = get_cache_directory() / "mlflow" / version("mlflow")
    for cached_path in cache_directory.glob("*.db"):
        if compute_file_hash(cached_path) == cached_path.stem:
            return cached_path.read_bytes()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        database_path = Path(temporary_directory) / "mlflow.db"
        MlflowClient(SQLITE_PREFIX + database_path.as_posix())
        with closing(sqlite3.connect(database_path)) as connection, connection:
            connection.execute("DELETE FROM experiments")  # the default experiment names the working directory
        content = database_path.read_bytes()
        with suppress(OSError), open_atomic_file(cache_directory / f"{compute_file_hash(database_path)}.db") as file:
            file.write(content)
    return content


def _group_by_experiment(path_by_key: dict[str, Path], is_private: bool) -> dict[str, list[_PendingRun]]:
    head_commit = get_head_commit(Path.cwd())
    runs_by_experiment = defaultdict(list)
    for key, path in path_by_key.items():
        with suppress(InputError):  # the leaderboard reports an invalid file
            result = store.read_result(path)
            commit = result.provenance.commit if result.provenance else head_commit
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or f"eegboard/{result.task.dataset}/{result.task.protocol}"
            if is_private:
                runs_by_experiment[name].append(_PendingRun(key, anonymize_result(result), None, commit))
            else:
                runs_by_experiment[name].append(_PendingRun(key, result, path, commit))
    return runs_by_experiment


def _log_experiment(client: Any, name: str, pending_runs: list[_PendingRun], database_path: Path | None) -> None:
    if (experiment := client.get_experiment_by_name(name)) is None:
        artifact_uri = database_path and (database_path.parent / "mlruns" / store.make_slug(name)).as_uri()
        experiment = client.get_experiment(client.create_experiment(name, artifact_uri))
    if experiment.lifecycle_stage == "deleted":  # it still holds the name
        client.restore_experiment(experiment.experiment_id)
    run_by_key = {run.data.tags.get(RESULT_KEY_TAG): run for run in _search_runs(client, experiment.experiment_id)}
    for pending_run in pending_runs:
        run = run_by_key.get(pending_run.key)
        if run is None:
            result = pending_run.result
            end_time = result.created or datetime.now(UTC)
            start_time_ms = round(1000 * end_time.timestamp()) - _get_duration_ms(result)
            run = client.create_run(
                experiment.experiment_id, start_time_ms, _build_tags(pending_run), _build_run_name(result)
            )
        if run.info.status == "RUNNING":  # new, or left unfinished by a killed process
            _log_run(client, run.info, pending_run)


def _search_runs(client: Any, experiment_id: str) -> Iterator[Any]:
    page = client.search_runs([experiment_id])
    yield from page
    while page.token:
        page = client.search_runs([experiment_id], page_token=page.token)
        yield from page


def _log_run(client: Any, run_info: Any, pending_run: _PendingRun) -> None:
    from mlflow.entities import Metric, Param

    result = pending_run.result
    parameters = {"dataset": result.task.dataset, "protocol": result.task.protocol, "method": result.method.name}
    parameters["seed"] = str(result.seed)
    if result.shots is not None:
        parameters["shots"] = str(result.shots)
    settings = {
        f"setting.{name}" if name in parameters else name: value for name, value in result.method.settings.items()
    }
    client.log_batch(
        run_info.run_id,
        # With a constant timestamp, logging a value twice stores it once.
        metrics=[Metric(name, float(value), run_info.start_time, step) for name, step, value in _list_metrics(result)],
        params=[Param(name, str(value)) for name, value in (parameters | settings).items()],
        synchronous=True,
    )
    if pending_run.artifact_path:
        client.log_artifact(run_info.run_id, str(pending_run.artifact_path))
    with redirect_stdout(io.StringIO()):  # MLflow prints a server's links there
        status = "FINISHED" if result.status == "ok" else "FAILED"
        client.set_terminated(run_info.run_id, status, run_info.start_time + _get_duration_ms(result))


def _get_duration_ms(result: Result) -> int:
    return round(1000 * result.compute_cost().wall_seconds)


def _build_run_name(result: Result) -> str:
    method = result.method
    values = method.parameters | {name: method.settings.get(name) for name in method.changed}
    if result.shots is not None:
        values["shots"] = result.shots
    return (
        " ".join([method.name, *(f"{name}={value}" for name, value in values.items())])[:200] + f" seed={result.seed}"
    )


def _build_tags(pending_run: _PendingRun) -> dict[str, str]:
    result = pending_run.result
    tags = {
        RESULT_KEY_TAG: pending_run.key,
        "mlflow.source.git.commit": pending_run.commit,
        "author": result.method.author,
        "task_version": result.task.version,
        "subjects": ",".join(result.task.subjects),
        "lane": result.method.lane,
        "labels": "; ".join(result.task.labels + result.method.labels),
        "error": result.error,
        **result.environment,
    }
    if result.provenance:
        tags["verification"] = "verified" if result.provenance.verified else "self-reported"
    return {name: value[:MAX_TAG_LENGTH] for name, value in tags.items() if value}


def _list_metrics(result: Result) -> Iterator[tuple[str, int, float]]:
    """Yield names, steps and values. A step is a fold's index or, in a learning curve, an epoch."""
    if result.status != "ok":
        return
    for name, value in (result.summary() | result.compute_cost().model_dump()).items():
        if value is not None:
            yield name, 0, value
    fold_metrics = result.compute_fold_metrics()
    for fold_index, fold in enumerate(result.folds):
        fold_values = {name: values[fold_index] for name, values in fold_metrics.items()} | fold.cost.model_dump()
        for name, value in fold_values.items():
            if value is not None:
                yield f"fold/{name}", fold_index, value
        for curve_name, curve in fold.curves.items():
            metric_name = re.sub(r"\W+", "_", curve_name)[:200] or "curve"
            for epoch, value in enumerate(curve):
                yield f"{metric_name}/fold_{fold_index}", epoch, value
