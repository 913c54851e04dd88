import numpy as np
import pytest
from pyriemann.estimation import XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from eegboard.methods.zoo.p300 import xdawn_lr
from tests.helpers.paradigm_signals import fit_and_score, simulate_trials


@pytest.mark.parametrize("channel_count", [4, 8])
def test_xdawn_lr_matches_pyriemann_pipeline(training_set, channel_count):
    X, y = simulate_trials("p300", 120, channel_count, classes=["target"] + ["non_target"] * 5, amplitude=0.5)
    reference = make_pipeline(
        XdawnCovariances(4, estimator="oas"), TangentSpace(), LogisticRegression(class_weight="balanced")
    )
    expected = reference.fit(X[:90].astype(float), y[:90]).predict_proba(X[90:].astype(float))
    scores = fit_and_score(xdawn_lr, training_set(X[:90], y[:90], paradigm="p300"), X[90:])
    np.testing.assert_allclose(scores, expected, atol=2e-3)
