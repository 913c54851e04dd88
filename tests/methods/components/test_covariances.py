import numpy as np
import pytest
from sklearn.covariance import oas

from eegboard.methods.components.covariances import estimate_oas_covariances


@pytest.mark.parametrize("channel_count", [1, 2, 9])
def test_oas_matches_scikit_learn(channel_count):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(channel_count, channel_count))
    X = (mixing @ rng.normal(1, 1, (40, channel_count, 30))).astype(np.float32)
    expected = [oas(trial.T.astype(float))[0] for trial in X]
    np.testing.assert_allclose(estimate_oas_covariances(X), expected, atol=1e-4)
