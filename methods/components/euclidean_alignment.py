"""Euclidean alignment: whitening of each subject's trials by that subject's mean covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eegboard.datasets.trials import Names, Signals
from eegboard.methods.components.covariances import compute_whitener
from eegboard.methods.contract import Model


def align_subjects(X: Signals, subjects: Names) -> Signals:
    """Whiten each subject's trials, so that their mean covariance is the identity. No labels are used.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    subjects : ndarray, shape (n_trials,)

    Returns
    -------
    ndarray, shape (n_trials, n_channels, n_times)
    """
    aligned = np.empty(X.shape, dtype=np.float32)
    for subject in np.unique(subjects):
        subject_mask = subjects == subject
        aligned[subject_mask] = _align_trials(X[subject_mask])
    return aligned


def _align_trials(X: Signals) -> Signals:
    trial_count, channel_count, sample_count = X.shape
    scatter = np.zeros((channel_count, channel_count))
    for trial in X:
        precise_trial = trial.astype(np.float64)
        scatter += precise_trial @ precise_trial.T
    return compute_whitener(scatter / (trial_count * sample_count)).astype(np.float32) @ X


@dataclass
class AlignedModel:
    """Aligns the trials of each call, which must all be one subject's, before it scores them.

    Attributes
    ----------
    model : Model
        A model that was fitted on the output of `align_subjects`.
    curves_ : dict of str to list of float
    n_parameters_ : int
    """

    model: Model
    curves_: dict[str, list[float]]
    n_parameters_: int

    @property
    def classes_(self) -> Any:
        return self.model.classes_

    def predict_proba(self, X: Signals) -> Any:
        """Map one subject's trials (n_trials, n_channels, n_times) in µV to probabilities (n_trials, n_classes)."""
        return self.model.predict_proba(_align_trials(X))
