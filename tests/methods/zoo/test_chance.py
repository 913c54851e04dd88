import numpy as np
import pytest

from eegboard.methods.zoo.chance import chance
from tests.helpers.paradigm_signals import fit_and_score, simulate_trials


def test_scores_are_unchanged_by_rounding_errors_and_batch(training_set):
    X, y = simulate_trials("motor-imagery", 720)
    train = training_set(X, y)
    directions = np.random.default_rng(0).choice([-np.inf, np.inf], X.shape).astype(np.float32)
    expected = fit_and_score(chance, train, X)
    np.testing.assert_array_equal(fit_and_score(chance, train, np.nextafter(X, directions)), expected)
    np.testing.assert_array_equal(fit_and_score(chance, train, X[::-7]), expected[::-7])


@pytest.mark.parametrize("paradigm", ["motor-imagery", "p300", "ssvep"])
def test_scores_are_distinct_and_at_chance_on_separable_classes(training_set, paradigm):
    X, y = simulate_trials(paradigm, 900, amplitude=10)
    train = training_set(X, y)
    scores = fit_and_score(chance, train, X)
    assert len(np.unique(scores, axis=0)) == 900
    assert (train.candidates[scores.argmax(axis=1)] == y).mean() == pytest.approx(1 / len(train.candidates), abs=0.05)
    assert not np.array_equal(fit_and_score(chance, training_set(X, y, seed=1), X), scores)
