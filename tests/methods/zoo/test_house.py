import numpy as np
import pytest

from eegboard.methods.zoo.house import house, house_adaptive
from eegboard.methods.zoo.house.features import BandFeatures, compute_spectra, fit_parity_components
from tests.helpers.paradigm_signals import fit_and_score


def test_ridge_branches_are_mirror_equivariant(training_set):
    # Four trials of each class are too few for the CSP branch, which is not equivariant.
    rng = np.random.default_rng(0)
    train = training_set(rng.normal(size=(12, 3, 128)), ["feet", "left", "right"] * 4, channels=("C3", "Cz", "C4"))
    expected = fit_and_score(house, train, train.X)[:, [0, 2, 1]]
    np.testing.assert_allclose(fit_and_score(house, train, train.X[:, ::-1]), expected, atol=1e-4)


@pytest.mark.parametrize("method", [house, house_adaptive])
@pytest.mark.parametrize(("channel_count", "sample_count", "sfreq"), [(1, 128, 128.0), (4, 20, 40.0)])
def test_house_accepts_single_channel_flat_channel_and_short_trials(
    training_set, method, channel_count, sample_count, sfreq
):
    X = np.random.default_rng(0).normal(size=(12, channel_count, sample_count))
    X[:, 1:2] = 0
    train = training_set(X, ["a", "b"] * 6, sfreq=sfreq)
    assert fit_and_score(method, train, train.X).sum(axis=1) == pytest.approx(np.ones(12))


@pytest.mark.parametrize("channel_permutation", [[4, 3, 2, 1, 0], [0, 1, 2, 3, 4]])
def test_components_are_orthonormal_and_have_their_parity(channel_permutation):
    signals = np.random.default_rng(0).normal(size=(10, 5, 20))
    filters, parities = fit_parity_components(signals, np.array(channel_permutation), count=4)
    np.testing.assert_allclose(filters @ filters.T, np.eye(4), atol=1e-6)
    np.testing.assert_allclose(filters[:, channel_permutation], parities[:, None] * filters, atol=1e-6)


def test_band_features_respond_only_to_their_band_and_window():
    times = np.arange(512) / 128
    X = np.random.default_rng(0).normal(size=(1, 1, 512)).repeat(3, axis=0).astype(np.float32)
    X[1, 0] += 5 * np.sin(2 * np.pi * 12 * times) * (times > 3)
    X[2, 0] += 5 * np.sin(2 * np.pi * 40 * times) * np.hanning(512)
    spectra = compute_spectra(X)
    extractor = BandFeatures(spectra, 128.0, np.arange(1), (10, 15), [(0, 2), (2, 4)])
    early, late = (feature_set.values[:, 0] for feature_set in extractor.iterate_features(X, spectra, []))
    np.testing.assert_allclose([*early, late[2]], [early[0]] * 3 + [late[0]], atol=0.05)
    assert late[1] > late[0] + 2


def test_calibration_learns_rule_that_training_subjects_lack(training_set):
    rng = np.random.default_rng(0)
    train = training_set(rng.normal(size=(1200, 4, 128)), ["a", "b"] * 600, subject=np.repeat(list("123456"), 200))
    X = rng.normal(size=(80, 4, 128)).astype(np.float32)
    y = np.array(["a", "b"] * 40)
    X[y == "b", 0] *= 4
    model = house(train)
    model.adapt_model(training_set(X[:20], y[:20]))
    assert np.mean(model.classes_[model.predict_proba(X[20:]).argmax(axis=1)] == y[20:]) > 0.9
