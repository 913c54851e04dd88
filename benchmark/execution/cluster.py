"""Folds on a Dask cluster. Each thread of a Dask worker passes them to a `Worker`, as a local run does.

No disk needs to be shared. A Dask worker that lacks a fold's signals or method reports that and is sent them once, so a
worker that joins late or replaces a dead one needs no special handling.
"""

import hashlib
import io
import logging
import pickle
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from eegboard._utils.code.code_dependencies import find_changed_modules
from eegboard._utils.errors import InputError
from eegboard.benchmark.execution.device import resolve_device
from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.worker import Worker
from eegboard.benchmark.execution.worker_process import SerializedJob
from eegboard.benchmark.results.environment import get_library_versions
from eegboard.benchmark.results.result import FoldResult

try:
    import distributed
except ImportError:
    raise InputError("A scheduler needs Dask. In eegboard's directory, run: pip install '.[cluster]'") from None

CONNECTION_TIMEOUT_SECONDS = 10
CHUNK_BYTES = 1 << 25
MAX_UPLOAD_ATTEMPTS = 3  # for each Dask worker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RemoteJob:
    run_id: str
    serialized_job: SerializedJob  # without the parts that all folds of an experiment share
    shared_file_name: str  # the file that holds those parts
    library_versions: Mapping[str, str]
    timeout_seconds: float | None


@dataclass(frozen=True)
class _MissingFiles:
    worker_address: str
    file_names: list[str]


class Cluster:
    """A Dask cluster that runs folds. It connects when it is first used.

    Parameters
    ----------
    address : str
        The scheduler's address.
    jobs : int or None
        The number of folds to submit at once. By default it is twice the number of threads in the cluster.
    timeout_seconds : float or None
        The time that one fold may take.
    """

    def __init__(self, address: str, jobs: int | None, timeout_seconds: float | None) -> None:
        self.address, self.jobs, self.timeout_seconds = address, jobs, timeout_seconds
        self._run_id = uuid.uuid4().hex
        self._upload_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._upload_failures: Counter[str] = Counter()
        self._shared_parts: dict[tuple[int, ...], tuple[SerializedJob, str] | Failure] = {}
        self._files: dict[str, Path | bytes] = {}
        self._serialization_lock = threading.Lock()

    @cached_property
    def client(self) -> Any:
        """The Dask client."""
        try:
            client = distributed.Client(self.address, timeout=CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self.address}: {error}") from error
        if not client.nthreads():
            logger.info("Waiting for workers to join %s.", self.address)
        return client

    @property
    def size(self) -> int:
        """More folds than the cluster can run, so that no worker waits and an adaptive cluster has a reason to grow."""
        client = self.client
        try:
            return self.jobs or 2 * max(1, sum(client.nthreads().values()))
        except Exception as error:
            raise self._build_disconnection_error() from error

    def resolve_device(self, device: str) -> str:
        """Return "cpu" or "cuda", as a worker of the cluster resolves `device`."""
        return device if device == "cpu" else self._submit_and_wait(resolve_device, device)

    def preload_libraries(self, libraries: tuple[str, ...]) -> None:
        """Do nothing, since a Dask worker starts its process with its first fold."""

    def open(self, fold_count: int, data_bytes: int, devices: Sequence[str]) -> None:
        """Connect to the scheduler."""
        logger.debug("Connected to %s.", self.client)

    def run_job(self, job: FoldJob) -> FoldResult | Failure:
        """Run one fold on the cluster, and wait for its output."""
        remote_job = self._build_remote_job(job)
        if isinstance(remote_job, Failure):
            return remote_job
        placement: dict[str, Any] = {}
        while True:
            try:
                reply = self._submit_and_wait(_run_remote_job, remote_job, **placement)
            except distributed.KilledWorker:
                return Failure("failed", "Several Dask workers died while running it, possibly from too little memory.")
            if not isinstance(reply, _MissingFiles):
                return reply
            placement = {"workers": [reply.worker_address], "allow_other_workers": True}
            self._upload_files(reply)

    def close(self) -> None:
        """Stop this run's processes on the workers, and disconnect."""
        if client := vars(self).get("client"):
            if client.status == "running":
                with suppress(Exception):
                    client.run(
                        _close_workers, self._run_id, on_error="ignore", callback_timeout=CONNECTION_TIMEOUT_SECONDS
                    )
            client.close()

    def _submit_and_wait(self, function: Any, argument: Any, **placement: Any) -> Any:
        try:
            return self.client.submit(function, argument, pure=False, **placement).result()
        except CancelledError as error:
            raise self._build_disconnection_error() from error
        except ImportError as error:
            raise InputError(f"Install eegboard on the workers of {self.address}: {error}") from error

    def _build_remote_job(self, job: FoldJob) -> _RemoteJob | Failure:
        experiment_key = id(job.method), id(job.settings), id(job.priors)
        with self._serialization_lock:
            if experiment_key not in self._shared_parts:
                self._shared_parts[experiment_key] = self._serialize_shared_parts(job)
        shared_parts = self._shared_parts[experiment_key]
        if isinstance(shared_parts, Failure):
            return shared_parts
        self._files[job.signals.path.name] = job.signals.path
        serialized_job, file_name = shared_parts
        code = replace(job.code, sources={})
        small_job = replace(job, method=serialized_job.job.method, settings={}, code=code, priors={})
        serialized_job = replace(serialized_job, job=small_job, payload=b"")
        return _RemoteJob(self._run_id, serialized_job, file_name, get_library_versions(), self.timeout_seconds)

    def _serialize_shared_parts(self, job: FoldJob) -> tuple[SerializedJob, str] | Failure:
        serialized_job = SerializedJob.create_from_job(job)
        if isinstance(serialized_job, Failure):
            return serialized_job
        content = pickle.dumps((serialized_job.payload, job.code, job.priors))
        file_name = f"{hashlib.sha256(content).hexdigest()}.method"
        self._files[file_name] = content
        return serialized_job, file_name

    def _upload_files(self, missing_files: _MissingFiles) -> None:
        address = missing_files.worker_address
        with self._upload_locks[address]:
            try:
                for name in self.client.run(_find_missing_files, missing_files.file_names, workers=[address])[address]:
                    self._upload_file(name, address)
            except (OSError, KeyError) as error:  # if the worker has died, the fold goes to another
                self._upload_failures[address] += 1
                if self._upload_failures[address] >= MAX_UPLOAD_ATTEMPTS and address in self.client.nthreads():
                    raise InputError(f"The trials cannot be sent to the Dask worker {address}: {error}") from error

    def _upload_file(self, name: str, address: str) -> None:
        source = self._files[name]
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            while True:
                offset, chunk = file.tell(), file.read(CHUNK_BYTES)
                self.client.run(_write_chunk, self._run_id, name, offset, chunk, workers=[address])
                if len(chunk) < CHUNK_BYTES:
                    return

    def _build_disconnection_error(self) -> InputError:
        return InputError(f"The Dask scheduler at {self.address} is gone. Finished folds are saved: run again.")


