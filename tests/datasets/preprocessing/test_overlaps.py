"""Trials that share samples form one group."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from eegboard import Recording
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.in_memory import build_array_dataset
from eegboard.datasets.public import load_trials
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    ONSETS,
    RATE,
    compute_held_out_accuracy,
    make_dataset,
    make_noise,
    make_raw,
    save_raw,
    slice_trials,
)


def cut_sliding_windows():
    """Return 1 s windows with 75 % overlap from twenty segments of noise, and the segment of each."""
    onsets = (6 * np.arange(20)[:, None] + np.arange(0, 2, 0.25)).ravel()
    return slice_trials(make_noise(channel_count=8, seconds=120), onsets, seconds=1), np.repeat(np.arange(20), 8)


@pytest.mark.parametrize("transform", ["none", "standardize", "detrend", "shuffle", "filter", "resample"])
def test_overlapping_windows_in_array_are_grouped(transform):
    from scipy.signal import butter, detrend, resample, sosfiltfilt
    from scipy.stats import zscore

    windows, segments = cut_sliding_windows()
    if transform == "shuffle":
        order = np.random.default_rng(0).permutation(len(windows))
        windows, segments = windows[order], segments[order]
    elif transform == "filter":
        windows = sosfiltfilt(butter(4, (8, 30), "bandpass", fs=RATE, output="sos"), windows)
    elif transform == "resample":
        windows = resample(windows, 100, axis=-1)
    elif transform != "none":
        windows = (zscore if transform == "standardize" else detrend)(windows, axis=-1).astype(np.float32)
    trials = load_trials(build_array_dataset(windows, {"label": segments % 2}, RATE, None, DataConfig(), "windows"))
    assert_array_equal(pd.factorize(trials.group)[0], pd.factorize(segments)[0])
    assert 0.3 < compute_held_out_accuracy(np.log(trials.X.var(axis=-1)), trials) < 0.7


def test_overlapping_epochs_laid_end_to_end_are_grouped():
    windows, segments = cut_sliding_windows()
    channels = [f"E{number}" for number in range(8)]
    recording = Recording(np.hstack(windows), RATE, channels, np.arange(len(windows)), segments % 2)
    trials = load_trials(make_dataset(recording, window=(0, 1)))
    assert_array_equal(pd.factorize(trials.group)[0], segments)
    assert np.isnan(trials.onset).all()
    assert 0.3 < compute_held_out_accuracy(np.log(trials.X.var(axis=-1)), trials) < 0.7


@pytest.mark.parametrize("is_epoched", [False, True])
def test_trials_that_overlap_in_time_are_grouped_and_keep_onsets(tmp_path, is_epoched):
    onsets = (np.arange(1, 28, 3)[:, None] + [0, 0.5, 1]).ravel()
    raw = make_raw(make_noise(), onsets=onsets, labels=np.repeat(list("ababababa"), 3).tolist())
    if is_epoched:
        epochs = mne.Epochs(raw, tmin=0, tmax=1, baseline=None, preload=True, verbose="error")
        save_raw(epochs.filter(2, 30, method="iir", verbose="error"), tmp_path / "sub-1-epo.fif")
    else:
        save_raw(raw, tmp_path / "sub-1_raw.fif")
    trials = load_trials(tmp_path, window=(0, 1))
    assert_array_equal(pd.factorize(trials.group)[0], np.arange(27) // 3)
    assert_array_equal(trials.onset, onsets)
    assert set(trials.duration) == {1}


def test_mains_interference_causes_no_group():
    signal = make_noise() / 10 + 100 * np.sin(2 * np.pi * 50 * np.arange(30 * RATE) / RATE)
    assert len(set(load_trials(make_dataset(Recording(signal, RATE, CHANNELS, ONSETS, LABELS))).group)) == 8


@pytest.mark.parametrize("pick_channels", [None, "C3,C4", "Oz"])
@pytest.mark.parametrize("band", [(0.5, 40), (8, 13)])
def test_separate_real_trials_in_array_are_rarely_grouped(real_data, pick_channels, band):
    real_data("MNE-eegbci-data")
    source = load_trials("eegmmi-lr", "1-2", window=(0, 1), band=band, pick_channels=pick_channels)
    dataset = build_array_dataset(
        source.X, {"label": source.label}, source.sfreq, source.channels, DataConfig(), "real"
    )
    assert len(set(load_trials(dataset).group)) >= 0.9 * len(source)
