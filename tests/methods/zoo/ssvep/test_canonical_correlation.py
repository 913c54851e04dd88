import mne
import numpy as np
import pytest
from moabb.pipelines import SSVEP_CCA

from eegboard import NotApplicable
from eegboard.methods.contract import InputSpec
from eegboard.methods.zoo.ssvep import cca, fbcca
from eegboard.methods.zoo.ssvep.canonical_correlation import compute_canonical_correlations, fit_rest_threshold
from tests.helpers.paradigm_signals import SFREQ, fit_and_predict, fit_and_score, simulate_trials


def test_cca_matches_moabb(training_set):
    X, y = simulate_trials("ssvep", 9)
    epochs = mne.EpochsArray(X, mne.create_info(4, SFREQ, "eeg"), verbose=False)
    expected = SSVEP_CCA(3, freq_map={name: float(name) for name in y}).fit(epochs, y).predict_proba(epochs)
    scores = fit_and_score(cca, training_set(X, y), X)
    scores -= scores.min(axis=1, keepdims=True)  # MOABB's normalization
    np.testing.assert_allclose(scores / scores.sum(axis=1, keepdims=True), expected, atol=2e-3)


def test_redundant_channels_do_not_change_correlations():
    X, _ = simulate_trials("ssvep", 6)
    singular_X = np.concatenate([X, 0 * X[:, :1], -X.sum(axis=1, keepdims=True)], axis=1)
    expected = compute_canonical_correlations(X, SFREQ, [13, 17], 3)
    np.testing.assert_allclose(compute_canonical_correlations(singular_X, SFREQ, [13, 17], 3), expected, atol=1e-5)


def test_harmonic_above_nyquist_does_not_match_its_alias():
    X = np.sin(2 * np.pi * 38 * np.arange(128) / SFREQ)[None, None]  # 3 × 30 Hz aliases to 38 Hz
    assert compute_canonical_correlations(X, SFREQ, [30], 3)[0, 0] < 1e-6


@pytest.mark.parametrize("method", [cca, fbcca])
def test_rest_class_is_detected(training_set, method):
    classes = ["9", "13", "21", "rest"]
    X, y = simulate_trials("ssvep", 80, classes=classes)
    predictions = fit_and_predict(method, training_set(X[:40], y[:40]), X[40:])
    assert (predictions == y[40:]).mean() >= 0.95


def test_rest_threshold_maximizes_training_accuracy():
    max_scores = np.array([0.9, 0.1, 0.3, 0.2, 0.4, 0.6])
    is_rest = np.array([False, True, True, False, False, False])
    is_correct = np.array([True, False, False, False, True, True])
    assert fit_rest_threshold(max_scores, is_correct, is_rest) == pytest.approx(0.35)


def test_fbcca_beats_cca_under_broadband_low_frequency_noise(training_set):
    X, y = simulate_trials("ssvep", 90, channel_count=1)
    spectra = np.fft.rfft(np.random.default_rng(1).normal(0, 100, X.shape))
    X += np.fft.irfft(spectra * (np.arange(65) < 22))
    accuracies = [(fit_and_predict(method, training_set(X, y), X) == y).mean() for method in (cca, fbcca)]
    assert accuracies[1] > accuracies[0] + 0.1


def test_trials_shorter_than_variable_count_are_not_applicable():
    with pytest.raises(NotApplicable, match=r"more than .* 8 samples, got 8"):
        cca.precheck(InputSpec(("13", "17"), ("O1", "O2"), SFREQ, 8, "ssvep"), {"harmonics": 3})
