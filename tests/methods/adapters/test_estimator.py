"""Estimators that need class indices, and the parameters of pipelines as settings."""

import copy
import pickle

import numpy as np
import pytest
from braindecode import EEGClassifier
from mne.decoding import CSP
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from skorch import NeuralNetClassifier
from skorch.callbacks import EarlyStopping
from torch import nn

from eegboard import InputError
from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.execution.scoring import check_class_names, predict_class_scores
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.synthetic_data import build_synthetic_dataset
from eegboard.methods.registry import convert_to_methods, load_methods

CLASSES = ["right", "feet", "left"]
SKORCH_FILE = """
from braindecode import EEGClassifier

classifier = EEGClassifier("EEGNet", batch_size=16, max_epochs=1, train_split=None, verbose=0)
"""


def compute_log_variance(X):
    return np.log(X.var(axis=-1))


def build_pipeline(classifier):
    return make_pipeline(FunctionTransformer(compute_log_variance), classifier)


def compute_accuracy(model, train):
    check_class_names(model, train.y, CLASSES)
    return np.mean(np.array(CLASSES)[predict_class_scores(model, train.X, CLASSES).argmax(axis=1)] == train.y)


class IndexOnlyClassifier(SVC):
    def fit(self, X, y):
        self.class_counts_ = np.bincount(y)
        return super().fit(X, y)


def test_braindecode_classifier_file_runs_in_worker(tmp_path):
    (tmp_path / "classifier.py").write_text(SKORCH_FILE)
    methods = [str(tmp_path / "classifier.py")]
    experiments = build_experiments([build_synthetic_dataset()], [], methods, settings={"max_epochs": "2"})
    result = run_experiments(experiments, tmp_path, 1)[0].result
    assert (result.status, result.error) == ("ok", "")
    assert len(result.folds[0].curves["train_loss"]) == 2


def test_skorch_classifier_in_pipeline_learns_named_classes(train, fit_method):
    network = NeuralNetClassifier(
        nn.Linear, module__in_features=5, module__out_features=3, criterion=nn.CrossEntropyLoss, verbose=0
    )
    model = fit_method(build_pipeline(network), neuralnetclassifier__lr="0.5", neuralnetclassifier__max_epochs="20")
    assert compute_accuracy(model, train) == 1
    assert model.predict(train.X).tolist() == train.y.tolist()
    assert model.n_parameters_ == 18


def test_classifier_with_parametrized_network_can_be_copied_and_saved(train, fit_method):
    classifier = EEGClassifier("EEGNet", module__F1=4, batch_size=20, max_epochs=1, train_split=None, verbose=0)
    model = fit_method(classifier, module__F1="2")
    assert model.estimator.module_.F1 == 2
    for model_copy in (copy.deepcopy(model), pickle.loads(serialize_object(model))):
        np.testing.assert_array_equal(model_copy.predict_proba(train.X), model.predict_proba(train.X))


@pytest.mark.filterwarnings("ignore:The training set has")
def test_classifier_that_drops_all_batches_is_refused(fit_method):
    with pytest.raises(InputError, match="no training step on 40 trials with batch_size=128"):
        fit_method(EEGClassifier("EEGNet", max_epochs=1, train_split=None, verbose=0))


def test_skorch_parameters_tell_classifiers_apart():
    method, other_method = load_methods(
        [
            EEGClassifier("EEGNet", batch_size=16, module__F1=4, callbacks=[EarlyStopping(patience=patience)])
            for patience in (3, 9)
        ]
    )
    assert method.estimator_parameters != other_method.estimator_parameters
    assert method.estimator_parameters.items() >= {"module": "EEGNet", "batch_size": 16, "module__F1": 4}.items()
    assert "max_epochs" not in method.estimator_parameters
    assert not [name for name in method.parameters if name.startswith(("_", "callbacks__train_loss"))]


def test_estimator_that_rejects_names_is_fitted_on_indices(train, fit_method):
    model = fit_method(build_pipeline(IndexOnlyClassifier()))
    assert not hasattr(model, "predict_proba")
    assert compute_accuracy(model, train) == 1


def test_estimator_that_accepts_names_is_fitted_on_names(train, fit_method):
    pipeline = build_pipeline(LogisticRegression(class_weight={"left": 9}))
    scores = fit_method(pipeline).predict_proba(train.X)
    np.testing.assert_array_equal(scores, pipeline.fit(train.X, train.y).predict_proba(train.X))


def test_estimator_is_not_fitted_again_on_trials_that_it_modified(fit_method):
    def scale_in_place(X):
        X *= 2
        return compute_log_variance(X)

    with pytest.raises(TypeError):
        fit_method(make_pipeline(FunctionTransformer(scale_in_place), IndexOnlyClassifier()))


def test_pipeline_parameters_are_settings(fit_method):
    pipeline = build_pipeline(SVC(C=2.0))
    classifier = fit_method(pipeline, svc__C="0.5", svc__gamma="0.1", svc__degree="2", svc__kernel="poly")[-1]
    assert (classifier.C, classifier.gamma, classifier.degree, classifier.kernel) == (0.5, 0.1, 2, "poly")
    assert fit_method(pipeline)[-1].C == pipeline[-1].C == 2
    with pytest.raises(InputError, match="svc__C=large is refused"):
        fit_method(pipeline, svc__C="large")


def test_moabb_description_has_settings_for_parameters_outside_its_grid(fit_method):
    description = {
        "name": "Searched",
        "paradigms": ["MotorImagery"],
        "pipeline": build_pipeline(SVC()),
        "param_grid": {"svc__C": [1, 2]},
    }
    assert "svc__C" not in convert_to_methods(description)[0].parameters
    assert fit_method(description, svc__kernel="linear").estimator.best_estimator_[-1].kernel == "linear"


def test_dictionary_gives_a_named_method_for_each_pipeline(train):
    pipelines = {
        "CSP + LDA": make_pipeline(CSP(4), LinearDiscriminantAnalysis()),
        "MDM": make_pipeline(Covariances("oas"), MDM()),
    }
    methods = load_methods([pipelines, "chance"])
    assert [method.name for method in methods] == ["CSP + LDA", "MDM", "chance"]
    assert [compute_accuracy(method(train), train) for method in methods[:2]] == [1, 1]


@pytest.mark.parametrize("pipelines", [{}, {1: SVC()}, {"svm": 3}, {"paradigms": [], "pipeline": SVC()}])
def test_invalid_dictionary_is_refused(pipelines):
    with pytest.raises(InputError):
        load_methods([pipelines, "chance"])
