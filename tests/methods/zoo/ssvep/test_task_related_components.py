from itertools import permutations

import mne
import numpy as np
import pytest
from moabb.pipelines import SSVEP_TRCA
from scipy.linalg import eigh

from eegboard.methods.zoo.ssvep import trca
from eegboard.methods.zoo.ssvep.task_related_components import fit_trca_filter
from tests.helpers.paradigm_signals import SFREQ, fit_and_predict, simulate_trials


def test_filter_solves_pairwise_generalized_eigenproblem():
    X, _ = simulate_trials("ssvep", 6, classes=["13"])
    trials = X - X.mean(axis=-1, keepdims=True, dtype=np.float64)
    between_trials = sum(first @ second.T for first, second in permutations(trials, 2))
    within_trials = np.cov(np.hstack(trials), bias=True)
    expected = eigh(between_trials, within_trials)[1][:, -1]
    spatial_filter = fit_trca_filter(trials)
    assert spatial_filter * np.sign(spatial_filter @ expected) == pytest.approx(expected)


def test_accuracy_is_not_below_moabb(training_set):
    """The scores are not comparable, because MOABB uses other filters and subtracts the mean over channels."""
    X, y = simulate_trials("ssvep", 48, amplitude=0.6)
    epochs = mne.EpochsArray(X, mne.create_info(4, SFREQ, "eeg"), verbose=False)
    moabb_predictions = SSVEP_TRCA(n_fbands=2).fit(epochs[:18], y[:18]).predict(epochs[18:])
    predictions = fit_and_predict(trca, training_set(X[:18], y[:18]), X[18:], sub_bands=2)
    assert (predictions == y[18:]).mean() >= max((moabb_predictions == y[18:]).mean(), 0.9)
