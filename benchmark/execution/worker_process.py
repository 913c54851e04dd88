"""The main loop of a worker process: jobs arrive on standard input, and outputs leave on standard output."""

import gc
import os
import pickle
import queue
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, BinaryIO, Self

from eegboard._utils.code.input_files import record_input_files
from eegboard._utils.code.source_importer import export_module_sources, register_module_sources
from eegboard._utils.code.user_modules import import_user_module
from eegboard._utils.errors import InputError, NotApplicable
from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.fold import import_libraries, run_fold
from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.scoring import ContractError
from eegboard.benchmark.results.environment import get_hardware_info
from eegboard.benchmark.results.result import FoldResult


@dataclass(frozen=True)
class SerializedJob:
    """A job that can be passed on without running any of the user's code.

    Attributes
    ----------
    job : FoldJob
        The job without its method and settings.
    payload : bytes
        The method and the settings, pickled.
    owner : (str, str) or None
        The name and the origin of a user's method, which gets worker processes of its own.
    """

    job: FoldJob
    payload: bytes
    owner: tuple[str, str] | None

    @classmethod
    def create_from_job(cls, job: FoldJob) -> Self | Failure:
        """Return `job` with its method and settings pickled, or a failure if they cannot be."""
        method = job.method
        try:
            payload = serialize_object((replace(method, precheck=None), job.settings))
        except Exception as error:
            return Failure("failed", f"It cannot be sent to a worker process: {error}. Create that inside the method.")
        owner = (method.name, method.origin) if method.has_user_code else None
        return cls(replace(job, method=None, settings={}), payload, owner)  # type: ignore[arg-type]


def send_message(message: object, pipe: IO[bytes]) -> None:
    """Pickle `message` into `pipe`."""
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve_requests(module_directory: str) -> None:
    """Handle requests until the parent process exits. A request is a job, or the names of libraries to import.

    Parameters
    ----------
    module_directory : str
        An empty directory, through which the processes that a method starts import the user's modules.
    """
    request_pipe, reply_pipe = _detach_standard_streams()
    with suppress(OSError):  # when memory runs out, Linux is to kill a worker rather than the run
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.path.insert(0, module_directory)
    requests: queue.SimpleQueue[SerializedJob | tuple[str, ...]] = queue.SimpleQueue()

    def read_requests() -> None:
        try:
            while True:
                requests.put(pickle.load(request_pipe))
        finally:  # the parent has exited, possibly in the middle of a fold
            shutil.rmtree(module_directory, ignore_errors=True)
            os._exit(0)

    threading.Thread(target=read_requests, daemon=True).start()
    while True:
        request = requests.get()
        _import_without_collection(request.job.code.libraries if isinstance(request, SerializedJob) else request)
        if isinstance(request, SerializedJob):
            send_message("started", reply_pipe)
            send_message(_run_serialized_job(request, Path(module_directory)), reply_pipe)
            gc.collect()  # or a reference cycle may hold this fold's trials while the next one copies its own


def _import_without_collection(libraries: tuple[str, ...]) -> None:
    """Garbage collection would take a third of the time of large imports, and traverse them again after each fold."""
    module_count = len(sys.modules)
    gc.disable()
    import_libraries(libraries)
    if len(sys.modules) > module_count:
        gc.freeze()
    gc.enable()


def _detach_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return private duplicates of standard input and output. What a method prints then goes to standard error."""
    descriptors, null_descriptor = (os.dup(0), os.dup(1)), os.open(os.devnull, os.O_RDWR)
    os.dup2(null_descriptor, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def close_pipes() -> None:
        for descriptor in descriptors:
            os.dup2(null_descriptor, descriptor)

    if hasattr(os, "register_at_fork"):  # a forked child that kept the pipes open would hide this process's exit
        os.register_at_fork(after_in_child=close_pipes)
    return os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")


def _run_serialized_job(serialized_job: SerializedJob, module_directory: Path) -> FoldResult | Failure:
    job = serialized_job.job
    try:
        register_module_sources(job.code.sources)
        with ExitStack() as stack:
            input_files = stack.enter_context(_prepare_user_code(job, module_directory)) if serialized_job.owner else {}
            method, settings = pickle.loads(serialized_job.payload)
            fold = run_fold(replace(job, method=method, settings=settings))
        hardware = get_hardware_info(on_gpu=fold.cost.gpu_seconds is not None)
        return fold.model_copy(update={"hardware": hardware, "input_files": input_files})
    except NotApplicable as error:
        return Failure("not applicable", str(error))
    except (InputError, ContractError) as error:
        return Failure("failed", str(error))
    except BaseException as error:
        return _describe_exception(error, job)


def _describe_exception(error: BaseException, job: FoldJob) -> Failure:
    """The message names the last line of the user's code that ran, and the traceback starts in that code."""
    user_paths = {str(source.path) for source in job.code.sources.values()}
    details = traceback.TracebackException.from_exception(error)
    message = f"{type(error).__name__}: {error}"
    if user_frames := [frame for frame in details.stack if frame.filename in user_paths]:
        message += f" ({Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno})"
        del details.stack[: details.stack.index(user_frames[0])]
    return Failure("failed", message, "".join(details.format()))


@contextmanager
def _prepare_user_code(job: FoldJob, module_directory: Path) -> Iterator[dict[str, str]]:
    """Export the user's modules to child processes, and yield the record of the data files that are opened."""
    export_module_sources(job.code.sources, module_directory)
    initial_modules = set(sys.modules)
    ignored_directories = [module_directory, job.signals.path.parent]
    if job.stage_directory:
        ignored_directories.append(job.stage_directory)
    with record_input_files(job.start_time, ignored_directories) as input_files:
        for name, values in job.module_globals.items():
            vars(import_user_module(name)).update(values)
        yield input_files
    for source in job.code.sources.values():  # the cache key covers those, and a traceback or a warning opens them
        input_files.pop(str(source.path.resolve()), None)
    for name in sys.modules.keys() - initial_modules:  # a dynamically imported module is to be executed afresh too
        file_name = getattr(sys.modules[name], "__file__", None)
        if isinstance(file_name, str) and str(Path(file_name).resolve()) in input_files:
            del sys.modules[name]
