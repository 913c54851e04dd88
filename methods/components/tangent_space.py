"""Classification of covariance matrices in the tangent space at their Riemannian mean.

pyRiemann computes the same features. This implementation needs a fraction of its passes over the matrices, and does
not import torch.
"""

import math
import warnings

import numpy as np
from numpy.typing import NDArray

from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.components.covariances import Matrices, compute_traces, map_eigenvalues
from eegboard.methods.components.matrix_logarithm import compute_whitened_logarithms
from eegboard.methods.contract import TrainingSet

MEAN_TOLERANCE = 0.02  # an upper bound on the Riemannian distance to the exact mean; trials lie several units from it
MAX_MEAN_ITERATIONS = 50
MAX_INITIAL_MATRICES = 1024  # the size of the subsample from which the mean is initialized


class TangentSpaceClassifier:
    """Logistic regression on the concatenated tangent vectors of one or more covariance matrices per trial.

    Parameters
    ----------
    covariances : ndarray, shape (n_trials, n_bands, n, n)
        The covariances of the trials of `train`. Each band has a separate tangent space.
    train : TrainingSet
        Supplies the labels and the task's metric.
    """

    def __init__(self, covariances: Matrices, train: TrainingSet) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        self.whiteners = []
        feature_blocks = []
        for band_covariances in covariances.swapaxes(0, 1):
            whitener, logarithms = fit_riemannian_mean(band_covariances)
            self.whiteners.append(whitener)
            feature_blocks.append(vectorize_symmetric_matrices(logarithms))
        self.regression = LogisticRegression(class_weight="balanced" if requires_balanced_classes(train) else None)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # max_iter=100, as in MOABB
            self.regression.fit(np.hstack(feature_blocks, dtype=np.float64), train.y)
        self.classes_ = self.regression.classes_

    def predict_proba(self, covariances: Matrices) -> NDArray[np.float64]:
        """Map covariances (n_trials, n_bands, n, n) to probabilities (n_trials, n_classes)."""
        feature_blocks = []
        for band_covariances, whitener in zip(covariances.swapaxes(0, 1), self.whiteners, strict=True):
            feature_blocks.append(vectorize_symmetric_matrices(compute_whitened_logarithms(band_covariances, whitener)))
        return self.regression.predict_proba(np.hstack(feature_blocks, dtype=np.float64))


def fit_riemannian_mean(covariances: Matrices) -> tuple[Matrices, Matrices]:
    """Find the Riemannian mean M to within `MEAN_TOLERANCE` by gradient descent.

    Parameters
    ----------
    covariances : ndarray, shape (n_matrices, n, n)

    Returns
    -------
    whitener : ndarray, shape (n, n)
        The inverse square root of M.
    logarithms : ndarray, shape (n_matrices, n, n)
        The matrices in the tangent space at M. They are a by-product of the last iteration.
    """
    size = covariances.shape[-1]
    mean = _initialize_mean(covariances)
    for _ in range(MAX_MEAN_ITERATIONS):
        whitener = _compute_power(mean, -0.5)
        logarithms = compute_whitened_logarithms(covariances, whitener)
        gradient = logarithms.mean(axis=0, dtype=np.float64)
        if np.linalg.norm(gradient) <= MEAN_TOLERANCE:
            break
        # The objective has curvature 1 along the identity, so that component takes a full step.
        isotropic_part = np.trace(gradient) / size * np.eye(size)
        step = isotropic_part + (gradient - isotropic_part) / _estimate_curvature(logarithms)
        square_root = _compute_power(mean, 0.5)
        mean = square_root @ map_eigenvalues(step, np.exp) @ square_root
    return whitener, logarithms


def vectorize_symmetric_matrices(matrices: Matrices) -> Matrices:
    """Extract the upper triangles, weighted so that a vector's norm equals its matrix's Frobenius norm.

    Parameters
    ----------
    matrices : ndarray, shape (n_matrices, n, n)

    Returns
    -------
    ndarray, shape (n_matrices, n * (n + 1) / 2)
    """
    row_indices, column_indices = np.triu_indices(matrices.shape[-1])
    weights = np.where(row_indices == column_indices, 1, math.sqrt(2)).astype(matrices.dtype)
    flat_indices = row_indices * matrices.shape[-1] + column_indices
    return matrices.reshape(len(matrices), -1).take(flat_indices, axis=1) * weights


def _initialize_mean(covariances: Matrices) -> Matrices:
    """Compute the geodesic midpoint of the arithmetic and harmonic means of matrices scaled to determinant 1."""
    from scipy.linalg import inv

    subsample = covariances[:: math.ceil(len(covariances) / MAX_INITIAL_MATRICES)].astype(np.float64)
    log_scales = np.linalg.slogdet(subsample).logabsdet / covariances.shape[-1]
    subsample /= np.exp(log_scales)[:, None, None]
    arithmetic_mean = subsample.mean(axis=0)
    square_root = _compute_power(arithmetic_mean, 0.5)
    inverse_harmonic_mean = inv(subsample, assume_a="pos").mean(axis=0)
    midpoint = square_root @ _compute_power(square_root @ inverse_harmonic_mean @ square_root, -0.5) @ square_root
    return midpoint * np.exp(log_scales.mean())


def _estimate_curvature(logarithms: Matrices) -> float:
    """Estimate the Hessian's mean eigenvalue, x coth x, with x half the RMS difference between log eigenvalues."""
    size = logarithms.shape[-1]
    flattened = logarithms.reshape(len(logarithms), -1)
    variance = np.vecdot(flattened, flattened).mean() / size - np.square(compute_traces(logarithms) / size).mean()
    half_difference = math.sqrt(max(float(variance), 1e-12) / 2)
    return half_difference / math.tanh(half_difference)


def _compute_power(matrix: Matrices, exponent: float) -> Matrices:
    return map_eigenvalues(matrix, lambda eigenvalues: eigenvalues**exponent)
