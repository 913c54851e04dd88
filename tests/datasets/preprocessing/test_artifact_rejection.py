"""A fault costs the trials or the channel that it affects, and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegboard import Recording
from eegboard.datasets.loading import read_trials
from eegboard.datasets.public import load_trials
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    ONSETS,
    RATE,
    assert_expected_trials,
    join_notes,
    make_dataset,
    make_noise,
    make_raw,
    read_directory,
    save_raw,
    slice_trials,
)


@pytest.mark.parametrize(
    ("rows", "samples", "value", "note"),
    [
        (1, 10, np.nan, "samples are not numbers: FCz (10 samples)"),
        (1, 100, -100, "saturated: FCz (100 samples)"),
        (1, 150, 3, "flat: FCz (150 samples)"),
        (slice(None), 64, 0, "flat on all channels for 0.5 s"),
    ],
)
def test_invalid_segment_costs_only_its_trial(tmp_path, rows, samples, value, note):
    signal = make_noise()
    save_raw(make_raw(signal), tmp_path / "clean/sub-1_raw.fif")
    signal[rows, 8 * RATE + 50 :][..., :samples] = value
    save_raw(make_raw(signal), tmp_path / "faulty/sub-1_raw.fif")
    [clean], [trials] = (read_directory(tmp_path / name) for name in ("clean", "faulty"))
    assert_allclose(trials.X, np.delete(clean.X, 2, axis=0), atol=0.01)
    assert note in join_notes(trials)
    assert "1 of 8 trials left out: samples are missing" in join_notes(trials)


def test_adapter_recording_is_screened_like_a_file():
    signal = make_noise() + 50_000
    signal[:, 0] = 0
    signal[1, 8 * RATE : 10 * RATE] = -187_500
    signal[:, -6 * RATE :] = 0
    trials = load_trials(make_dataset(Recording(signal, RATE, CHANNELS, np.r_[0.5, ONSETS[1:]], LABELS)))
    assert trials.onset.tolist() == [0.5, 5, 11, 14, 17, 20]
    assert np.abs(trials.X).max() < 100
    assert "saturated: FCz" in join_notes(trials)


@pytest.mark.parametrize(("first_sample", "value"), [(3 * RATE, 3276.7), (0, 3276.7), (0, 0), (3 * RATE, np.nan)])
def test_failed_electrode_costs_its_channel_in_all_recordings(first_sample, value):
    signals = [make_noise(seed, 5) for seed in range(2)]
    signals[1][4, first_sample:] = value
    dataset = make_dataset(*(Recording(signal, RATE, [*CHANNELS, "O1"], ONSETS, LABELS) for signal in signals))
    parts = list(read_trials(dataset, dataset.subjects, None, None))
    for seed, trials in enumerate(parts):
        assert_expected_trials(trials, seed=seed)
    assert "channel O1 left out of all recordings" in join_notes(parts[1])
    assert np.isfinite(load_trials(dataset).X).all()


@pytest.mark.parametrize("channels", [["C3", "Cz", "C4", "Pz", "CPz"], ["E1", "E2", "E3", "E4", "E5"]])
def test_rarely_bad_electrode_is_interpolated(channels):
    signals = [make_noise(seed, 5) / 10 + make_noise(seed + 100, 1) for seed in range(11)]
    expected_X = slice_trials(signals[0])
    signals[0][4] = 3276.7
    dataset = make_dataset(*(Recording(signal, RATE, channels, ONSETS, LABELS) for signal in signals))
    trials = next(read_trials(dataset, dataset.subjects, None, None))
    assert_allclose(trials.X[:, :4], expected_X[:, :4], atol=1e-4)
    assert np.corrcoef(trials.X[:, 4].ravel(), expected_X[:, 4].ravel())[0, 1] > 0.95
    assert f"channel {channels[4]} interpolated" in join_notes(trials)
