import numpy as np
import pytest


@pytest.fixture
def train(training_set):
    y = np.resize(["left_hand", "right_hand"], 40)
    X = np.random.default_rng(0).normal(size=(40, 3, 128))
    X[y == "left_hand", 0] *= 3
    return training_set(X, y)
