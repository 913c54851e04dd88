"""Parallel execution of the folds that are not stored. Each fold, and each result, is saved as soon as it finishes."""

import logging
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from eegboard._utils.errors import InputError
from eegboard._utils.files import remove_temporary_files
from eegboard._utils.terminal import track_progress
from eegboard.benchmark.execution.fold_cache import FoldCache, ReuseCheck
from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.pool import LocalPool
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import FoldResult, Result

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExperimentOutput:
    """What running an experiment produced.

    Attributes
    ----------
    result : Result
    folds_computed : int
        The number of folds that were not taken from the cache.
    path : Path or None
        The result file. It is None for a method that does not apply.
    """

    result: Result
    folds_computed: int
    path: Path | None

    def summary(self) -> dict[str, Any]:
        """Return the object that `eegboard run --json` prints for this experiment."""
        result = self.result
        return {
            "dataset": result.task.dataset,
            "protocol": result.task.protocol,
            "method": result.method.name,
            "seed": result.seed,
            "shots": result.shots,
            "status": result.status,
            "error": result.error or None,
            "folds": result.task.folds,
            "folds_computed": self.folds_computed,
            **result.metrics,
            **result.compute_cost().model_dump(),
            "best_params": [fold.best_params for fold in result.folds],
            "labels": result.task.labels + result.method.labels,
            "file": self.path and str(self.path),
        }


class FoldExecutor(Protocol):
    """Runs folds: this machine's `LocalPool`, or a `Cluster`."""

    @property
    def size(self) -> int:
        """The number of folds that it accepts at once."""

    def preload_libraries(self, libraries: tuple[str, ...]) -> None:
        """Start importing `libraries` in the workers, if that is possible before their first fold."""

    def open(self, fold_count: int, data_bytes: int, devices: Sequence[str]) -> None:
        """Prepare for `fold_count` folds on `devices`, whose trials take up to `data_bytes`."""

    def run_job(self, job: FoldJob) -> FoldResult | Failure:
        """Run one fold, and wait for its output. Several threads may call this at once."""

    def close(self) -> None:
        """Stop all running folds."""


