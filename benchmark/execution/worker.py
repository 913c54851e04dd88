"""Supervision of a process that runs folds one after another, so that a crash or a hang costs one fold at most."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil

from eegboard.benchmark.execution import worker_process
from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.worker_process import SerializedJob, send_message
from eegboard.benchmark.results.result import FoldResult

STARTUP_TIMEOUT_SECONDS = 600  # for importing a method's libraries, which a fold's timeout does not cover
MAX_ATTEMPTS = 2  # the cause of a process's death may lie outside the fold
ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    "LOKY_MAX_CPU_COUNT": "1",  # the value of n_jobs=-1 in scikit-learn
    "PYTHONHASHSEED": "0",
    # glibc would otherwise return each large tensor to the kernel, and page it in again at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


class Worker:
    """A process that starts with its first job, and again after it has died.

    Parameters
    ----------
    timeout_seconds : float or None
        The time that one fold may take.
    environment : mapping of str to str, optional
        Environment variables to set in the process.
    """

    def __init__(self, timeout_seconds: float | None = None, environment: Mapping[str, str] | None = None) -> None:
        self.timeout_seconds = timeout_seconds
        self.environment = ENVIRONMENT | dict(environment or {})
        self._process: Any = None
        self._module_directory = ""
        self._is_closed = False
        self._owner: tuple[str, str] | None = None
        self._process_lock = threading.Lock()

    def preload_libraries(self, libraries: tuple[str, ...]) -> None:
        """Have the process import `libraries`, without waiting for that."""
        with suppress(OSError):
            send_message(libraries, self._get_or_start_process().stdin)

    def run_job(self, job: FoldJob | SerializedJob) -> FoldResult | Failure:
        """Run one fold in the process, and wait for its output."""
        serialized_job = SerializedJob.create_from_job(job) if isinstance(job, FoldJob) else job
        if isinstance(serialized_job, Failure):
            return serialized_job
        if self._owner not in (None, serialized_job.owner):  # a user's method may have changed a library's globals
            self._stop_process()
        self._owner = serialized_job.owner
        exit_status = None
        for _ in range(MAX_ATTEMPTS):
            try:
                process = self._get_or_start_process()
                send_message(serialized_job, process.stdin)
                _receive_message(process, STARTUP_TIMEOUT_SECONDS if self.timeout_seconds else None)
                output: FoldResult | Failure = _receive_message(process, self.timeout_seconds)
            except TimeoutError:
                self._stop_process()
                return Failure("failed", f"It ran past the limit of {self.timeout_seconds:g} s for a fold.")
            except (EOFError, BrokenPipeError, ValueError, pickle.UnpicklingError):
                exit_status = self._stop_process()
            else:
                if isinstance(output, Failure) and output.traceback:  # the exception may have left the GPU unusable
                    self._stop_process()
                return output
        return Failure("failed", f"Its process died twice (exit status {exit_status}): a crash, or too little memory.")

    def close(self) -> None:
        """Kill the process. Another thread may call this, to end a fold at once."""
        self._is_closed = True
        self._stop_process()

    def _get_or_start_process(self) -> Any:
        with self._process_lock:
            if self._is_closed:
                raise BrokenPipeError
            if self._process is None:
                self._module_directory = tempfile.mkdtemp(prefix="eegboard-worker-")
                program = (
                    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "  # the parent handles Ctrl-C
                    f"sys.path[:] = {list(map(str, sys.path))!a}; "
                    f"from {worker_process.__name__} import serve_requests; serve_requests({self._module_directory!a})"
                )
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", program],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | self.environment,
                )
            return self._process

    def _stop_process(self) -> int | None:
        """Kill the process, and return its exit status."""
        with self._process_lock:
            process, self._process = self._process, None
            module_directory = self._module_directory
        if process is None:
            return None
        _kill_process_tree(process)
        with suppress(OSError), process:  # closes the pipes
            pass
        shutil.rmtree(module_directory, ignore_errors=True)
        return process.wait()


def _receive_message(process: Any, timeout_seconds: float | None) -> Any:
    timed_out = threading.Event()

    def handle_timeout() -> None:
        timed_out.set()
        _kill_process_tree(process)

    timer = threading.Timer(min(timeout_seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), handle_timeout)
    timer.daemon = True
    timer.start()
    try:
        return pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        if timed_out.is_set():
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()


def _kill_process_tree(process: "subprocess.Popen[bytes]") -> None:
    children: list[psutil.Process] = []
    with suppress(psutil.Error):
        if process.poll() is None:
            children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
