import numpy as np

from eegboard.methods.components.euclidean_alignment import align_subjects
from eegboard.methods.zoo.eegnet import eegnet_aligned
from tests.helpers.paradigm_signals import fit_and_score, simulate_trials


def test_alignment_whitens_each_subject():
    X, _ = simulate_trials("motor-imagery", 20)
    subjects = np.resize(["a", "a", "b"], 20)
    X[subjects == "b"] = np.random.default_rng(0).normal(size=(4, 4)) @ X[subjects == "b"]
    aligned = align_subjects(X, subjects)
    for subject in "ab":
        trials = aligned[subjects == subject]
        np.testing.assert_allclose((trials @ trials.mT).mean(axis=0) / 128, np.eye(4), atol=1e-4)


def test_eegnet_aligned_learns_and_ignores_test_subject_gain(training_set):
    X, y = simulate_trials("motor-imagery", 80)
    train = training_set(X[:60], y[:60], subject=np.repeat(["1", "2"], 30))
    scores = fit_and_score(eegnet_aligned, train, X[60:], epochs=10, batch_size=8)
    assert eegnet_aligned.adapts
    assert (train.candidates[scores.argmax(axis=1)] == y[60:]).mean() >= 0.9
    np.testing.assert_allclose(
        fit_and_score(eegnet_aligned, train, 50 * X[60:], epochs=10, batch_size=8), scores, atol=1e-4
    )
