"""An epoch of BraVL at THINGS-EEG2's size, against the float64 reference equations, in CPU seconds on one thread.

An epoch is 15 equal steps on unseen stimuli and 16 on trials. The equations take minutes for it, so one step of each
type is timed and multiplied, unless WHOLE_EPOCH is set.
"""

import math
import os
import time

import pytest
import torch

from eegboard.methods.zoo.bravl.model import Autoencoder
from eegboard.methods.zoo.bravl.training import Schedule, Trainer
from tests.helpers import bravl_equations as equations

FEATURE_WIDTHS = {"eeg": 561, "image": 100, "text": 768}
PAPER_CONFIG = Schedule(500, 1024, 0, augment=False, accelerate=True, lr=1e-4, intra=1e-3, inter=1e-3)


def measure_reference_epoch_seconds(seen, unseen):
    model = Autoencoder(FEATURE_WIDTHS).double()
    optimizers, seconds = equations.build_optimizers(model, PAPER_CONFIG.lr), 0.0
    for table, indices, step_count in ((unseen, torch.randperm(16000) % 200, 15), (seen, torch.randperm(16540), 16)):
        timed_step_count = step_count if os.environ.get("WHOLE_EPOCH") else 1
        start_time = time.process_time()
        for batch in indices.split(PAPER_CONFIG.batch_size)[:timed_step_count]:
            equations.train_step(
                model, optimizers, {name: x[batch].double() for name, x in table.items()}, 1, equations.Draws()
            )
        seconds += (time.process_time() - start_time) * step_count / timed_step_count
    return seconds


@pytest.mark.benchmark(timer=time.process_time)
def test_epoch_time_against_reference(benchmark):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    seen = {
        name: torch.randn(16540, width) * (FEATURE_WIDTHS["eeg"] / width) ** 0.5
        for name, width in FEATURE_WIDTHS.items()
    }
    unseen = {name: seen[name][:200] for name in ("image", "text")}
    loss = benchmark.pedantic(
        Trainer(Autoencoder(FEATURE_WIDTHS), PAPER_CONFIG).train_epoch, (seen, unseen, 1), rounds=2
    )
    mean_seconds = benchmark.stats["mean"]
    reference_seconds = measure_reference_epoch_seconds(seen, unseen)
    benchmark.extra_info.update(reference_seconds=reference_seconds, ratio=reference_seconds / mean_seconds)
    print(
        f"\nEpoch: {mean_seconds:.1f} s; reference: {reference_seconds:.0f} s; {reference_seconds / mean_seconds:.0f}x"
    )
    assert math.isfinite(loss)
