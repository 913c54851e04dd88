import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from eegboard.methods.components.stacked_ridge import fit_grouped_ridge


@pytest.mark.parametrize("feature_count", [5, 20, 60])
def test_grouped_ridge_matches_refitting_without_each_group(feature_count):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, feature_count))
    targets = rng.normal(size=(30, 2))
    groups = np.arange(30) % 3
    ridge = Ridge(0.5 * (features**2).sum() / 30, fit_intercept=False)
    expected = cross_val_predict(ridge, features, targets, groups=groups, cv=LeaveOneGroupOut())
    coefficients, predictions = fit_grouped_ridge(features, targets, groups, penalties=[0.5])
    np.testing.assert_allclose(predictions, expected / expected.std(), atol=1e-8)
    np.testing.assert_allclose(coefficients, ridge.fit(features, targets).coef_.T / expected.std(), atol=1e-8)
