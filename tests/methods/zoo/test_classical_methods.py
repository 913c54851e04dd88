"""The methods without a network, on small training sets and degenerate montages."""

import numpy as np
import pytest

from eegboard import NotApplicable
from eegboard.benchmark.execution.scoring import predict_class_scores
from eegboard.methods.contract import InputSpec
from eegboard.methods.registry import get_builtin_methods
from tests.helpers.paradigm_signals import CLASSES, SFREQ, apply_transform, fit_and_predict, fit_method, simulate_trials

METHODS_BY_PARADIGM = {
    "motor-imagery": ["tangent-lr", "csp-lda", "filterbank-tangent", "house", "house-adaptive"],
    "ssvep": ["cca", "fbcca", "trca", "filterbank-tangent", "house"],
    "p300": ["xdawn-lr", "toeplitz-lda", "eye-channels", "house"],
}
CASES = [(paradigm, name) for paradigm, names in METHODS_BY_PARADIGM.items() for name in names]


def build_training_set(training_set, X, y, paradigm):
    channels = ("Fp1", *(f"E{index}" for index in range(1, X.shape[1])))
    return training_set(X, y, paradigm=paradigm, channels=channels)


@pytest.mark.parametrize(("paradigm", "name"), CASES)
@pytest.mark.parametrize("channel_count", [1, 2, 32])
def test_method_learns_from_thirty_trials_of_one_subject(training_set, paradigm, name, channel_count):
    X, y = simulate_trials(paradigm, 90, channel_count, amplitude=2)
    train = build_training_set(training_set, X[:30], y[:30], paradigm)
    assert (fit_and_predict(get_builtin_methods()[name], train, X[30:]) == y[30:]).mean() >= 0.9


@pytest.mark.parametrize(("paradigm", "name"), CASES)
def test_method_learns_with_flat_channel_flat_trial_and_average_reference(training_set, paradigm, name):
    X, y = simulate_trials(paradigm, 90, 5, amplitude=2)
    X[:, :4] -= X[:, :4].mean(axis=1, keepdims=True)
    X[:, 4] = 0
    X[-1] = 0
    train = build_training_set(training_set, X[:30], y[:30], paradigm)
    assert (fit_and_predict(get_builtin_methods()[name], train, X[30:]) == y[30:]).mean() >= 0.9


@pytest.mark.parametrize(("paradigm", "name"), [case for case in CASES if case[1] != "house-adaptive"])
def test_scores_are_batch_invariant(training_set, paradigm, name):
    method = get_builtin_methods()[name]
    X, y = simulate_trials(paradigm, 50, 32)
    train = build_training_set(training_set, X[:30], y[:30], paradigm)
    model = fit_method(method, train)
    test_rows = apply_transform(method, X[30:], train)
    expected = predict_class_scores(model, test_rows, train.candidates)[[17, 3]]
    np.testing.assert_allclose(predict_class_scores(model, test_rows[[17, 3]], train.candidates), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("name", ["tangent-lr", "csp-lda", "filterbank-tangent", "eye-channels", "house"])
def test_minority_class_is_predicted_when_ranked_by_balanced_accuracy(training_set, name):
    X = np.random.default_rng(0).normal(size=(400, 2, 128)).astype(np.float32)
    y = np.resize(["rest"] * 4 + ["task"], 200)
    train = training_set(X[:200], y, channels=("Fp1", "Cz"), paradigm="continuous", metric="balanced_accuracy")
    assert (fit_and_predict(get_builtin_methods()[name], train, X[200:]) == "task").mean() > 0.25


@pytest.mark.parametrize("name", ["cca", "fbcca", "trca", "xdawn-lr", "toeplitz-lda", "filterbank-tangent"])
@pytest.mark.parametrize("paradigm", CLASSES)
def test_precheck_accepts_only_supported_paradigms(name, paradigm):
    method = get_builtin_methods()[name]
    input_spec = InputSpec(tuple(CLASSES[paradigm]), ("Oz",), SFREQ, 128, paradigm)
    settings = {key: parameter.default for key, parameter in method.parameters.items()}
    if name in METHODS_BY_PARADIGM[paradigm]:
        method.precheck(input_spec, settings)
    else:
        with pytest.raises(NotApplicable, match=f"the dataset's paradigm is {paradigm}"):
            method.precheck(input_spec, settings)
