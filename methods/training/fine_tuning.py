"""Fine-tuning of a trained network on a new subject's calibration trials."""

import copy
from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.network import Network, train_network
from eegboard.methods.training.trainer import TrainingConfig

EPOCH_TRIAL_COUNT = 256  # half from calibration and half from training, which keeps a few trials from being memorized
CONFIG = TrainingConfig(epochs=5, lr=5e-4, patience=0, cuda_graphs=False)


def fine_tune_network(network: Network, train: TrainingSet, calibration: TrainingSet) -> Network:
    """Return a copy of `network` that has been trained briefly on `calibration`, mixed with trials of `train`."""
    half_count = max(EPOCH_TRIAL_COUNT // 2, len(calibration.y))
    calibration_indices = np.arange(half_count) % len(calibration.y)
    replay_indices = np.resize(np.random.default_rng(train.seed).permutation(len(train.y)), half_count)
    y = np.concatenate([calibration.y[calibration_indices], train.y[replay_indices]])
    known_mask = np.isin(y, network.classes_)
    X = np.concatenate([calibration.X[calibration_indices], train.X[replay_indices]])
    mixture = replace(train, X=X[known_mask], y=y[known_mask], validation=np.zeros(known_mask.sum(), dtype=bool))
    tuned_network = copy.deepcopy(network)
    train_network(tuned_network, mixture, CONFIG, loss=_compute_loss)
    return tuned_network


def _compute_loss(output: Tensor | tuple[Tensor, ...], labels: Tensor) -> Tensor:
    return functional.cross_entropy(output[0] if isinstance(output, tuple) else output, labels)
