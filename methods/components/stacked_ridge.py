"""Ridge regression with closed-form leave-one-group-out predictions, and stacking of such predictions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Rows

Array = NDArray[np.floating]
STACKING_PENALTY = 4.0
MIN_STACKING_WEIGHT = 1e-3
EPSILON = 1e-12


def fit_grouped_ridge(features: Array, targets: Array, groups: Rows, penalties: Sequence[float]) -> tuple[Array, Array]:
    """Fit a ridge regression without intercept, selecting its penalty by leave-one-group-out cross-validation.

    Parameters
    ----------
    features : ndarray, shape (n_trials, n_features)
    targets : ndarray, shape (n_trials, n_targets)
    groups : ndarray of int, shape (n_trials,)
    penalties : sequence of float
        Candidate penalties, in units of the mean squared norm of a feature vector.

    Returns
    -------
    coefficients : ndarray, shape (n_features, n_targets)
    predictions : ndarray, shape (n_trials, n_targets)
        Each trial's prediction by the regression fitted without its group. Both outputs are divided by the standard
        deviation of these predictions.
    """
    # The rows of `components` have the same dot products as those of `features`, and its columns are orthogonal.
    if len(features) <= features.shape[1]:
        eigenvalues, eigenvectors = np.linalg.eigh(features @ features.T)
        components = eigenvectors * np.sqrt(eigenvalues.clip(min=0))
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
        components = features @ eigenvectors
    group_indices = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    projected_targets = components.T @ targets
    candidates = []
    for penalty in np.array(penalties) * (eigenvalues.sum() / len(features) + EPSILON):
        shrinkage_factors = 1 / (eigenvalues + penalty)
        residuals = targets - components @ (shrinkage_factors[:, None] * projected_targets)
        predictions = np.empty_like(targets)
        for indices in group_indices:
            hat_factor = components[indices] * np.sqrt(shrinkage_factors)
            predictions[indices] = targets[indices] - _compute_held_out_residuals(hat_factor, residuals[indices])
        scale = predictions.std() + EPSILON
        score = np.vdot(predictions, targets) / scale
        candidates.append((score, features.T @ residuals / penalty / scale, predictions / scale))
    _, coefficients, predictions = max(candidates, key=lambda candidate: candidate[0])
    return coefficients, predictions


def _compute_held_out_residuals(hat_factor: Array, residuals: Array) -> Array:
    """Solve (I - F Fᵀ) x = residuals, where F Fᵀ is a group's block of the hat matrix, in the smaller dimension."""
    row_count, column_count = hat_factor.shape
    if row_count <= column_count:
        return np.linalg.solve(np.eye(row_count) - hat_factor @ hat_factor.T, residuals)
    correction = np.linalg.solve(np.eye(column_count) - hat_factor.T @ hat_factor, hat_factor.T @ residuals)
    return residuals + hat_factor @ correction


def fit_stacking_weights(predictions: Array, class_indices: Rows, prior_weights: Array, is_balanced: bool) -> Array:
    """Fit the positive weights whose weighted sum of predictions, as logits, has the least L2-penalised log loss.

    Parameters
    ----------
    predictions : ndarray, shape (n_models, n_trials, n_classes)
        Cross-validated predictions.
    class_indices : ndarray of int, shape (n_trials,)
    prior_weights : ndarray, shape (n_models,)
        The weights towards which the penalty shrinks.
    is_balanced : bool
        Whether all classes have equal weight in the loss.

    Returns
    -------
    ndarray, shape (n_models,)
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    model_count, trial_count, class_count = predictions.shape
    one_hot = np.eye(class_count)[class_indices]
    trial_weights = np.ones((trial_count, 1))
    if is_balanced:
        trial_weights[:, 0] = trial_count / class_count / one_hot.sum(axis=0)[class_indices]
    flat_predictions = predictions.reshape(model_count, -1).astype(np.float64)

    def compute_loss_and_gradient(weights: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax((weights @ flat_predictions).reshape(one_hot.shape), axis=1)
        deviations = weights - prior_weights
        loss = STACKING_PENALTY * deviations @ deviations - np.vdot(trial_weights * one_hot, log_probabilities)
        errors = trial_weights * (np.exp(log_probabilities) - one_hot)
        return float(loss), 2 * STACKING_PENALTY * deviations + flat_predictions @ errors.ravel()

    bounds = [(MIN_STACKING_WEIGHT, None)] * model_count
    return minimize(compute_loss_and_gradient, np.full(model_count, 0.1), jac=True, bounds=bounds).x
