"""A GPU that several workers share: how many of them fit in its memory, and how its time is divided among them."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

WORKER_BASE_BYTES = 2 << 30  # a CUDA context, library workspaces and the activations of a typical network
QUERY_TIMEOUT_SECONDS = 30
OUT_OF_MEMORY_MESSAGES = ("CUDA out of memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")


@dataclass
class TimeShare:
    """The mean fraction of a GPU that a fold had while it ran."""

    fraction: float = 1.0


class SharedGpu:
    """Accounting for one GPU.

    Parameters
    ----------
    identifier : str or None
        The name of the GPU in CUDA_VISIBLE_DEVICES, or None for the default GPU.
    clock : callable
        Returns the time in seconds.
    """

    def __init__(self, identifier: str | None, clock: Callable[[], float] = time.perf_counter) -> None:
        self.identifier = identifier
        self._clock = clock
        self._lock = threading.Lock()
        self._running_count = 0
        self._last_update_time = clock()
        self._seconds_per_fold = 0.0  # the integral over time of 1 / _running_count

    def compute_worker_limit(self, data_bytes: int) -> int | None:
        """Return how many workers fit in the free memory, each with `data_bytes` of trials, or None if unknown."""
        values = _query_gpus("memory.free", f"--id={self.identifier or 0}")
        if len(values) != 1 or not values[0].isdigit():  # a MIG instance does not report its memory
            return None
        free_bytes = int(values[0]) << 20
        return max(1, free_bytes // (data_bytes + WORKER_BASE_BYTES))

    @contextmanager
    def measure_time_share(self) -> Iterator[TimeShare]:
        """Yield a `TimeShare` that is filled in when the block exits.

        Each instant is divided equally among the blocks that are running. Their durations, weighted by their shares,
        therefore add up to the time during which the GPU was in use.
        """
        share = TimeShare()
        start_time, start_seconds = self._update_running_count(1)
        try:
            yield share
        finally:
            end_time, end_seconds = self._update_running_count(-1)
        if end_time > start_time:
            share.fraction = (end_seconds - start_seconds) / (end_time - start_time)

    def _update_running_count(self, change: int) -> tuple[float, float]:
        with self._lock:
            now = self._clock()
            if self._running_count:
                self._seconds_per_fold += (now - self._last_update_time) / self._running_count
            self._last_update_time = now
            self._running_count += change
            return now, self._seconds_per_fold


def find_gpus() -> list[SharedGpu]:
    """Return the visible GPUs, or one entry for the default GPU if none can be listed. Torch is not imported."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    identifiers = _query_gpus("uuid") if visible_devices is None else visible_devices.replace(",", " ").split()
    return [SharedGpu(identifier) for identifier in identifiers] or [SharedGpu(None)]


def is_gpu_out_of_memory(error_message: str) -> bool:
    """Return whether `error_message` reports that torch or a CUDA library ran out of GPU memory."""
    return any(text in error_message for text in OUT_OF_MEMORY_MESSAGES)


def _query_gpus(field: str, *options: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    try:
        process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=QUERY_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return []
    return process.stdout.split()
