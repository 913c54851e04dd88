"""The cost of a training step (batch 64, AdamW, one thread) with the original and the accelerated layers. Run with -s.

On a CPU, the two versions take steps in alternation, and their median process CPU times are compared. On a GPU, the
wall time of the whole training loop is divided by its steps, after the steps in which graphs are captured.
"""

import statistics
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from braindecode import models
from torch import nn
from torch.nn import functional

from eegboard import fit_network
from eegboard.benchmark.execution.device import initialize_device, read_clock
from eegboard.methods.training.accelerated import accelerate_module, has_bfloat16, use_onednn_matmul
from eegboard.methods.training.batches import BatchBuilder
from eegboard.methods.zoo.eegcct.network import EEGCCT

pytestmark = pytest.mark.filterwarnings("ignore")

BATCH_SIZE = 64
TRIAL_COUNT = 256
ROUND_COUNT = 5
MAIN_NETWORKS = ["EEGNet", "ShallowFBCSPNet", "EEGConformer", "MSVTNet"]
CASES = [
    *((name, *shape) for shape in [(64, 640), (22, 1000), (3, 1000)] for name in MAIN_NETWORKS),
    ("EEGCCT", 22, 321),
    *((name, 22, 1000) for name in ["LayerByLayer", "ATCNet", "CTNet", "Deep4Net", "EEGTCNet", "EEGNeX"]),
]


class LayerByLayer(nn.Module):
    """A network with the layers of EEGNet, whose `forward` calls them individually."""

    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__()
        self.temporal = nn.Conv2d(1, 8, (1, 64), padding="same", bias=False)
        self.temporal_norm = nn.BatchNorm2d(8)
        self.spatial = nn.Conv2d(8, 16, (n_chans, 1), groups=8, bias=False)
        self.spatial_norm = nn.BatchNorm2d(16)
        self.depthwise = nn.Conv2d(16, 16, (1, 16), padding="same", groups=16, bias=False)
        self.pointwise = nn.Conv2d(16, 16, 1, bias=False)
        self.separable_norm = nn.BatchNorm2d(16)
        self.dropout = nn.Dropout(0.25)
        self.classifier = nn.Linear(16 * (n_times // 32), n_outputs)

    def forward(self, x):
        x = self.temporal(x.unsqueeze(1))
        x = self.temporal_norm(x)
        x = self.spatial_norm(self.spatial(x))
        x = self.dropout(functional.avg_pool2d(functional.elu(x), (1, 4)))
        x = self.separable_norm(self.pointwise(self.depthwise(x)))
        x = self.dropout(functional.avg_pool2d(functional.elu(x), (1, 8)))
        return self.classifier(x.flatten(1))


def get_network_type(name, accelerate):
    if name == "EEGCCT":
        return partial(EEGCCT, bfloat16=accelerate and has_bfloat16())
    return LayerByLayer if name == "LayerByLayer" else getattr(models, name)


def build_timed_step(name, channel_count, sample_count, accelerate):
    """Return a function that takes one training step and returns its CPU seconds."""
    torch.manual_seed(0)
    X = torch.randn(TRIAL_COUNT, channel_count, sample_count)
    network = get_network_type(name, accelerate)(n_chans=channel_count, n_outputs=2, n_times=sample_count)
    if accelerate:
        accelerate_module(network, X[:2])
    build_batch = BatchBuilder(X, torch.arange(TRIAL_COUNT) % 2, 1.0, torch.arange(TRIAL_COUNT), segment_count=8)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def time_step():
        start_time = time.process_time()
        with use_onednn_matmul() if accelerate else nullcontext():
            batch, labels = build_batch(torch.randperm(TRIAL_COUNT)[:BATCH_SIZE])
            loss = functional.cross_entropy(network(batch), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        assert loss.isfinite()
        return time.process_time() - start_time

    time_step()
    return time_step


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize(("name", "channel_count", "sample_count"), CASES)
def test_cpu_step_time(benchmark, name, channel_count, sample_count):
    torch.set_num_threads(1)
    time_original_step = build_timed_step(name, channel_count, sample_count, accelerate=False)
    time_accelerated_step = build_timed_step(name, channel_count, sample_count, accelerate=True)
    original_seconds = []
    benchmark.pedantic(
        time_accelerated_step, setup=lambda: original_seconds.append(time_original_step()), rounds=ROUND_COUNT
    )
    original_ms = 1000 * statistics.median(original_seconds)
    accelerated_ms = 1000 * benchmark.stats["median"]
    benchmark.extra_info["ratio"] = ratio = original_ms / accelerated_ms
    print(f"\n{name}, {channel_count} x {sample_count}: {original_ms:.0f} -> {accelerated_ms:.0f} ms, {ratio:.1f}x")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
@pytest.mark.parametrize("name", [*MAIN_NETWORKS, "EEGCCT", "ATCNet"])
def test_gpu_step_time(training_set, monkeypatch, name):
    monkeypatch.setenv("EEGBOARD_GPU_ACCELERATION", "1")
    X = np.random.default_rng(0).normal(size=(8 * BATCH_SIZE, 64, 321 if name == "EEGCCT" else 640))
    train = replace(training_set(X, np.arange(len(X)) % 2), device="cuda")
    first_step, last_step = 24, 55

    def measure_step_ms(accelerate, cuda_graphs):
        step_times = []

        def record_step_time(progress):
            is_boundary = len(step_times) in (first_step, last_step)
            step_times.append(read_clock("cuda") if is_boundary else None)
            return 1

        initialize_device("cuda", 0)
        options = {"accelerate": accelerate, "cuda_graphs": cuda_graphs, "schedule": record_step_time}
        fit_network(get_network_type(name, False), train, epochs=7, batch_size=BATCH_SIZE, patience=0, **options)
        return 1000 * (step_times[last_step] - step_times[first_step]) / (last_step - first_step)

    original_ms = measure_step_ms(accelerate=False, cuda_graphs=False)
    reordered_ms = measure_step_ms(accelerate=True, cuda_graphs=False)
    graph_ms = measure_step_ms(accelerate=False, cuda_graphs=True)
    default_ms = measure_step_ms(accelerate=True, cuda_graphs=True)
    print(f"\n{name}: {original_ms:.2f} ms; stems {reordered_ms:.2f}; graphs {graph_ms:.2f}; both {default_ms:.2f}")
