"""Modules whose training step a CUDA graph cannot repeat, because it depends on Python-side state."""

import random

import numpy as np
import torch
from torch import nn

global_call_count = 0


class Classifier(nn.Module):
    def __init__(self, n_times=128):
        super().__init__()
        self.dropout = nn.Dropout()
        self.linear = nn.Linear(n_times, 2)

    def compute_gain(self):
        return 1.0

    def forward(self, x):
        gain = self.compute_gain() if self.training else 1.0
        return self.linear(self.dropout(x).mean(1)) * gain


class AttributeCounter(Classifier):
    call_count = 0

    def compute_gain(self):
        self.call_count += 1
        return 1.0 if self.call_count < 10 else 0.5


class GlobalCounter(Classifier):
    def __init__(self):
        global global_call_count
        super().__init__()
        global_call_count = 0

    def compute_gain(self):
        global global_call_count
        global_call_count += 1
        return 1 / global_call_count


class PythonRandom(Classifier):
    def compute_gain(self):
        return random.random()


class NumpyRandom(Classifier):
    def compute_gain(self):
        return np.random.rand()


class TorchHostRandom(Classifier):
    def compute_gain(self):
        return float(torch.rand(()))


class PrivateGenerator(Classifier):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def compute_gain(self):
        return self.rng.random()


class RebindingMaxNorm(Classifier):
    def compute_gain(self):
        self.linear.weight.data = self.linear.weight.data.renorm(2, 0, 0.25)
        return 1.0


STATEFUL_MODULES = [
    AttributeCounter,
    GlobalCounter,
    PythonRandom,
    NumpyRandom,
    TorchHostRandom,
    PrivateGenerator,
    RebindingMaxNorm,
]