def create_executor(jobs: int | None = None, time_limit: float | None = None, scheduler: str | None = None) -> Any:
    """Return a `FoldExecutor` with `jobs` workers and a `time_limit` in seconds for each fold, on Dask or local."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be >= 1, got {jobs}.")
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"time_limit must be > 0 seconds, got {time_limit}.")
    if scheduler:
        from eegboard.benchmark.execution.cluster import Cluster

        return Cluster(scheduler, jobs, time_limit)
    return LocalPool(jobs, time_limit)


def run_experiments(
    experiments: Sequence[Experiment],
    output_directory: Path,
    jobs: int | None = None,
    *,
    executor: FoldExecutor | None = None,
    background_callback: Callable[[], None] = lambda: None,
) -> list[ExperimentOutput]:
    """Compute the missing folds of `experiments`, and write their results. A failure ends its own experiment alone.

    Parameters
    ----------
    experiments : sequence of Experiment
    output_directory : Path
        Folds are kept in its subdirectory `folds`, and results in `results`.
    jobs : int or None
        The number of local workers, if no `executor` is given.
    executor : FoldExecutor or None
        It is closed on return.
    background_callback : callable
        Called in a separate thread while folds are computed, if any are.

    Returns
    -------
    list of ExperimentOutput
        In the order of `experiments`.
    """
    executor = executor or create_executor(jobs)
    _check_unique_result_paths(experiments, output_directory)
    remove_temporary_files(output_directory, recursive=False)
    for name in ("folds", "results", "stages", "models", "site"):
        remove_temporary_files(output_directory / name)
    cache = FoldCache(output_directory)
    experiments = [cache.apply_behavior_hash(experiment) for experiment in experiments]
    checks = cache.plan_reuse_checks(experiments)
    states = [_ExperimentState(experiment, cache) for experiment in experiments]
    unfinished_states = [state for state in states if state.find_missing_folds()]
    unfinished_experiments = [state.experiment for state in unfinished_states]
    unfinished_experiments += [experiment for check in checks for experiment in check.group]
    if not unfinished_experiments:
        return [state.finalize_result() for state in states]
    store.check_writable(cache.directory)
    fold_count = sum(len(state.find_missing_folds()) for state in unfinished_states)
    fold_count += sum(len(experiment.identities) for check in checks for experiment in check.group)
    background_thread = threading.Thread(target=background_callback, daemon=True)
    # The executor closes first, which releases the threads that wait for it.
    with ThreadPoolExecutor(fold_count) as threads, closing(executor):
        data_bytes = max(experiment.prepared.cached.trials.X.nbytes for experiment in unfinished_experiments)
        executor.open(fold_count, data_bytes, [experiment.device for experiment in unfinished_experiments])
        if unfinished_states:
            background_thread.start()
        if checks:
            states = _run_reuse_checks(checks, states, cache, executor, threads)
        _compute_missing_folds(states, output_directory.absolute() / "stages", executor, threads)
    if unfinished_states:
        background_thread.join()
    return [state.finalize_result() for state in states]


def log_failure(experiment: Experiment, fold_index: int, failure: Failure) -> None:
    """Log why a fold failed, with the traceback if there is one. A method that does not apply is not logged."""
    if failure.status == "failed":
        cause = f"\n{failure.traceback}" if failure.traceback else f" {failure.message}"
        logger.error(
            "%s failed in fold %s:%s", experiment.method.name, experiment.prepared.folds[fold_index].name, cause
        )


@dataclass(eq=False)
class _ExperimentState:
    """Execution state of one experiment: finished folds, failures and the number of running folds."""

    experiment: Experiment
    cache: FoldCache
    folds: dict[int, FoldResult] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    computed_count: int = 0
    running_count: int = 0
    output: ExperimentOutput | None = None

    def find_missing_folds(self) -> list[int]:
        if self.experiment.skip_reason:
            return []
        return [index for index in range(len(self.experiment.identities)) if not self.is_fold_cached(index)]

    def is_fold_cached(self, fold_index: int) -> bool:
        """A missing fold is looked up on disk at each call, since another run may share the output directory."""
        identity = self.experiment.identities[fold_index]
        if fold_index in self.folds or (
            self.experiment.saves_models and not self.cache.get_model_path(identity).is_file()
        ):
            return fold_index in self.folds
        if fold := self.cache.read_fold(identity):
            self.folds[fold_index] = fold
        return fold_index in self.folds

    def record_output(self, fold_index: int, output: FoldResult | Failure) -> None:
        if isinstance(output, Failure):
            self.failures[fold_index] = output
        else:
            if output.serialized_model:
                self.experiment.write_model(
                    fold_index, output.serialized_model, self.cache.get_model_path(output.identity)
                )
            self.cache.write_fold(output)
            self.folds[fold_index] = output.model_copy(update={"serialized_model": None})
            self.computed_count += 1

    def finalize_if_finished(self) -> None:
        has_all_folds = self.experiment.skip_reason or len(self.folds) == len(self.experiment.identities)
        if not self.running_count and (has_all_folds or self.failures):
            self.finalize_result()

    def finalize_result(self) -> ExperimentOutput:
        """Build and write the result, unless that has been done."""
        if self.output is None:
            result, path = self._build_result(), None
            if result.status != "not applicable":
                path = store.get_result_path(self.cache.results_directory, result)
                result = _keep_creation_time(result, path).bind_to_path(path)
                store.write_result(result, path)
            self.output = ExperimentOutput(result, self.computed_count, path)
        return self.output

    def _build_result(self) -> Result:
        experiment = self.experiment
        folds = [fold for _, fold in sorted(self.folds.items())]
        if experiment.skip_reason:
            return experiment.build_result("not applicable", [], experiment.skip_reason)
        if self.failures:
            fold_index, failure = min(self.failures.items())
            log_failure(experiment, fold_index, failure)
            return experiment.build_result(failure.status, folds, failure.message)
        if file_name := _find_inconsistent_input_file(folds):
            return experiment.build_result("failed", folds, f"{file_name} changed during the run. Run it again.")
        return experiment.build_result("ok", folds)


def _run_reuse_checks(
    checks: Sequence[ReuseCheck],
    states: Sequence[_ExperimentState],
    cache: FoldCache,
    executor: FoldExecutor,
    threads: ThreadPoolExecutor,
) -> list[_ExperimentState]:
    """Recompute one stored fold for each check, and return the states with each method's current `behavior_hash`."""
    logger.info("Recomputing %d stored folds, to check that the others can be reused.", len(checks))
    futures = [threads.submit(_run_job, executor, _build_job(check.build_job)) for check in checks]
    failures: dict[Experiment, Failure] = {}
    for check, future in zip(checks, futures, strict=True):
        output = future.result()
        if isinstance(output, Failure):
            failures |= dict.fromkeys(check.group, output)
        else:
            cache.record_check_output(check, output)
    checked_states = [_ExperimentState(cache.apply_behavior_hash(state.experiment), cache) for state in states]
    for state, checked_state in zip(states, checked_states, strict=True):
        if state.experiment in failures:
            checked_state.failures[0] = failures[state.experiment]
    return checked_states


