"""The fitted models of built-in methods can be saved."""

import pickle

import numpy as np
import pytest

from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.scoring import predict_class_scores
from eegboard.datasets.priors import Prior
from eegboard.methods.registry import get_offline_methods
from tests.helpers.paradigm_signals import apply_transform, fit_method

QUICK_SETTINGS = {"epochs": 1, "align_epochs": 1, "classify_epochs": 1, "budget": 1}
PARAMETRIZED_NETWORKS = {"eegnet", "eegnet-aligned"}  # torch refuses to pickle a module with a weight parametrization
SSVEP_METHODS = {"cca", "fbcca", "trca"}
CASES = [(name, {}) for name in get_offline_methods()] + [
    ("view-model", {"base": "none", "classifier": classifier}) for classifier in ("knn", "svm", "mlp")
]


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_unpickled_model_gives_equal_scores(training_set, name, settings):
    method = get_offline_methods()[name]
    rng = np.random.default_rng(0)
    classes = np.array(["13", "17"] if name in SSVEP_METHODS else ["left_hand", "right_hand"])
    priors = {
        modality: Prior(rng.normal(size=(2, 6)).astype(np.float32), classes, classes) for modality in method.priors
    }
    train = training_set(
        rng.normal(size=(20, 3, 128)), np.tile(classes, 10), channels=("Fp1", "C3", "C4"), priors=priors
    )
    quick_settings = {key: value for key, value in QUICK_SETTINGS.items() if key in method.parameters}
    model = fit_method(method, train, **quick_settings, **settings)
    serialize = serialize_object if name in PARAMETRIZED_NETWORKS else pickle.dumps
    restored_model = pickle.loads(serialize(model))
    rows = apply_transform(method, train.X, train)
    expected = predict_class_scores(model, rows, classes)
    np.testing.assert_array_equal(predict_class_scores(restored_model, rows, classes), expected)
