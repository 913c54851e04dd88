"""Stimulus features, feature scaling and retrieval by cosine similarity, for zero-shot methods."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.trials import Names, Signals
from eegboard.methods.contract import TrainingSet

Features = NDArray[np.float32]  # (row, feature)
ANY_STIMULUS = ""


def look_up_features(train: TrainingSet, modality: str, labels: Names, stimuli: Names | None = None) -> Features:
    """Look up each stimulus's features in a prior, or its class's mean if the prior lacks the stimulus.

    Parameters
    ----------
    train : TrainingSet
    modality : str
        A key of ``train.priors``.
    labels : ndarray of str, shape (n_rows,)
    stimuli : ndarray of str, shape (n_rows,), optional
        By default every row is the mean of its class.

    Returns
    -------
    ndarray, shape (n_rows, n_features)

    Raises
    ------
    InputError
        If the prior has no row for a class in `labels`.
    """
    prior = train.priors[modality]
    prior_indices: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (label, stimulus) in enumerate(zip(prior.label.tolist(), prior.stimulus.tolist(), strict=True)):
        for key in {(label, stimulus), (label, ANY_STIMULUS)}:
            prior_indices[key].append(index)
    missing_classes = sorted(set(labels.tolist()) - set(prior.label.tolist()))
    if missing_classes:
        raise InputError(
            f"{len(missing_classes)} classes have no {modality} features: {', '.join(missing_classes[:5])}."
        )
    stimulus_names = [ANY_STIMULUS] * len(labels) if stimuli is None else stimuli.tolist()
    rows = []
    for label, stimulus in zip(labels.tolist(), stimulus_names, strict=True):
        indices = prior_indices.get((label, stimulus)) or prior_indices[label, ANY_STIMULUS]
        rows.append(prior.features[indices].mean(axis=0))
    return np.stack(rows)


def compute_image_directions(train: TrainingSet) -> tuple[Features, Features]:
    """Compute unit-norm image features, centred on the mean over the training trials.

    Parameters
    ----------
    train : TrainingSet
        A training set with the prior ``"image"``.

    Returns
    -------
    trial_directions : ndarray, shape (n_trials, n_features)
    candidate_directions : ndarray, shape (n_candidates, n_features)
    """
    trial_features = look_up_features(train, "image", train.y, train.stimulus)
    candidate_features = look_up_features(train, "image", train.candidates)
    mean = trial_features.mean(axis=0)
    return _normalize_rows(trial_features - mean), _normalize_rows(candidate_features - mean)


def _normalize_rows(features: Features) -> Features:
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    return np.asarray(features / norms.clip(min=1e-30))


@dataclass(frozen=True)
class IsotropicScaler:
    """Centres features and multiplies them all by one factor, which preserves their relative variances.

    Attributes
    ----------
    mean : ndarray
        The training mean, in the shape of one row.
    factor : float
    """

    mean: Features
    factor: float

    @classmethod
    def fit(cls, rows: Features, total_variance: float | None = None) -> "IsotropicScaler":
        """Fit a scaler.

        Parameters
        ----------
        rows : ndarray, shape (n_rows, ...)
        total_variance : float, optional
            The sum of the scaled features' variances. The default is the number of features.

        Returns
        -------
        IsotropicScaler
        """
        variance = float(rows.var(axis=0, dtype=np.float64).sum())
        mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        target_variance = total_variance or mean.size
        return cls(mean, (target_variance / (variance or 1)) ** 0.5)

    def transform(self, rows: Features) -> Features:
        """Scale rows of shape (n_rows, ...) and flatten them to (n_rows, n_features)."""
        return np.asarray((rows - self.mean) * self.factor).reshape(len(rows), -1)


@dataclass
class RetrievalModel:
    """Scores a trial by the cosine similarity between its projection and each class's embedding.

    Attributes
    ----------
    classes_ : ndarray of str, shape (n_classes,)
    class_embeddings : ndarray, shape (n_classes, n_features)
    scaler : IsotropicScaler
        Applied to trials before `project_features`.
    project_features : callable
        A bound method that maps scaled, flattened trials to shape (n_trials, n_features).
    n_parameters_ : int
    curves_ : dict of str to list of float
    """

    classes_: Names
    class_embeddings: Features
    scaler: IsotropicScaler
    project_features: Callable[[Features], Features]
    n_parameters_: int
    curves_: dict[str, list[float]] = field(default_factory=dict)

    def decision_function(self, X: Signals) -> Features:
        """Map trials (n_trials, n_channels, n_times) in µV to cosine similarities (n_trials, n_classes)."""
        projections = self.project_features(self.scaler.transform(X))
        return _normalize_rows(projections) @ _normalize_rows(self.class_embeddings).T
