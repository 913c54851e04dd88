"""The four classifiers of a view's features, and the Bayesian search that tunes one on the validation trials.

Each ``prepare_*`` function takes a training set whose trials are feature vectors and does the work that is independent
of the hyperparameters. It returns a function that completes the fit for one Optuna trial.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import optuna
from optuna import Trial
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from torch import nn

from eegboard.datasets.trials import Names
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.network import fit_network
from eegboard.methods.zoo.view_model.matrix import FloatArray

MAX_NEIGHBOUR_COUNT = 15
MAX_TREE_DEPTH = 16
MAX_LAYER_COUNT = 5
TREE_COUNT = 100
MAX_SAMPLES_PER_TREE = 2000  # without a limit, a tree's cost is superlinear in the number of trials
RANDOM_CANDIDATE_COUNT = 4  # evaluated before the TPE sampler starts


class Classifier(Protocol):
    """A fitted classifier of feature vectors."""

    def predict_proba(self, features: FloatArray, /) -> FloatArray:
        """Map features (n_trials, n_features) to probabilities (n_trials, n_classes)."""


CandidateFitter = Callable[[Trial], Classifier]


@dataclass(frozen=True)
class TruncatedForest:
    """A fitted random forest whose trees are evaluated only down to `depth`."""

    forest: RandomForestClassifier
    depth: int

    def predict_proba(self, features: FloatArray) -> FloatArray:
        """Map features (n_trials, n_features) to probabilities (n_trials, n_classes)."""
        probability_sums = np.zeros((len(features), self.forest.n_classes_))
        for estimator in self.forest.estimators_:
            tree = estimator.tree_
            is_retained = tree.compute_node_depths() <= self.depth + 1
            # Nodes are numbered depth first, so a pruned node's nearest retained ancestor is the last retained node.
            ancestor_indices = np.maximum.accumulate(np.where(is_retained, np.arange(tree.node_count), 0))
            probability_sums += tree.value[ancestor_indices[tree.apply(features)], 0]
        return (probability_sums / len(self.forest.estimators_)).astype(np.float32)


class PrecomputedKernelSvm:
    """An SVM whose kernel is derived from a matrix product, which is much faster than libsvm on wide features.

    Parameters
    ----------
    features : ndarray, shape (n_trials, n_features)
    labels : ndarray of str, shape (n_trials,)
    gram_matrix : ndarray, shape (n_trials, n_trials)
        ``features @ features.T``.
    trial : optuna.Trial
        Supplies the kernel, its degree and C.
    """

    def __init__(self, features: FloatArray, labels: Names, gram_matrix: FloatArray, trial: Trial) -> None:
        self.training_features = features
        self.squared_norms = gram_matrix.diagonal().copy()
        self.kernel_name = trial.suggest_categorical("kernel", ["linear", "poly", "rbf"])
        self.degree = trial.suggest_int("degree", 2, 3) if self.kernel_name == "poly" else 1
        self.svc = SVC(C=trial.suggest_float("C", 0.1, 100, log=True), kernel="precomputed")
        self.svc.fit(self._compute_kernel(features, gram_matrix), labels)

    def predict_proba(self, features: FloatArray) -> FloatArray:
        """Map features (n_trials, n_features) to the softmax of the margins (n_trials, n_classes)."""
        margins = self.svc.decision_function(self._compute_kernel(features, features @ self.training_features.T))
        if margins.ndim == 1:
            margins = np.stack([-margins, margins], axis=1)
        return softmax(margins, axis=1)

    def _compute_kernel(self, features: FloatArray, dot_products: FloatArray) -> FloatArray:
        feature_count = features.shape[1]
        if self.kernel_name != "rbf":
            return (1 + dot_products / feature_count) ** self.degree
        negative_squared_distances = 2 * dot_products - np.vecdot(features, features)[:, None] - self.squared_norms
        return np.exp(negative_squared_distances / feature_count)


def prepare_knn(train: TrainingSet) -> CandidateFitter:
    """Prepare the search over the number of neighbours of a distance-weighted k-NN classifier."""
    features, labels = _select_training_rows(train)

    def fit_candidate(trial: Trial) -> Classifier:
        neighbour_count = trial.suggest_int("neighbours", 1, min(MAX_NEIGHBOUR_COUNT, len(labels)))
        return KNeighborsClassifier(neighbour_count, weights="distance", algorithm="brute").fit(features, labels)

    return fit_candidate


def prepare_forest(train: TrainingSet) -> CandidateFitter:
    """Prepare the search over the depth of a random forest. One forest is fitted, and each candidate truncates it."""
    features, labels = _select_training_rows(train)
    sample_count = min(MAX_SAMPLES_PER_TREE, len(labels))
    forest = RandomForestClassifier(
        TREE_COUNT, max_depth=MAX_TREE_DEPTH, max_samples=sample_count, random_state=train.seed
    )
    forest.fit(features, labels)
    return lambda trial: TruncatedForest(forest, trial.suggest_int("depth", 2, MAX_TREE_DEPTH))


def prepare_svm(train: TrainingSet) -> CandidateFitter:
    """Prepare the search over the kernel and C of an SVM. All candidates share one Gram matrix."""
    features, labels = _select_training_rows(train)
    gram_matrix = features @ features.T
    return lambda trial: PrecomputedKernelSvm(features, labels, gram_matrix, trial)


def prepare_mlp(train: TrainingSet) -> CandidateFitter:
    """Prepare the search over the width, depth and learning rate of a multilayer perceptron."""
    single_channel_train = replace(train, X=train.X[:, None])

    def fit_candidate(trial: Trial) -> Classifier:
        unit_count = trial.suggest_int("units", 32, 128, step=32)
        layer_count = trial.suggest_int("layers", 1, MAX_LAYER_COUNT)
        lr = trial.suggest_float("lr", 1e-3, 1e-2, log=True)

        def build_module(n_times: int, n_outputs: int) -> nn.Module:
            layers: list[nn.Module] = [nn.Flatten()]
            for input_size, output_size in pairwise([n_times] + [unit_count] * layer_count):
                layers += [nn.Linear(input_size, output_size), nn.ReLU()]
            return nn.Sequential(*layers, nn.Linear(unit_count, n_outputs))

        return fit_network(build_module, single_channel_train, epochs=20, batch_size=128, patience=3, lr=lr)

    return fit_candidate


CLASSIFIERS = {"knn": prepare_knn, "forest": prepare_forest, "svm": prepare_svm, "mlp": prepare_mlp}


def search_hyperparameters(fit_candidate: CandidateFitter, train: TrainingSet, budget: int) -> Classifier:
    """Return the candidate with the highest validation accuracy.

    Parameters
    ----------
    fit_candidate : callable
        The result of a ``prepare_*`` function.
    train : TrainingSet
        Its trials are feature vectors.
    budget : int
        The number of candidates.

    Returns
    -------
    Classifier
    """
    features = train.X[train.validation]
    class_indices = np.searchsorted(np.unique(train.y), train.y[train.validation])
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_CANDIDATE_COUNT, seed=train.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(budget):
        trial = study.ask()
        classifier = fit_candidate(trial)
        probabilities = classifier.predict_proba(features)
        correct_count = (probabilities.argmax(axis=1) == class_indices).sum()
        tie_breaker = probabilities[np.arange(len(class_indices)), class_indices].mean()  # at most 1
        study.tell(trial, float(correct_count + tie_breaker))
        if study.best_trial.number == trial.number:
            best_classifier = classifier
    return best_classifier


def _select_training_rows(train: TrainingSet) -> tuple[FloatArray, Names]:
    return train.X[~train.validation], train.y[~train.validation]
