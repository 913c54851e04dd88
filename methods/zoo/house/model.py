"""The model of `house`: a weighted sum of the logits of its branches, with weights from cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eegboard.datasets.trials import Names, Rows, Signals
from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.components.mirror_symmetry import find_mirror_permutations
from eegboard.methods.components.stacked_ridge import fit_grouped_ridge, fit_stacking_weights
from eegboard.methods.contract import TrainingSet
from eegboard.methods.zoo.house.branches import FitFunction, fit_feature_extractors, select_supervised_models
from eegboard.methods.zoo.house.features import EPSILON, Array, WaveformFeatures, compute_spectra

PENALTIES = (0.03, 0.3, 3.0, 10.0, 30.0)
SUBJECT_FOLD_COUNT = 10
CV_FOLD_COUNT = 5
# Learnt spatial filters transfer to another day better than cross-validation within a day shows.
SUPERVISED_PRIOR_WEIGHT = 0.5
MIN_PROBABILITY = 1e-6
# The prior variances of a new subject's change to the logits, through the coefficients and through the offsets.
PERSONAL_VARIANCE = 4.0
OFFSET_VARIANCE = 1.0
LOSS_CURVATURE = 0.25  # the upper bound of the log loss's second derivative
NEWTON_STEP_SIZE = 0.5


@dataclass
class _Regression:
    """One ridge regression. `feature_energy` is the mean squared norm of its centred training features."""

    parity: int
    feature_mean: Array
    feature_energy: float
    coefficients: Array


class HouseModel:
    """The fitted model of `house` and `house-adaptive`.

    Parameters
    ----------
    train : TrainingSet
    adapts : bool
        Whether to align and centre each subject's trials. `predict_proba` then expects one subject's trials per call.
    """

    def __init__(self, train: TrainingSet, adapts: bool) -> None:
        self.classes_, class_indices = np.unique(train.y, return_inverse=True)
        self.adapts = adapts
        self.has_several_subjects = len(set(train.subject)) > 1
        channel_permutation, self.class_permutation = find_mirror_permutations(train.channels, self.classes_.tolist())
        one_hot = np.eye(len(self.classes_), dtype=np.float32)[class_indices]
        targets_by_parity = {parity: self._project_targets(one_hot, parity) for parity in (-1, 1)}
        self.parities = [parity for parity, targets in targets_by_parity.items() if np.ptp(targets, axis=0).any()]
        targets_by_parity[1] -= targets_by_parity[1].mean(axis=0)  # only the symmetric regressions have an intercept
        cv_groups = _assign_cv_groups(train, class_indices)
        spectra = compute_spectra(train.X)
        self.extractors = fit_feature_extractors(train, spectra, channel_permutation)

        self.regressions: list[_Regression] = []
        cv_logits = []
        for parity, features in self._iterate_features(train.X, spectra, train.subject):
            mean = features.mean(axis=0) if parity == 1 else np.zeros_like(features[0])
            features -= mean
            coefficients, logits = fit_grouped_ridge(features, targets_by_parity[parity], cv_groups, PENALTIES)
            energy = float(np.vdot(features, features)) / len(features) + EPSILON
            self.regressions.append(_Regression(parity, mean, energy, coefficients.astype(np.float64)))
            cv_logits.append(logits)

        self.supervised_models: list[tuple[Any, float]] = []  # each with the scale of its logits
        for fit_model in select_supervised_models(train):
            logits = self._cross_validate_model(fit_model, train, cv_groups % CV_FOLD_COUNT)
            scale = float(logits.std()) or 1.0
            self.supervised_models.append((fit_model(train), scale))
            cv_logits.append(logits / scale)

        prior_weights = np.repeat([0, SUPERVISED_PRIOR_WEIGHT], [len(self.regressions), len(self.supervised_models)])
        is_balanced = requires_balanced_classes(train)
        self.weights = fit_stacking_weights(np.array(cv_logits), class_indices, prior_weights, is_balanced)
        self.offsets = np.zeros(len(self.classes_))
        self.n_parameters_ = sum(regression.coefficients.size for regression in self.regressions)

    def predict_proba(self, X: Signals) -> Array:
        """Map trials (n_trials, n_channels, n_times) in µV to probabilities (n_trials, n_classes)."""
        from scipy.special import softmax

        logits = [
            features @ regression.coefficients
            for regression, features in zip(self.regressions, self._compute_centred_features(X), strict=True)
        ]
        logits += [self._compute_model_logits(model, X) / scale for model, scale in self.supervised_models]
        return softmax(np.tensordot(self.weights, logits, 1) + self.offsets, axis=1)

    def adapt_model(self, calibration: TrainingSet) -> None:
        """Move the regressions towards a new subject's labelled trials, by one Newton step under a Gaussian prior."""
        residuals = (calibration.y[:, None] == self.classes_) - self.predict_proba(calibration.X)
        feature_sets = self._compute_centred_features(calibration.X)
        shares = self.weights[: len(self.regressions)] / self.weights.sum()
        variances = PERSONAL_VARIANCE * shares / [regression.feature_energy for regression in self.regressions]
        kernel = OFFSET_VARIANCE + np.eye(len(residuals)) / LOSS_CURVATURE
        for variance, features in zip(variances, feature_sets, strict=True):
            kernel += variance * features @ features.T
        dual_coefficients = NEWTON_STEP_SIZE * np.linalg.solve(kernel, residuals / LOSS_CURVATURE)
        self.offsets += OFFSET_VARIANCE * dual_coefficients.sum(axis=0)
        for index, regression in enumerate(self.regressions):
            step = variances[index] * feature_sets[index].T @ dual_coefficients
            regression.coefficients += self._project_targets(step, regression.parity) / 2 / self.weights[index]

    def _project_targets(self, targets: Array, parity: int) -> Array:
        return targets + parity * targets[:, self.class_permutation]

    def _compute_centred_features(self, X: Signals) -> list[Array]:
        feature_sets = self._iterate_features(X, compute_spectra(X), np.full(len(X), ""))
        return [
            features - regression.feature_mean
            for regression, (_, features) in zip(self.regressions, feature_sets, strict=True)
        ]

    def _iterate_features(self, X: Signals, spectra: Array, subjects: Names) -> Iterator[tuple[int, Array]]:
        """Yield the parity and the features (n_trials, n_features) of each regression."""
        subject_indices = [np.flatnonzero(subjects == name) for name in np.unique(subjects)] if self.adapts else []
        for extractor in self.extractors:
            for feature_set in extractor.iterate_features(X, spectra, subject_indices):
                for indices in subject_indices:
                    feature_set.values[indices] -= feature_set.values[indices].mean(axis=0)
                for parity in self.parities:
                    features = feature_set.values.compress(feature_set.parities == parity, axis=1)
                    # The norm of a tangent vector is mostly its subject's distance from the mean of all subjects.
                    is_normalized = self.has_several_subjects or isinstance(extractor, WaveformFeatures)
                    if is_normalized and features.shape[1] > 1:
                        features /= np.linalg.norm(features, axis=1, keepdims=True) + EPSILON
                    yield parity, features

    def _cross_validate_model(self, fit_model: FitFunction, train: TrainingSet, fold_indices: Rows) -> Array:
        logits = np.zeros((len(train.y), len(self.classes_)))
        for fold_index in np.unique(fold_indices):
            mask = fold_indices != fold_index
            if np.isin(self.classes_, train.y[mask]).all():
                columns = {name: getattr(train, name)[mask] for name in ("X", "y", "subject", "validation", "stimulus")}
                logits[~mask] = self._compute_model_logits(fit_model(replace(train, **columns)), train.X[~mask])
        return logits

    def _compute_model_logits(self, model: Any, X: Signals) -> Array:
        if hasattr(model, "predict_proba"):
            logits = np.log(model.predict_proba(X).clip(min=MIN_PROBABILITY))
        else:
            logits = model.decision_function(X)
        logits = logits[:, [list(model.classes_).index(name) for name in self.classes_]]
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def _assign_cv_groups(train: TrainingSet, class_indices: Rows) -> Rows:
    """Group the trials by subject if there are three or more and they are not the classes; otherwise stratify them."""
    subject_indices = np.unique(train.subject, return_inverse=True)[1]
    if subject_indices.max() >= 2 and not np.array_equal(train.subject, train.y):
        return subject_indices % SUBJECT_FOLD_COUNT
    groups = np.empty_like(class_indices)
    groups[np.argsort(class_indices, kind="stable")] = np.arange(len(groups)) % CV_FOLD_COUNT
    return groups
