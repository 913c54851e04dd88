"""Columns are matched to classes without guessing, and an inductive model sees one test trial at a time."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from eegboard.benchmark.execution.scoring import BatchDependenceError, ContractError
from tests.helpers.runner import make_dataset, plan_experiment, run_in_process


def compute_log_power(X):
    return np.log(X.var(axis=-1))


def fit_pipeline(X, y, classifier=None):
    return make_pipeline(FunctionTransformer(compute_log_power), classifier or LogisticRegression()).fit(X, y)


def compute_accuracy(fit, classes=("a", "b"), gain=3):
    dataset = make_dataset(subjects=2, trials=48, gain=gain, classes=classes)
    return run_in_process(plan_experiment(fit, dataset)).metrics["accuracy"]


@pytest.mark.parametrize("classes", ["1234", "12", "023", "ab", tuple(map(str, range(12)))])
def test_class_indices_are_not_read_as_class_names(classes):
    with pytest.raises(ContractError, match="`classes_` holds"):
        compute_accuracy(lambda train: fit_pipeline(train.X, np.unique(train.y, return_inverse=True)[1]), (*classes,))


@pytest.mark.parametrize("classes", ["1234", "0123", ("2", "10")])
def test_unambiguous_numbers_are_read_as_class_names(classes):
    assert compute_accuracy(lambda train: fit_pipeline(train.X, train.y.astype(int)), (*classes,)) > 0.95


def test_one_vs_one_svm_is_refused():
    def build_fit(shape):
        return lambda train: fit_pipeline(train.X, train.y, SVC(kernel="linear", decision_function_shape=shape))

    assert compute_accuracy(build_fit("ovr"), (*"abc",)) > 0.95
    with pytest.raises(ContractError, match="decision_function_shape"):
        compute_accuracy(build_fit("ovo"), (*"abc",))


@pytest.mark.parametrize(("classes", "column_order"), [("ab", [1, 0]), ("abc", [1, 2, 0]), ("abcd", [0, 1, 3, 2])])
def test_columns_that_contradict_predict_are_refused(classes, column_order):
    def fit_permuted(train):
        model = fit_pipeline(train.X, train.y)
        return SimpleNamespace(
            classes_=model.classes_,
            predict=model.predict,
            predict_proba=lambda X: model.predict_proba(X)[:, column_order],
        )

    with pytest.raises(ContractError, match="`predict` gives"):
        compute_accuracy(fit_permuted, (*classes,))


def test_shifted_decision_threshold_is_accepted():
    classifier = FixedThresholdClassifier(LogisticRegression(), threshold=0.6)
    assert compute_accuracy(lambda train: fit_pipeline(train.X, train.y, classifier), gain=1.1) > 0.5


class RescalingModel:
    """Standardizes test trials with statistics that it takes from them in the way that `mode` names."""

    def __init__(self, train, mode):
        self.mode, self.scaler = mode, StandardScaler()
        self.classifier = LogisticRegression().fit(StandardScaler().fit_transform(compute_log_power(train.X)), train.y)
        self.classes_ = self.classifier.classes_

    def predict_proba(self, X):
        features = compute_log_power(X)
        if self.mode == "running":
            self.scaler.partial_fit(features)
        elif self.mode == "each call" or not hasattr(self.scaler, "mean_"):
            self.scaler.fit(features)
        return self.classifier.predict_proba(self.scaler.transform(features))


@pytest.mark.parametrize("mode", ["each call", "first call", "running"])
def test_statistics_of_test_trials_are_detected(mode):
    with pytest.raises(BatchDependenceError):
        compute_accuracy(lambda train: RescalingModel(train, mode), gain=1.3)


def test_statistics_in_closure_are_detected():
    def fit_with_closure(train):
        model = RescalingModel(train, "first call")
        return SimpleNamespace(classes_=model.classes_, predict_proba=lambda X: model.predict_proba(X))

    with pytest.raises(BatchDependenceError):
        compute_accuracy(fit_with_closure, gain=1.3)
