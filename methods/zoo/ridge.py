"""A linear baseline for zero-shot decoding."""

import numpy as np

from eegboard.methods.components.stimuli import Features, IsotropicScaler, RetrievalModel, compute_image_directions
from eegboard.methods.contract import TrainingSet, method

PENALTIES = np.logspace(-2, 2, 9)  # per training trial


@method(priors=("image",))
def ridge(train: TrainingSet) -> RetrievalModel:
    """Ridge regression from EEG to image features, then the class whose features lie nearest.

    Parameters
    ----------
    train : TrainingSet
        The penalty is selected on the validation trials, and the regression is then fitted on all trials.

    Returns
    -------
    RetrievalModel
    """
    from sklearn.linear_model import Ridge

    targets, class_embeddings = compute_image_directions(train)
    scaler = IsotropicScaler.fit(train.X)
    eeg = scaler.transform(train.X)
    is_validation = train.validation
    penalty = _select_penalty(eeg[~is_validation], targets[~is_validation], eeg[is_validation], targets[is_validation])
    regression = Ridge(penalty * len(eeg)).fit(eeg, targets)
    return RetrievalModel(train.candidates, class_embeddings, scaler, regression.predict, regression.coef_.size)


def _select_penalty(X: Features, Y: Features, validation_X: Features, validation_Y: Features) -> float:
    """Select the element of `PENALTIES` with the least validation error, using one eigendecomposition for all."""
    eigenvalues, eigenvectors = np.linalg.eigh(X.T @ X / len(X))
    rotated_X = validation_X @ eigenvectors
    cross_covariance = eigenvectors.T @ (X.T @ Y / len(X))
    errors = []
    for penalty in PENALTIES.tolist():
        predictions = rotated_X / (eigenvalues + penalty) @ cross_covariance
        errors.append(np.linalg.norm(predictions - validation_Y))
    return float(PENALTIES[np.argmin(errors)])
