import numpy as np
import pytest
from pyriemann.geometry.distance import distance_riemann
from pyriemann.geometry.mean import mean_riemann
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from eegboard.methods.components.covariances import estimate_oas_covariances, map_eigenvalues
from eegboard.methods.components.tangent_space import MEAN_TOLERANCE, TangentSpaceClassifier, fit_riemannian_mean
from tests.helpers.paradigm_signals import simulate_trials


@pytest.mark.parametrize(("size", "spread"), [(1, 3), (2, 3), (8, 0.1), (8, 1), (32, 0.3)])
def test_mean_is_within_tolerance_of_pyriemann(size, spread):
    logarithms = np.random.default_rng(0).normal(0, spread / 2, (40, size, size))
    covariances = 100 * map_eigenvalues(logarithms + logarithms.mT, np.exp)
    whitener, _ = fit_riemannian_mean(covariances)
    expected_mean = mean_riemann(covariances, tol=1e-4)
    assert distance_riemann(np.linalg.inv(whitener @ whitener), expected_mean) < MEAN_TOLERANCE


@pytest.mark.parametrize("channel_count", [3, 32])
def test_classifier_matches_pyriemann_pipeline(training_set, channel_count):
    X, y = simulate_trials("motor-imagery", 80, channel_count, amplitude=0.3)
    covariances = estimate_oas_covariances(X)
    reference = make_pipeline(TangentSpace(), LogisticRegression()).fit(covariances[:60], y[:60])
    classifier = TangentSpaceClassifier(covariances[:60, None], training_set(X[:60], y[:60]))
    expected = reference.predict_proba(covariances[60:])
    np.testing.assert_allclose(classifier.predict_proba(covariances[60:, None]), expected, atol=2e-3)
