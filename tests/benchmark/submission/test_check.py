"""`eegboard check`: each fault fails one rule, and each built-in method passes."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from typer.testing import CliRunner

from eegboard import method
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.regression.suite import get_quick_settings
from eegboard.benchmark.submission.check import check_method
from eegboard.benchmark.synthetic_data import MOTOR_IMAGERY_SPEC, build_synthetic_dataset
from eegboard.cli import app
from eegboard.methods.registry import get_offline_methods
from eegboard.methods.settings import resolve_settings


def compute_log_power(X):
    return np.log(X.var(axis=-1))


def fit_valid_model(train, features=compute_log_power, scores=lambda scores: scores):
    fitted = LogisticRegression().fit(features(train.X), train.y)
    return SimpleNamespace(classes_=fitted.classes_, predict_proba=lambda X: scores(fitted.predict_proba(features(X))))


def return_labels(train):
    return fit_valid_model(train, scores=lambda scores: scores.argmax(axis=1))


def return_nan(train):
    return fit_valid_model(train, scores=lambda scores: scores * np.nan)


def return_nothing(train):
    fit_valid_model(train)


def scale_training_trials(train):
    train.X[:] *= 1.01
    return fit_valid_model(train)


def clear_test_trials(train):
    def predict_proba(X):
        scores = model.predict_proba(X)
        X[:] = 0
        return scores

    model = fit_valid_model(train)
    return SimpleNamespace(classes_=model.classes_, predict_proba=predict_proba)


def fit_unseeded(train):
    weights = np.random.default_rng().uniform(0.5, 1.5, len(train.channels))
    return fit_valid_model(train, lambda X: compute_log_power(X) * weights)


def swap_columns(train):
    return fit_valid_model(train, scores=lambda scores: scores[:, ::-1])


def look_up_labels(train):
    datasets = [build_synthetic_dataset(broadband=True, shuffled=shuffled) for shuffled in (False, True)]
    dataset = next(dataset for dataset in datasets if np.array_equal(next(iter(dataset.read("2"))).label, train.y))
    label_by_sample = {}
    for subject in dataset.subjects:  # the independence probe also scores training trials
        (trials,) = dataset.read(subject)
        label_by_sample.update(zip(trials.X[:, 0, 0].tolist(), trials.label, strict=True))
    return SimpleNamespace(
        classes_=train.candidates,
        predict_proba=lambda X: [train.candidates == label_by_sample[x] for x in X[:, 0, 0].tolist()],
    )


def center_test_trials(train):
    return fit_valid_model(train, lambda X: compute_log_power(X) - compute_log_power(X).mean(axis=0))


def keep_test_statistics(train, is_running):
    scaler, classifier = StandardScaler(), LogisticRegression()
    classifier.fit(StandardScaler().fit_transform(compute_log_power(train.X)), train.y)

    def predict_proba(X):
        if is_running or not hasattr(scaler, "mean_"):
            scaler.partial_fit(compute_log_power(X))
        return classifier.predict_proba(scaler.transform(compute_log_power(X)))

    return SimpleNamespace(classes_=classifier.classes_, predict_proba=predict_proba)


def keep_first_call_statistics(train):
    return keep_test_statistics(train, is_running=False)


def keep_running_statistics(train):
    return keep_test_statistics(train, is_running=True)


def fit_one_vs_one_svm(train):
    classifier = SVC(kernel="linear", decision_function_shape="ovo")
    return make_pipeline(FunctionTransformer(compute_log_power), classifier).fit(train.X, train.y)


def find_failures(checked_method, settings=None, input_spec=None):
    return {
        finding.rule: finding.detail
        for finding in check_method(checked_method, settings or {}, input_spec)
        if finding.status == "failed"
    }


@pytest.mark.parametrize(
    ("fit", "rule", "advice"),
    [
        (return_labels, "finite score", "Return (trials, classes)"),
        (return_nan, "finite score", "NaN"),
        (return_nothing, "finite score", "Return a fitted model"),
        (scale_training_trials, "unchanged", "`train.X`"),
        (clear_test_trials, "unchanged", "the trials that it scores"),
        (fit_unseeded, "same seed", "train.seed"),
        (swap_columns, "planted", "order of `classes_`"),
        (look_up_labels, "shuffled", "64 of 64 right"),
        (center_test_trials, "independently", "adapts=True"),
        (keep_first_call_statistics, "independently", "adapts=True"),
        (keep_running_statistics, "independently", "adapts=True"),
        (fit_one_vs_one_svm, "finite score", "decision_function_shape"),
    ],
)
def test_fault_fails_only_its_rule(fit, rule, advice):
    ((failed_rule, detail),) = find_failures(method(fit)).items()
    assert rule in failed_rule
    assert advice in detail


@pytest.mark.parametrize("band", [(4, 8), (8, 30), (30, 45)])
def test_valid_method_passes_in_any_band(band):
    assert find_failures(method(fit_valid_model, band=band)) == {}


def test_method_that_needs_many_trials_is_retried():
    def fit_on_many_trials(train):
        return fit_valid_model(train) if len(train.y) > 500 else swap_columns(train)

    assert find_failures(method(fit_on_many_trials)) == {}


def test_multiclass_csp_passes_on_weaker_signal():
    csp_lda = get_offline_methods()["csp-lda"]
    input_spec = replace(MOTOR_IMAGERY_SPEC, classes=("both_hands", "feet", "left_hand", "right_hand"))
    assert find_failures(csp_lda, resolve_settings([csp_lda], {})[0], input_spec) == {}


def test_adaptive_method_may_use_test_statistics():
    assert find_failures(method(center_test_trials, adapts=True)) == {}


def test_declared_control_must_still_learn():
    assert list(find_failures(method(swap_columns, control=True))) == ["learns a planted signal"]


def test_method_for_particular_channels_passes_with_their_input_spec():
    def pick_channels(train):
        channel_indices = [train.channels.index(name) for name in ("O1", "O2")]
        return fit_valid_model(train, lambda X: compute_log_power(X[:, channel_indices]))

    assert "--dataset" in "".join(find_failures(method(pick_channels)).values())
    assert (
        find_failures(method(pick_channels), input_spec=replace(MOTOR_IMAGERY_SPEC, channels=("O1", "Oz", "O2"))) == {}
    )


def test_command_names_line_that_raised(tmp_path):
    (tmp_path / "mine.py").write_text("def mine(train):\n    return train.labels\n")
    outcome = CliRunner().invoke(app, ["check", str(tmp_path / "mine.py")])
    assert outcome.exit_code == 1
    assert "has no attribute 'labels'" in outcome.stdout
    assert "mine.py, line 2" in outcome.stdout


@pytest.mark.parametrize("name", get_offline_methods())
def test_builtin_method_passes(name):
    checked_method = get_offline_methods()[name]
    findings = check_method(checked_method, resolve_settings([checked_method], get_quick_settings(checked_method))[0])
    assert [finding for finding in findings if finding.status == "failed"] == []
    assert sum(finding.status == "ok" for finding in findings) == 6 - (name == "chance") - checked_method.adapts


def test_shuffled_labels_reveal_test_trials_that_leak_into_training(monkeypatch):
    def memorize_trials(train):
        return make_pipeline(FunctionTransformer(compute_log_power), KNeighborsClassifier(1)).fit(train.X, train.y)

    def build_leaking_job(experiment, fold_index):
        job = build_job(experiment, fold_index)
        leaked_rows = replace(job.train, indices=job.test, y=experiment.prepared.target[job.test])
        return replace(job, train=leaked_rows)

    assert find_failures(method(memorize_trials)) == {}
    build_job = Experiment.build_job
    monkeypatch.setattr(Experiment, "build_job", build_leaking_job)
    assert list(find_failures(method(memorize_trials))) == ["stays at chance on shuffled labels"]


@pytest.mark.parametrize("name", ["riemann_mdm.py", "power_net.py", "variance.yml"])
def test_documented_form_passes(workspace, name):
    Path(name).write_text(workspace.example_files[name])
    outcome = workspace.run_command(f"check {name}")
    assert (outcome.exit_code, outcome.stdout.count("  ok ")) == (0, 6), outcome.stdout
