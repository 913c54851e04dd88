"""No sample after a window reaches its trial, and the filter stays close to a zero-phase one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eegboard import Recording
from eegboard.datasets.loading import read_trials
from eegboard.datasets.preprocessing.filtering import apply_bandpass, iterate_filtered_windows
from eegboard.datasets.public import load_trials
from eegboard.datasets.recording import EpochedRecording
from eegboard.datasets.registry import DATASETS
from eegboard.datasets.trials import Trials
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    ONSETS,
    RATE,
    compute_held_out_accuracy,
    make_dataset,
    make_noise,
    slice_trials,
)


@given(
    seed=st.integers(0, 1000),
    trial_index=st.integers(0, 7),
    window=st.sampled_from([(-1, 0), (0, 0.25), (0.5, 4)]),
    band=st.sampled_from([None, (0.5, 40), (8, 30), (0, 20), (3, 90)]),
    rate=st.sampled_from([None, 100, 250]),
    is_epoched=st.booleans(),
)
def test_samples_after_window_do_not_change_trial(seed, trial_index, window, band, rate, is_epoched):
    def read_trial(signal):
        recording = Recording(signal, RATE, CHANNELS, ONSETS, LABELS)
        if is_epoched:
            epochs = slice_trials(signal, ONSETS[[trial_index]] - 1, seconds=6)
            trials = Trials.create_from_arrays(epochs, RATE, CHANNELS, subject="1", label="left")
            recording = EpochedRecording(**vars(trials), start=-1)
        [trials] = read_trials(make_dataset(recording, window=window), ["1"], band, rate)
        return trials.X[0 if is_epoched else trial_index]

    signal = make_noise(seed)
    changed_signal = signal.copy()
    stop = round((ONSETS[trial_index] + window[1]) * RATE)
    changed_signal[:, stop:] = 3 * make_noise(seed + 1)[:, stop:] + 400
    assert_array_equal(read_trial(changed_signal), read_trial(signal))


def test_response_after_cue_is_not_decodable_before_cue():
    signal = make_noise(seconds=404) / 2
    onsets, signs = 2 + 4 * np.arange(100), np.random.default_rng(0).permutation([-1, 1] * 50)
    for onset, sign in zip(onsets, signs, strict=True):
        signal[0, onset * RATE + 10 : (onset + 1) * RATE] += 100 * sign
    dataset = make_dataset(Recording(signal, RATE, CHANNELS, onsets, signs), window=(-1, 0))
    accuracies = []
    for trials in (load_trials(dataset), load_trials(replace(dataset, causal_filter=False))):
        accuracies.append(compute_held_out_accuracy(trials.X[:, 0, -32:].mean(axis=-1), trials))
    assert 0.35 < accuracies[0] < 0.65
    assert accuracies[1] > 0.95


@pytest.mark.parametrize("band", [(0.5, 40), (8, 30), (12.5, 13.5), (0, 20), (3, 90)])
def test_window_equals_zero_phase_filter_of_extrapolated_signal(band):
    signal = make_noise(seconds=90) + 50_000
    starts, length = [50 * RATE, 50 * RATE + 7, 80 * RATE], 2 * RATE
    windows = iterate_filtered_windows(signal, np.arange(4), starts, length, RATE, band)
    for start, window in zip(starts, windows, strict=True):
        past = signal[:, : start + length]
        baseline = past[:, -RATE:].mean(axis=1, keepdims=True)
        future = baseline + (past[:, -1:] - baseline) * np.exp(-np.arange(1, 60 * RATE) / (0.1 * RATE))
        expected = apply_bandpass(np.hstack([past, future]), RATE, band)[:, start : start + length]
        assert_allclose(window, expected, atol=1e-3)


@pytest.mark.parametrize("band", [(0.5, 40), (8, 30)])
def test_distortion_of_real_eeg_is_small(real_data, band):
    real_data("MNE-eegbci-data")
    trials = load_trials("eegmmi-lr", "1-2", band=band)
    reference = load_trials(replace(DATASETS["eegmmi-lr"], causal_filter=False), "1-2", band=band)
    assert np.mean((trials.X - reference.X) ** 2) < 0.02 * np.mean(reference.X**2)
