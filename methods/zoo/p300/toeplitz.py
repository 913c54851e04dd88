"""Linear discriminant analysis with a block-Toeplitz covariance."""

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Signals
from eegboard.methods.components.covariances import MIN_VARIANCE
from eegboard.methods.components.paradigms import check_paradigm
from eegboard.methods.contract import InputSpec, Settings, TrainingSet, method

Array = NDArray[np.floating]
MAX_FEATURE_COUNT = 8192  # the covariance matrix then takes 512 MiB
DIAGONAL_LOADING = 1e-9  # relative; with two trials, the Ledoit-Wolf shrinkage is 0


class ToeplitzLdaModel:
    """The fitted model of `toeplitz-lda`. All classes have equal prior probability.

    Parameters
    ----------
    train : TrainingSet
    """

    def __init__(self, train: TrainingSet) -> None:
        self.classes_, class_indices = np.unique(train.y, return_inverse=True)
        features = _flatten_trials(train.X)
        class_means = np.stack([features[train.y == class_name].mean(axis=0) for class_name in self.classes_])
        covariance = estimate_toeplitz_covariance(features - class_means[class_indices], train.X.shape[1])
        self.coefficients = np.linalg.solve(covariance, class_means.T)
        self.intercepts = -np.vecdot(class_means, self.coefficients.T) / 2

    def decision_function(self, X: Signals) -> Array:
        """Map trials (n_trials, n_channels, n_times) in µV to log probabilities (n_trials, n_classes).

        The scores of a trial are centred, and are not normalized: probabilities would saturate and cause ties in AUC.
        """
        scores = _flatten_trials(X) @ self.coefficients + self.intercepts
        return scores - scores.mean(axis=1, keepdims=True)


def estimate_toeplitz_covariance(residuals: Array, channel_count: int) -> Array:
    """Estimate the covariance of stationary noise, in which the block of two time points depends only on their lag.

    The Ledoit-Wolf estimate of the standardized features is averaged along its block diagonals, and tapered linearly
    with the lag.

    Parameters
    ----------
    residuals : ndarray, shape (n_trials, n_times * n_channels)
        Trials minus their class means. The channel index varies fastest.
    channel_count : int

    Returns
    -------
    ndarray, shape (n_times * n_channels, n_times * n_channels)
    """
    from sklearn.covariance import ledoit_wolf

    feature_count = residuals.shape[1]
    sample_count = feature_count // channel_count
    scales = np.sqrt(residuals.var(axis=0) + MIN_VARIANCE)
    covariance, _ = ledoit_wolf(residuals / scales, assume_centered=True)
    covariance *= np.outer(scales, scales)
    blocks = covariance.reshape(sample_count, channel_count, sample_count, channel_count)
    # Dividing each lag's sum by sample_count, not by its number of blocks, applies the linear taper.
    lags = range(1 - sample_count, sample_count)
    lag_blocks = np.stack([np.trace(blocks, lag, axis1=0, axis2=2) / sample_count for lag in lags])
    time_indices = np.arange(sample_count)
    lag_indices = time_indices - time_indices[:, None] + sample_count - 1
    toeplitz = lag_blocks[lag_indices].transpose(0, 2, 1, 3).reshape(feature_count, feature_count)
    toeplitz[np.diag_indices(feature_count)] += DIAGONAL_LOADING * toeplitz.diagonal().mean() + MIN_VARIANCE
    return toeplitz


def _flatten_trials(X: Signals) -> Array:
    return X.mT.reshape(len(X), -1).astype(np.float64)


def _check_task(input_spec: InputSpec, settings: Settings) -> None:
    check_paradigm(input_spec, "p300")
    feature_count = len(input_spec.channels) * input_spec.n_times
    if feature_count > MAX_FEATURE_COUNT:
        raise NotApplicable(
            f"n_channels * n_times must be <= {MAX_FEATURE_COUNT}, got {feature_count}. "
            "Use a shorter --window or fewer channels."
        )


@method(band=(0.5, 16), rate=40, precheck=_check_task, reference="Sosulski and Tangermann 2022, arXiv 2202.02001")
def toeplitz_lda(train: TrainingSet) -> ToeplitzLdaModel:
    """Linear discriminant analysis on the samples of a trial, with a block-Toeplitz noise covariance.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    ToeplitzLdaModel
    """
    return ToeplitzLdaModel(train)
