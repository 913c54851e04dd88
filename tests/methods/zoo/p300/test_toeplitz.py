from itertools import product

import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from eegboard import NotApplicable
from eegboard.methods.contract import InputSpec
from eegboard.methods.zoo.p300 import toeplitz_lda
from eegboard.methods.zoo.p300.toeplitz import estimate_toeplitz_covariance


def test_covariance_is_tapered_mean_of_block_diagonals():
    rng = np.random.default_rng(0)
    sample_count, channel_count = 5, 3
    residuals = rng.normal(size=(40, 15)) @ rng.normal(size=(15, 15))
    residuals -= residuals.mean(axis=0)
    scales = residuals.std(axis=0)
    shrunk = ledoit_wolf(residuals / scales)[0] * np.outer(scales, scales)
    blocks = shrunk.reshape(sample_count, channel_count, sample_count, channel_count)
    expected = np.empty_like(blocks)
    time_pairs = list(product(range(sample_count), repeat=2))
    for row, column in time_pairs:
        same_lag_blocks = [blocks[first, :, second] for first, second in time_pairs if first - second == row - column]
        expected[row, :, column] = np.mean(same_lag_blocks, axis=0) * (1 - abs(row - column) / sample_count)
    covariance = estimate_toeplitz_covariance(residuals, channel_count)
    np.testing.assert_allclose(covariance, expected.reshape(15, 15), atol=1e-6)


def test_too_many_features_are_not_applicable():
    channels = tuple(f"E{index}" for index in range(128))
    with pytest.raises(NotApplicable, match="got 20480"):
        toeplitz_lda.precheck(InputSpec(("non_target", "target"), channels, 40, 160, "p300"), {})
