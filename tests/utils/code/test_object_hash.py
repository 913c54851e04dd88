import os
import subprocess
import sys

import pytest
import torch

from eegboard._utils.code.object_hash import compute_object_hash

PROGRAM = """
from dataclasses import dataclass
from eegboard._utils.code.object_hash import compute_object_hash
@dataclass
class Model:
    size: int = 3
    def predict_proba(self, X):
        return super().predict_proba(X) if X in {"a", "b", "c"} else Model
def fit(train):
    return Model()
print(compute_object_hash(fit).state_hash)
"""


def test_hash_is_equal_across_processes():
    command = [sys.executable, "-P", "-c", PROGRAM]
    hashes = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}
    assert len(hashes) == 1


@pytest.mark.parametrize("is_parametrized", [False, True])
def test_hash_of_torch_module_follows_weights(is_parametrized):
    def compute_layer_hash(seed):
        torch.manual_seed(seed)
        layer = torch.nn.Linear(3, 2)
        if is_parametrized:
            torch.nn.utils.parametrize.register_parametrization(layer, "weight", torch.nn.Tanh())
        return compute_object_hash(layer).state_hash

    assert compute_layer_hash(0) == compute_layer_hash(0) != compute_layer_hash(1)
