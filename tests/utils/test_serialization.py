import pickle

import numpy as np
import torch
from braindecode.models import EEGNet

from eegboard._utils.serialization import measure_serialized_size, serialize_object


def test_parametrized_module_survives_round_trip():
    module, X = EEGNet(n_chans=3, n_outputs=2, n_times=128).eval(), torch.randn(2, 3, 128)
    assert torch.equal(pickle.loads(serialize_object(module))(X), module(X))


def test_measured_size_equals_serialized_size():
    value = {"weights": np.zeros(100_000), "function": lambda: 1}
    assert measure_serialized_size(value) == len(serialize_object(value))
