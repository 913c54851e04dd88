"""Batched covariance estimation and functions of symmetric matrices."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals

Matrices = NDArray[np.floating]
BATCH_SIZE = 32  # trials; bounds the size of temporary arrays
MIN_VARIANCE = 1e-12  # µV²
MIN_RELATIVE_EIGENVALUE = 1e-8


def estimate_oas_covariances(X: Signals) -> Matrices:
    """Estimate each trial's covariance with Oracle Approximating Shrinkage, as ``sklearn.covariance.oas`` does.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        Trials in µV.

    Returns
    -------
    ndarray, shape (n_trials, n_channels, n_channels)
        Covariances in µV².
    """
    trial_count, _, sample_count = X.shape
    scatter_batches = []
    for batch in np.array_split(X, trial_count // BATCH_SIZE + 1):
        centred = batch - batch.mean(axis=-1, keepdims=True)
        scatter_batches.append(centred @ centred.mT)
    empirical = np.concatenate(scatter_batches, dtype=np.float64) / sample_count
    return shrink_covariances(empirical, sample_count)


def shrink_covariances(empirical: Matrices, sample_count: int) -> Matrices:
    """Apply Oracle Approximating Shrinkage to empirical covariances.

    Parameters
    ----------
    empirical : ndarray, shape (n_trials, n_channels, n_channels)
    sample_count : int
        The number of samples from which each covariance was estimated.

    Returns
    -------
    ndarray, shape (n_trials, n_channels, n_channels)
    """
    channel_count = empirical.shape[-1]
    mean_square = (empirical**2).mean(axis=(1, 2), keepdims=True)
    mean_variance = np.maximum(compute_traces(empirical) / channel_count, MIN_VARIANCE)
    numerator = mean_square + mean_variance**2
    denominator = (sample_count + 1) * (mean_square - mean_variance**2 / channel_count)
    shrinkage = numerator / np.maximum(denominator, numerator)
    return (1 - shrinkage) * empirical + shrinkage * mean_variance * np.eye(channel_count)


def compute_traces(matrices: Matrices) -> Matrices:
    """Compute the traces of a stack of matrices, in a shape that broadcasts against the stack.

    Parameters
    ----------
    matrices : ndarray, shape (n_matrices, n, n)

    Returns
    -------
    ndarray, shape (n_matrices, 1, 1)
    """
    return np.trace(matrices, axis1=1, axis2=2)[:, None, None]


def compute_whitener(covariances: Matrices) -> Matrices:
    """Compute inverse square roots that stay finite for singular covariances, such as after average referencing.

    Parameters
    ----------
    covariances : ndarray, shape (..., n, n)

    Returns
    -------
    ndarray, shape (..., n, n)
        Eigenvalues below `MIN_RELATIVE_EIGENVALUE` times the largest are raised to that value.
    """

    def invert_square_roots(eigenvalues: Matrices) -> Matrices:
        lower_limit = MIN_RELATIVE_EIGENVALUE * eigenvalues[..., -1:] + MIN_VARIANCE
        return np.maximum(eigenvalues, lower_limit) ** -0.5

    return map_eigenvalues(covariances, invert_square_roots)


def map_eigenvalues(matrices: Matrices, function: Callable[[Matrices], Matrices]) -> Matrices:
    """Apply a function to the eigenvalues of symmetric matrices.

    Parameters
    ----------
    matrices : ndarray, shape (..., n, n)
    function : callable
        Maps eigenvalues of shape (..., n) to an array of the same shape.

    Returns
    -------
    ndarray, shape (..., n, n)
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return (eigenvectors * function(eigenvalues)[..., None, :]) @ eigenvectors.mT
