import numpy as np
import pytest


@pytest.fixture
def train(training_set):
    """40 trials of 5 channels and 64 samples. Each of 3 classes has more power in a channel of its own."""
    rng = np.random.default_rng(0)
    class_indices = np.arange(40) % 3
    X = rng.normal(size=(40, 5, 64))
    X[np.arange(40), class_indices] *= 4
    return training_set(X, np.array(["right", "feet", "left"])[class_indices], channels=("C3", "Cz", "C4", "Fz", "Pz"))


@pytest.fixture
def fit_method(train):
    """Fits a method, in any of its forms, on `train`, with settings as the command line gives them."""
    from eegboard.methods.registry import convert_to_methods
    from eegboard.methods.settings import resolve_settings

    def fit_with_settings(value, **overrides):
        (method,) = convert_to_methods(value)
        if "epochs" in method.parameters:
            overrides = {"epochs": 1} | overrides
        return method(train, **resolve_settings([method], overrides)[0])

    return fit_with_settings
