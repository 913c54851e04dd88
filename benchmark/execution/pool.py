"""The worker processes of this machine: how many there are, and which of them may use each GPU."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from eegboard.benchmark.execution.job import Failure, FoldJob
from eegboard.benchmark.execution.shared_gpu import SharedGpu, find_gpus, is_gpu_out_of_memory
from eegboard.benchmark.execution.worker import Worker
from eegboard.benchmark.results.result import FoldResult

logger = logging.getLogger(__name__)

LIBRARY_BYTES = 600 << 20  # resident size of a worker that has imported torch and braindecode
MAX_PRESTARTED_WORKERS = 5  # the number of folds in the smallest common task
GPU_LIBRARIES = frozenset({"braindecode", "skorch", "torch", "transformers"})


@dataclass(eq=False)
class _WorkerSlot:
    worker: Worker
    gpu: SharedGpu
    holds_gpu_memory: bool = False  # from its first GPU fold until its process is stopped


class LocalPool:
    """Local worker processes, which start when they are first needed.

    Parameters
    ----------
    jobs : int, optional
        Number of workers. By default, one for each core, as far as the host memory allows. The number of workers that
        use a GPU is further limited by the memory of that GPU.
    timeout_seconds : float, optional
        The time limit for one fold.
    """

    def __init__(self, jobs: int | None = None, timeout_seconds: float | None = None) -> None:
        self.jobs = jobs
        self.timeout_seconds = timeout_seconds
        self._is_closed = False
        self.size = 0
        self._data_bytes = 0
        self._gpus: list[SharedGpu] = []
        self._worker_limits: dict[SharedGpu, int] = {}
        self._slots: list[_WorkerSlot] = []
        self._idle_slots: list[_WorkerSlot] = []
        self._condition = threading.Condition()

    def open(self, fold_count: int, data_bytes: int, devices: Sequence[str]) -> None:
        """Set the number of workers.

        Parameters
        ----------
        fold_count : int
            Number of folds to compute.
        data_bytes : int
            Size of the largest array of trials, of which each worker may hold a copy.
        devices : sequence of str
            The devices of the folds. Unused, because the limit for a GPU is set when its first fold starts.
        """
        memory_limit = psutil.virtual_memory().available // (data_bytes * 5 // 4 + LIBRARY_BYTES)
        self.size = min(fold_count, self.jobs or max(1, min(get_cpu_count(), memory_limit)))
        self._data_bytes = data_bytes
        self._add_workers(self.size)
        for slot in self._slots[self.size :]:
            slot.worker.close()
        del self._slots[self.size :]
        self._idle_slots = list(self._slots)

    def preload_libraries(self, libraries: tuple[str, ...]) -> None:
        """Start some workers and have them import `libraries`, without waiting for them."""
        self._add_workers(min(self.jobs or get_cpu_count(), MAX_PRESTARTED_WORKERS))
        for slot in self._slots:
            slot.worker.preload_libraries(libraries)

    def run_job(self, job: FoldJob) -> FoldResult | Failure:
        """Compute `job` on an idle worker. A fold that runs out of GPU memory is retried with fewer workers."""
        if job.device == "cpu" or GPU_LIBRARIES.isdisjoint(name.partition(".")[0] for name in job.code.libraries):
            with self._acquire_slot(needs_gpu=False) as slot:
                return slot.worker.run_job(job)
        while True:
            with self._acquire_slot(needs_gpu=True) as slot:
                worker_limit = self._worker_limits[slot.gpu]
                was_exclusive = worker_limit == 1 and self._count_gpu_workers(slot.gpu) == 1
                with slot.gpu.measure_time_share() as share:
                    output = slot.worker.run_job(job)
                if not isinstance(output, Failure):
                    return _scale_gpu_seconds(output, share.fraction)
                if not is_gpu_out_of_memory(output.message):
                    return output
                if was_exclusive:
                    return _describe_out_of_memory(output)
                self._reduce_worker_limit(slot.gpu, max(1, worker_limit // 2))

    def close(self) -> None:
        """Stop all workers, including those that are computing a fold."""
        with self._condition:
            self._is_closed = True
        for slot in self._slots:
            slot.worker.close()

    def _add_workers(self, worker_count: int) -> None:
        self._gpus = self._gpus or find_gpus()
        for worker_index in range(len(self._slots), worker_count):
            gpu = self._gpus[worker_index % len(self._gpus)]
            self._slots.append(_WorkerSlot(self._create_worker(gpu), gpu))

    def _create_worker(self, gpu: SharedGpu) -> Worker:
        environment = {"CUDA_VISIBLE_DEVICES": str(gpu.identifier)} if len(self._gpus) > 1 else {}
        return Worker(self.timeout_seconds, environment)

    @contextmanager
    def _acquire_slot(self, needs_gpu: bool) -> Iterator[_WorkerSlot]:
        with self._condition:
            if needs_gpu and not self._worker_limits:
                self._initialize_worker_limits()
            while (slot := self._find_idle_slot(needs_gpu)) is None:
                self._condition.wait()
            self._idle_slots.remove(slot)
            if needs_gpu:
                slot.holds_gpu_memory = True
        try:
            yield slot
        finally:
            with self._condition:
                self._idle_slots.append(slot)
                self._stop_excess_gpu_workers()
                self._condition.notify_all()

    def _initialize_worker_limits(self) -> None:
        for gpu in self._gpus:
            worker_count = sum(slot.gpu is gpu for slot in self._slots)
            self._worker_limits[gpu] = min(worker_count, gpu.compute_worker_limit(self._data_bytes) or worker_count)

    def _find_idle_slot(self, needs_gpu: bool) -> _WorkerSlot | None:
        for slot in reversed(self._idle_slots):  # the most recently used worker has imported the most libraries
            if not needs_gpu or slot.holds_gpu_memory:
                return slot
            if self._count_gpu_workers(slot.gpu) < self._worker_limits[slot.gpu]:
                return slot
        return None

    def _count_gpu_workers(self, gpu: SharedGpu) -> int:
        return sum(slot.gpu is gpu and slot.holds_gpu_memory for slot in self._slots)

    def _reduce_worker_limit(self, gpu: SharedGpu, worker_limit: int) -> None:
        with self._condition:
            if worker_limit < self._worker_limits[gpu]:
                self._worker_limits[gpu] = worker_limit
                logger.warning("A GPU ran out of memory. Retrying with at most %d worker(s) on it.", worker_limit)

    def _stop_excess_gpu_workers(self) -> None:
        for slot in self._idle_slots:
            if slot.holds_gpu_memory and self._count_gpu_workers(slot.gpu) > self._worker_limits[slot.gpu]:
                slot.worker.close()
                if not self._is_closed:
                    slot.worker = self._create_worker(slot.gpu)
                slot.holds_gpu_memory = False


def _scale_gpu_seconds(fold: FoldResult, fraction: float) -> FoldResult:
    if fold.cost.gpu_seconds is None:
        return fold
    cost = fold.cost.model_copy(update={"gpu_seconds": round(fold.cost.gpu_seconds * fraction, 4)})
    return fold.model_copy(update={"cost": cost})


def _describe_out_of_memory(failure: Failure) -> Failure:
    message = (
        "The GPU ran out of memory with one fold on it. Reduce batch_size, end other processes on the GPU, or use "
        f"--device cpu. Completed folds are saved. {failure.message.splitlines()[0]}"
    )
    return Failure("failed", message)


def get_cpu_count() -> int:
    """Return the number of cores that this process may use, within the quota of its container."""
    from joblib import cpu_count

    return int(cpu_count())
