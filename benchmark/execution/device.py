"""The device of a fold: its resolution, its determinism settings and its timing."""

import gc
import os
import random
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from eegboard._utils.errors import InputError, build_unknown_name_error

DEVICES = ("auto", "cpu", "cuda")


@dataclass
class GpuUsage:
    """GPU time of a block of code. `seconds` is None if the block did not use the GPU."""

    seconds: float | None = None


def resolve_device(device: str) -> str:
    """Return "cpu" or "cuda" for `device`, one of `DEVICES`. Torch is imported only if an NVIDIA driver is present."""
    if device not in DEVICES:
        raise build_unknown_name_error("device", device, DEVICES)
    if device == "cpu":
        return device
    if device == "auto" and not shutil.which("nvidia-smi"):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError("device='cuda' was requested, but PyTorch finds no GPU.")
    return "cpu"


def initialize_device(device: str, seed: int) -> str:
    """Seed all global generators, make `device` deterministic, and return the device that the fold will use."""
    random.seed(seed)
    np.random.seed(seed)
    if (torch := sys.modules.get("torch")) is None:
        return "cpu"
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    if device == "cpu":
        return "cpu"
    _enable_cuda_determinism(torch)
    return "cuda"


def _enable_cuda_determinism(torch: ModuleType) -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.benchmark = False
    # With warn_only=False, a network would fail on a layer that has no deterministic kernel, such as adaptive pooling.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # it would add a kernel to each allocation
    # With warn_only=True, the backward passes of the fused attention kernels remain nondeterministic.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    # TF32 has a 10-bit mantissa, and cuDNN uses it for some batch sizes only, so scores would depend on the batch.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def read_clock(device: str) -> float:
    """Return the wall time in seconds, after all work queued on `device` has finished."""
    if device != "cpu":
        sys.modules["torch"].cuda.synchronize()
    return time.perf_counter()


@contextmanager
def measure_gpu_usage(device: str) -> Iterator[GpuUsage]:
    """Yield a `GpuUsage` that is filled in when the block exits."""
    usage = GpuUsage()
    if device == "cpu":
        yield usage
        return
    cuda = sys.modules["torch"].cuda
    gc.collect()
    cuda.reset_peak_memory_stats()
    initial_bytes = cuda.memory_allocated()
    start_time = read_clock(device)
    yield usage
    if cuda.max_memory_allocated() > initial_bytes:
        usage.seconds = read_clock(device) - start_time