# The functions below run on a Dask worker.

_WORKERS_BY_THREAD: dict[int, tuple[str, Worker]] = {}  # the run that each thread last served, and its process


def _run_remote_job(remote_job: _RemoteJob) -> FoldResult | Failure | _MissingFiles:
    dask_worker, job = distributed.get_worker(), remote_job.serialized_job.job
    _check_installation(remote_job, dask_worker.address)
    if file_names := _find_missing_files([job.signals.path.name, remote_job.shared_file_name], dask_worker):
        return _MissingFiles(dask_worker.address, file_names)
    directory = _get_local_directory(dask_worker)
    payload, code, priors = pickle.loads((directory / remote_job.shared_file_name).read_bytes())
    signals = replace(job.signals, path=directory / job.signals.path.name)
    stage_directory = job.stage_directory and directory / job.stage_directory.name
    job = replace(job, code=code, priors=priors, signals=signals, stage_directory=stage_directory)
    thread_id = threading.get_ident()
    run_id, worker = _WORKERS_BY_THREAD.get(thread_id, ("", Worker()))
    if run_id != remote_job.run_id:
        worker.close()
        worker = Worker(remote_job.timeout_seconds)
        _WORKERS_BY_THREAD[thread_id] = remote_job.run_id, worker
    return worker.run_job(replace(remote_job.serialized_job, job=job, payload=payload))


def _check_installation(remote_job: _RemoteJob, address: str) -> None:
    """A fold's cache key names the client's code and libraries, so the worker must have the same. Builds may differ."""
    get_library_versions.cache_clear()
    installed_versions = get_library_versions()
    differences = find_changed_modules(remote_job.serialized_job.job.code.files)
    for name, version in remote_job.library_versions.items():
        if version.split("+")[0] != installed_versions[name].split("+")[0]:
            differences.append(name)
    if differences:
        raise InputError(
            f"The Dask worker {address} has another version of {', '.join(differences)}. Install the same."
        )


def _get_local_directory(dask_worker: Any) -> Path:
    """Return a directory that Dask deletes when the worker exits.

    Dask adds `local_directory` to `sys.path`, so the name must not be that of a package: a directory named
    `eegboard` would shadow an editable installation.
    """
    directory = Path(dask_worker.local_directory).absolute() / "eegboard-inputs"
    directory.mkdir(exist_ok=True)
    return directory


def _find_missing_files(file_names: list[str], dask_worker: Any) -> list[str]:
    return [name for name in file_names if not (_get_local_directory(dask_worker) / name).is_file()]


def _write_chunk(run_id: str, name: str, offset: int, chunk: bytes, dask_worker: Any) -> None:
    """The file is renamed to `name` with its last chunk, which is the first that is not full."""
    temporary_path = _get_local_directory(dask_worker) / f"{name}.{run_id}.part"
    with temporary_path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(chunk)
    if len(chunk) < CHUNK_BYTES:
        temporary_path.replace(temporary_path.with_name(name))


def _close_workers(run_id: str) -> None:
    for worker_run_id, worker in list(_WORKERS_BY_THREAD.values()):
        if worker_run_id == run_id:
            worker.close()
