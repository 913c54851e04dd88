"""One classifier for each view, combined by majority vote."""

from dataclasses import dataclass, replace

import numpy as np

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Names, Rows, Signals
from eegboard.methods.components.random_generators import compute_trial_fingerprints, create_trial_generators
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.trainer import Curves
from eegboard.methods.zoo.view_model.base_learners import BaseLearnerConfig, FeatureExtractor, fit_feature_extractor
from eegboard.methods.zoo.view_model.classifiers import CLASSIFIERS, Classifier, search_hyperparameters
from eegboard.methods.zoo.view_model.matrix import VIEWS, FloatArray, ViewPreprocessor, apply_in_batches


@dataclass(frozen=True)
class ViewClassifier:
    """The feature extractor, feature scaling and classifier of one view."""

    extractor: FeatureExtractor
    feature_mean: FloatArray
    feature_scale: float
    classifier: Classifier

    def predict_proba(self, X: Signals) -> FloatArray:
        """Map filtered trials (n_trials, n_channels, n_times) to probabilities (n_trials, n_classes)."""
        features = self.extractor.extract_features(X)
        return self.classifier.predict_proba((features - self.feature_mean) * self.feature_scale)


@dataclass(frozen=True)
class ViewEnsemble:
    """The fitted model of `view-model`. `seed` determines how three-way ties are broken."""

    classes_: Names
    preprocessor: ViewPreprocessor
    members: list[ViewClassifier]
    seed: int

    @property
    def curves_(self) -> Curves:
        curves = {}
        for view_number, member in enumerate(self.members, 1):
            for name, curve in member.extractor.curves.items():
                curves[f"view{view_number}_{name}"] = curve
        return curves

    @property
    def n_parameters_(self) -> int | None:
        return sum(member.extractor.parameter_count for member in self.members) or None

    def predict_proba(self, X: Signals) -> FloatArray:
        """Map trials (n_trials, n_channels, n_times) in µV to probabilities (n_trials, n_classes)."""
        return apply_in_batches(self._predict_batch, X)

    def _predict_batch(self, X: Signals) -> FloatArray:
        filtered = self.preprocessor.filter_trials(X)
        probabilities = np.stack([member.predict_proba(filtered) for member in self.members], axis=1)
        return combine_votes(probabilities, draw_fallback_views(X, self.seed, len(self.members)))


def combine_votes(probabilities: FloatArray, fallback_views: Rows) -> FloatArray:
    """Average the probabilities of the views that agree on the predicted class.

    Parameters
    ----------
    probabilities : ndarray, shape (n_trials, n_views, n_classes)
    fallback_views : ndarray of int, shape (n_trials,)
        The view that decides a trial on which no two views agree.

    Returns
    -------
    ndarray, shape (n_trials, n_classes)
    """
    predictions = probabilities.argmax(axis=2)
    vote_counts = (predictions[:, :, None] == predictions[:, None]).sum(axis=2)
    majority_mask = vote_counts > 1
    tie_mask = ~majority_mask.any(axis=1)
    majority_mask[tie_mask, fallback_views[tie_mask]] = True
    return np.asarray(probabilities.mean(axis=1, where=majority_mask[:, :, None]), dtype=np.float32)


def draw_fallback_views(X: Signals, seed: int, view_count: int) -> Rows:
    """Draw a view index for each trial of `X`, independently of the other trials."""
    generators = create_trial_generators(compute_trial_fingerprints(X), seed)
    return np.array([generator.integers(view_count) for generator in generators])


def fit_ensemble(
    train: TrainingSet,
    preprocessor: ViewPreprocessor,
    base: str,
    config: BaseLearnerConfig,
    classifier_name: str,
    budget: int,
) -> ViewEnsemble:
    """Fit a feature extractor and tune a classifier for each view.

    Parameters
    ----------
    train : TrainingSet
    preprocessor : ViewPreprocessor
    base : {"none", "cnn", "autoencoder"}
    config : BaseLearnerConfig
    classifier_name : str
        A key of `CLASSIFIERS`.
    budget : int
        The number of hyperparameter candidates for each view.

    Returns
    -------
    ViewEnsemble

    Raises
    ------
    NotApplicable
        If no class has both training and validation trials.
    """
    # A class that occurs only in the validation trials could never be predicted, so its trials are used for training.
    validation_mask = train.validation & np.isin(train.y, train.y[~train.validation])
    if not validation_mask.any():
        raise NotApplicable("The hyperparameter search requires a class with both training and validation trials.")
    train = replace(train, X=preprocessor.filter_trials(train.X), validation=validation_mask)
    # Flattened views are permutations of each other, and distances and kernels are invariant to permutation.
    views = VIEWS[:1] if base == "none" and classifier_name in ("knn", "svm") else VIEWS
    members = []
    for view_index, view in enumerate(views):
        view_train = replace(train, seed=train.seed + view_index)
        extractor = fit_feature_extractor(base, view_train, preprocessor, view, config)
        members.append(_fit_view_classifier(view_train, extractor, classifier_name, budget))
    return ViewEnsemble(np.unique(train.y), preprocessor, members, train.seed)


def _fit_view_classifier(
    train: TrainingSet, extractor: FeatureExtractor, classifier_name: str, budget: int
) -> ViewClassifier:
    """Scale the features to mean 0 and overall mean square 1 on the training trials, then tune the classifier."""
    features = apply_in_batches(extractor.extract_features, train.X)
    training_mask = ~train.validation
    feature_mean = features.mean(axis=0, where=training_mask[:, None])
    features -= feature_mean
    mean_square = np.vecdot(features, features)[training_mask].mean() / features.shape[1]
    feature_scale = float(mean_square or 1) ** -0.5
    features *= feature_scale
    feature_train = replace(train, X=features)
    classifier = search_hyperparameters(CLASSIFIERS[classifier_name](feature_train), feature_train, budget)
    return ViewClassifier(extractor, feature_mean, feature_scale, classifier)
