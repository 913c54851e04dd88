"""The GPU code paths on the meta device, where reading a value raises, as does mixing devices in most operations."""

import pytest
import torch
from braindecode import models

from eegboard.methods.training.accelerated import accelerate_module, deferred
from eegboard.methods.training.batches import BatchBuilder
from eegboard.methods.zoo.eegcct.network import EEGCCT


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "network_type",
    [
        models.EEGNet,
        models.ShallowFBCSPNet,
        models.EEGConformer,
        models.MSVTNet,
        models.EEGNeX,
        models.EEGTCNet,
        EEGCCT,
    ],
)
def test_step_reads_no_value_from_device(monkeypatch, network_type):
    X = torch.randn(8, 9, 256)
    network = accelerate_module(network_type(n_chans=9, n_outputs=2, n_times=256), X[:2]).to("meta")
    build_batch = BatchBuilder(X, torch.arange(8) % 2, 1.0, torch.arange(8), segment_count=4)
    for name, value in vars(build_batch).items():
        if isinstance(value, torch.Tensor):
            setattr(build_batch, name, value.to("meta"))
    monkeypatch.setattr(deferred, "is_full_precision", lambda x: True)

    batch, labels = build_batch(torch.arange(4, device="meta"), augment=True)
    torch.nn.functional.cross_entropy(network(batch), labels).backward()

    assert next(network.parameters()).grad.is_meta
