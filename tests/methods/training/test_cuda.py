"""Training on a GPU. `tox -e gpu` runs these tests; without a GPU they are skipped."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from braindecode import models

from eegboard import fit_network, method
from eegboard.benchmark.execution.device import initialize_device
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.simulated.motor import build_sim_motor
from eegboard.methods.registry import get_builtin_methods
from eegboard.methods.training import cuda_graphs
from eegboard.methods.zoo.eegcct.network import EEGCCT
from tests.helpers.layer_comparison import assert_acceleration_matches, make_signals
from tests.helpers.stateful_modules import STATEFUL_MODULES, Classifier

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU"),
    pytest.mark.filterwarnings("ignore"),
]

NETWORK_TYPES = [models.EEGNet, models.ShallowFBCSPNet, models.EEGConformer, models.MSVTNet, models.ATCNet, EEGCCT]


class HostReadback(Classifier):
    def compute_gain(self):
        return 1 / self.linear.weight.norm().item()


class FailingCapture(Classifier):
    def compute_gain(self):
        if torch.cuda.is_current_stream_capturing():
            self.linear.weight.norm().item()
        return 1.0


class EpochCounter(Classifier):
    epoch = 0

    def train(self, mode=True):
        self.epoch += mode
        return super().train(mode)

    def compute_gain(self):
        return 1 / self.epoch


@pytest.fixture(autouse=True)
def configure_cuda(caplog, monkeypatch):
    monkeypatch.setenv("EEGBOARD_GPU_ACCELERATION", "1")
    caplog.set_level(logging.INFO, cuda_graphs.__name__)
    initialize_device("cuda", 0)


def fit_and_predict(build, train, **options):
    initialize_device("cuda", 0)
    network = fit_network(build, replace(train, device="cuda"), epochs=6, batch_size=7, augment=True, **options)
    return network.predict_proba(train.X), network.curves_


@pytest.mark.parametrize("network_type", NETWORK_TYPES)
def test_accelerated_network_matches_reference(network_type):
    network = network_type(n_chans=22, n_outputs=3, n_times=640)
    assert_acceleration_matches(network.cuda(), make_signals(6, 22, 640).cuda())


@pytest.mark.parametrize("network_type", NETWORK_TYPES)
def test_graph_replay_equals_eager_training(train, caplog, monkeypatch, network_type):
    train = replace(train, X=np.tile(train.X, (1, 3, 3)))
    expected = fit_and_predict(network_type, train, cuda_graphs=False)
    replayed_graphs = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replayed_graphs.append(replay(graph)))
    np.testing.assert_equal(fit_and_predict(network_type, train), expected)
    assert "without a CUDA graph" not in caplog.text  # which also shows that no step synchronizes with the host
    assert len(replayed_graphs) > 30


@pytest.mark.parametrize("module_type", [*STATEFUL_MODULES, HostReadback, EpochCounter, FailingCapture])
def test_uncapturable_module_trains_in_eager_mode(train, caplog, module_type):
    expected = fit_and_predict(module_type, train, cuda_graphs=False)
    np.testing.assert_equal(fit_and_predict(module_type, train), expected)
    assert "without a CUDA graph" in caplog.text
    caplog.clear()
    np.testing.assert_equal(fit_and_predict(Classifier, train), fit_and_predict(Classifier, train, cuda_graphs=False))
    assert "without a CUDA graph" not in caplog.text


@pytest.mark.parametrize(
    ("dataset", "protocol", "name"),
    [
        *(("sim-motor", "loso", name) for name in ["eegnet", "shallow-convnet", "conformer", "msvtnet", "eegcct"]),
        ("sim-motor", "loso", "eva-net"),
        ("sim-motor", "identify", "view-model"),
        ("sim-things", "zero-shot-50", "contrastive"),
        ("sim-things", "zero-shot-50", "bravl-text"),
    ],
)
def test_fold_is_batch_invariant_and_repeats_exactly(dataset, protocol, name):
    settings = {key: 3 for key in get_builtin_methods()[name].parameters if key.endswith("epochs")}
    subjects = "1-3" if dataset == "sim-motor" else "1"
    (experiment,) = build_experiments([dataset], [protocol], [name], subjects, settings=settings, device="cuda")
    first_fold = run_fold(experiment.build_job(0))  # run_fold raises if scores depend on the batch
    second_fold = run_fold(experiment.build_job(0))
    assert first_fold.cost.gpu_seconds > 0
    np.testing.assert_array_equal(first_fold.scores, second_fold.scores)


def test_out_of_memory_is_reported(tmp_path):
    @method
    def allocate_petabyte(train):
        return torch.empty(2**50, dtype=torch.uint8, device=train.device)

    experiments = build_experiments([build_sim_motor(2, 1, 8)], ["loso"], [allocate_petabyte], device="cuda")
    (output,) = run_experiments(experiments, tmp_path, 1)
    assert "The GPU ran out of memory with one fold on it" in output.result.error
