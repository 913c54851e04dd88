"""How the local pool shares a GPU. The workers and nvidia-smi are replaced, so these tests need no GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from eegboard.benchmark.execution import pool, shared_gpu
from eegboard.benchmark.execution.job import Failure
from eegboard.benchmark.execution.shared_gpu import SharedGpu
from eegboard.benchmark.results.result import Cost, FoldResult

GPU_JOB = SimpleNamespace(device="cuda", code=SimpleNamespace(libraries=("numpy", "torch.nn")))
CPU_JOB = SimpleNamespace(device="cuda", code=SimpleNamespace(libraries=("numpy",)))
FOLD = FoldResult.model_construct(cost=Cost.model_construct(gpu_seconds=6.0))
OUT_OF_MEMORY = Failure("failed", "OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB.", "traceback")


@pytest.fixture
def run_jobs(monkeypatch):
    """Return a function that runs jobs on four workers. `compute_output` receives the count of live, used workers."""

    def run_on_fake_gpu(jobs, free_mib, compute_output):
        used_workers = set()

        class FakeWorker:
            def __init__(self, timeout_seconds, environment):
                self.is_closed = False

            def run_job(self, job):
                assert not self.is_closed
                used_workers.add(self)
                return compute_output(len(used_workers))

            def close(self):
                self.is_closed = True
                used_workers.discard(self)

        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
        monkeypatch.setattr(shared_gpu, "_query_gpus", lambda field, *options: [str(free_mib)])
        monkeypatch.setattr(pool, "Worker", FakeWorker)
        with closing(pool.LocalPool(4)) as local_pool, ThreadPoolExecutor(4) as threads:
            local_pool.open(len(jobs), 1 << 30, ["cuda"])
            return list(threads.map(local_pool.run_job, jobs))

    return run_on_fake_gpu


@pytest.mark.parametrize(
    ("job", "free_mib", "expected_count"),
    [(GPU_JOB, 1000, 1), (GPU_JOB, 7000, 2), (GPU_JOB, 80000, 4), (GPU_JOB, "[N/A]", 4), (CPU_JOB, 1000, 4)],
)
def test_worker_count_follows_free_gpu_memory(run_jobs, job, free_mib, expected_count):
    barrier = threading.Barrier(expected_count, timeout=60)
    worker_counts = []

    def compute_output(worker_count):
        worker_counts.append(worker_count)
        barrier.wait()
        return FOLD

    run_jobs([job] * 8, free_mib, compute_output)
    assert max(worker_counts) == expected_count


def test_out_of_memory_is_retried_with_fewer_workers(run_jobs, caplog):
    barrier = threading.Barrier(4, timeout=60)
    all_started = threading.Event()

    def compute_output(worker_count):
        if not all_started.is_set():
            barrier.wait()
            all_started.set()
            return OUT_OF_MEMORY
        return OUT_OF_MEMORY if worker_count > 1 else FOLD

    outputs = run_jobs([GPU_JOB] * 8, 80000, compute_output)
    assert [type(output) for output in outputs] == [FoldResult] * 8
    assert "at most 2 worker(s)" in caplog.text


def test_out_of_memory_on_exclusive_gpu_names_remedies(run_jobs):
    for failure in run_jobs([GPU_JOB] * 4, 80000, lambda worker_count: OUT_OF_MEMORY):
        assert "Reduce batch_size" in failure.message and "Tried to allocate 2 GiB" in failure.message


def test_other_failure_is_not_retried(run_jobs):
    outputs = [FOLD, Failure("failed", "ValueError: x", "traceback")]
    assert run_jobs([GPU_JOB], 80000, lambda worker_count: outputs.pop())[0].message == "ValueError: x"


def test_gpu_seconds_are_divided_among_concurrent_folds(run_jobs, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    barrier = threading.Barrier(3, action=lambda: setattr(clock, "seconds", 6.0), timeout=60)
    monkeypatch.setattr(pool, "find_gpus", lambda: [SharedGpu("0", lambda: clock.seconds)])

    def compute_output(worker_count):
        barrier.wait()
        return FOLD

    assert [fold.cost.gpu_seconds for fold in run_jobs([GPU_JOB] * 3, 80000, compute_output)] == [2.0] * 3


def test_time_shares_sum_to_busy_time():
    gpu = SharedGpu("0", iter([0, 10, 12, 16, 20]).__next__)
    with gpu.measure_time_share() as outer_share, gpu.measure_time_share() as inner_share:
        pass
    assert (10 * outer_share.fraction, 4 * inner_share.fraction) == pytest.approx((8, 2))
