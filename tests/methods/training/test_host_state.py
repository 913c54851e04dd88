"""Snapshots of Python-side state, which decide whether a step may be captured as a CUDA graph."""

import pytest
import torch
from braindecode import models

from eegboard.methods.training.accelerated import accelerate_module
from eegboard.methods.training.host_state import snapshot_host_state
from tests.helpers.stateful_modules import STATEFUL_MODULES, Classifier


def has_stable_state(module, x):
    module(x)
    previous_state = snapshot_host_state(module)
    assert previous_state is not None
    module(x).sum().backward()
    return snapshot_host_state(module) == previous_state


@pytest.mark.parametrize("module_type", STATEFUL_MODULES)
def test_snapshot_detects_state_change(module_type):
    module = module_type()
    module.dropout.p = 0  # on a CPU, dropout would advance the host generator
    assert not has_stable_state(module, torch.randn(2, 3, 128))


def test_snapshot_is_stable_for_stateless_module():
    module = Classifier()
    module.dropout.p = 0
    assert has_stable_state(module, torch.randn(2, 3, 128))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["EEGNet", "ShallowFBCSPNet", "EEGConformer", "MSVTNet", "ATCNet"])
def test_snapshot_is_stable_for_accelerated_network(name):
    network = accelerate_module(getattr(models, name)(n_chans=3, n_outputs=2, n_times=250))
    assert has_stable_state(network.eval(), torch.randn(2, 3, 250))


def test_snapshot_detects_closure_change():
    history = []

    def record_call():
        history.append(1)

    previous_state = snapshot_host_state(record_call)
    record_call()
    assert snapshot_host_state(record_call) != previous_state


def test_snapshot_rejects_python_generator():
    assert snapshot_host_state([(index for index in range(3))]) is None
