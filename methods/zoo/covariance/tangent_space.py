"""Logistic regression in the Riemannian tangent space."""

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals
from eegboard.methods.components.covariances import estimate_oas_covariances
from eegboard.methods.components.tangent_space import TangentSpaceClassifier
from eegboard.methods.contract import Model, TrainingSet, method


def compute_trial_covariances(X: Signals, sfreq: float, channels: tuple[str, ...]) -> NDArray[np.float32]:
    """Compute each trial's OAS covariance. This is the per-trial transform of `tangent-lr` and `csp-lda`.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
        Trials in µV.
    sfreq, channels
        Unused.

    Returns
    -------
    ndarray, shape (n_trials, 1, n_channels, n_channels)
        Covariances in µV², as a filter bank of one band.
    """
    return estimate_oas_covariances(X)[:, None].astype(np.float32)


@method(
    band=(8, 30),
    transform=compute_trial_covariances,
    version=2,
    reference="Barachant et al. 2012, IEEE Trans. Biomed. Eng. 59(4)",
)
def tangent_lr(train: TrainingSet) -> Model:
    """Logistic regression on shrunk covariances, in the tangent space at their Riemannian mean.

    Parameters
    ----------
    train : TrainingSet
        Its `X` is the output of `compute_trial_covariances`.

    Returns
    -------
    TangentSpaceClassifier
    """
    return TangentSpaceClassifier(train.X, train)