def _compute_missing_folds(
    states: Sequence[_ExperimentState], stage_directory: Path, executor: FoldExecutor, threads: ThreadPoolExecutor
) -> None:
    pending_folds = deque((state, index) for state in states for index in state.find_missing_folds())
    for state in states:
        state.finalize_if_finished()
    if pending_folds:
        with track_progress(len(pending_folds), sum(len(state.folds) for state in states)) as advance_progress:
            for finished_count, method_name in _dispatch_folds(pending_folds, stage_directory, executor, threads):
                advance_progress(finished_count, method_name)


def _dispatch_folds(
    pending_folds: deque[tuple[_ExperimentState, int]],
    stage_directory: Path,
    executor: FoldExecutor,
    threads: ThreadPoolExecutor,
) -> Iterator[tuple[int, str]]:
    """Yield, at least once a second, the number of folds that have ended and the current method's name."""
    running_folds: dict[Future[FoldResult | Failure], tuple[_ExperimentState, int]] = {}
    while pending_folds or running_folds:
        capacity = executor.size
        while pending_folds and len(running_folds) < capacity:
            state, index = pending_folds.popleft()
            if state.failures or state.is_fold_cached(index):
                state.finalize_if_finished()
                yield 1, state.experiment.method.name
            else:
                job = _build_job(partial(state.experiment.build_job, index, stage_directory))
                running_folds[threads.submit(_run_job, executor, job)] = state, index
                state.running_count += 1
        finished_futures = wait(running_folds, 1, FIRST_COMPLETED).done
        for future in finished_futures:
            state, index = running_folds.pop(future)
            state.running_count -= 1
            state.record_output(index, future.result())
            state.finalize_if_finished()
        yield len(finished_futures), state.experiment.method.name


def _build_job(build_job: Callable[[], FoldJob]) -> FoldJob | Failure:
    """Building a job runs the method's `transform`, whose exception is that method's failure."""
    try:
        return build_job()
    except OSError:
        raise
    except Exception as error:
        return Failure("failed", f"{type(error).__name__}: {error}", traceback.format_exc())


def _run_job(executor: FoldExecutor, job: FoldJob | Failure) -> FoldResult | Failure:
    return job if isinstance(job, Failure) else executor.run_job(job)


def _keep_creation_time(result: Result, path: Path) -> Result:
    """Return `result` with the creation time of the file at `path`, if that file holds the same result."""
    with suppress(InputError):
        stored_result = store.read_result(path, with_extras=False)
        if (stored_result.identity, stored_result.revision) == (result.identity, result.revision):
            return result.model_copy(update={"created": stored_result.created})
    return result


def _find_inconsistent_input_file(folds: Sequence[FoldResult]) -> str | None:
    """Return the name of a file of which two folds read different contents."""
    hash_by_path: dict[str, str] = {}
    for fold in folds:
        for path, file_hash in fold.input_files.items():
            if hash_by_path.setdefault(path, file_hash) != file_hash:
                return Path(path).name
    return None


def _check_unique_result_paths(experiments: Sequence[Experiment], output_directory: Path) -> None:
    identities_by_path: dict[Path, list[str]] = {}
    for experiment in experiments:
        if not experiment.skip_reason:
            path = experiment.get_result_path(output_directory / "results")
            if identities_by_path.setdefault(path, experiment.identities) != experiment.identities:
                name = experiment.method.name
                raise InputError(f"Two different methods are called {name}. Name them with @method(name=...).")
