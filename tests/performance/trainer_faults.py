"""Six faults of the shared trainer, as patches, and a method file that trains `eegnet` under one of them."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import torch

from eegboard import method
from eegboard.methods.registry import get_builtin_methods
from eegboard.methods.training import network
from eegboard.methods.training.trainer import TrainingConfig


def build_patch(fault_name):
    """Return the patch that causes the fault, or a null context for any other name."""
    compute_lr_factor, build_network = TrainingConfig.compute_lr_factor, network.build_network

    def get_half_of_training_indices(config, train):
        return np.flatnonzero(~train.validation)[::2]

    def build_unscaled_network(*arguments, **keywords):
        unscaled_network = build_network(*arguments, **keywords)
        unscaled_network.scale = 1.0
        return unscaled_network

    patch_arguments = {
        "validation_leak": (TrainingConfig, "get_training_indices", lambda config, train: np.arange(len(train.y))),
        "no_schedule": (TrainingConfig, "compute_lr_factor", lambda config, progress: 1.0),
        "low_lr": (TrainingConfig, "compute_lr_factor", lambda *arguments: compute_lr_factor(*arguments) / 3),
        "lost_trials": (TrainingConfig, "get_training_indices", get_half_of_training_indices),
        "no_scaling": (network, "build_network", build_unscaled_network),
        "no_zero_grad": (torch.optim.AdamW, "zero_grad", lambda *arguments, **keywords: None),
    }
    return patch.object(*patch_arguments[fault_name]) if fault_name in patch_arguments else nullcontext()


@method
def faulty_eegnet(train, fault=""):
    eegnet = get_builtin_methods()["eegnet"]
    settings = {name: parameter.default for name, parameter in eegnet.parameters.items()}
    with build_patch(fault):
        return eegnet(train, **settings | {"epochs": 2, "batch_size": 16, "patience": 20})
