"""`load_trials`, the options that apply to every dataset, and memory use."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegboard import InputError, Recording
from eegboard.datasets import loading
from eegboard.datasets.cache import trial_cache
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io import continuous_file
from eegboard.datasets.loading import read_trials
from eegboard.datasets.preprocessing import epoching
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import DATASETS, resolve_dataset
from tests.helpers.lab_files import CHANNELS, LABELS, ONSETS, RATE, make_dataset, make_noise, save_edf


def test_load_trials_accepts_one_short_recording_of_one_class(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(seconds=5), labels=["rest"])
    trials = load_trials(tmp_path, window=(0, 1))
    assert (trials.X.shape, trials.X.dtype, trials.onset.tolist()) == ((1, 4, RATE), np.float32, [2])


def test_load_trials_reads_recordings_once_and_returns_copies(tmp_path, monkeypatch):
    save_edf(tmp_path / "sub-1.edf", make_noise(0))
    first_X = load_trials(tmp_path).X
    expected_X = first_X.copy()
    first_X[:] = 0
    with monkeypatch.context() as patch:
        patch.delattr(trial_cache, "read_trials")
        assert_array_equal(load_trials(tmp_path).X, expected_X)
    (tmp_path / "sub-1.edf").unlink()
    save_edf(tmp_path / "sub-1.edf", make_noise(1))
    assert not np.array_equal(load_trials(tmp_path).X, expected_X)


def test_window_band_and_channels_apply_to_builtin_dataset():
    config = DataConfig("sim-motor", "1", window=(0.5, 1.5), band=(8, 12), pick_channels="c4,C3")
    trials = load_trials(config)
    assert (trials.channels, trials.X.shape[-1]) == (("C4", "C3"), RATE)
    power = (np.abs(np.fft.rfft(trials.X * np.hanning(RATE))) ** 2).mean(axis=(0, 1))
    assert power[7:14].sum() > 0.99 * power.sum()
    configs = [DataConfig("sim-motor", **{name: value}) for name, value in config.options.items()]
    datasets = [DATASETS["sim-motor"], *map(resolve_dataset, configs)]
    assert len({compute_data_identity(dataset, ["1"]) for dataset in datasets}) == 4


@pytest.mark.parametrize(
    "fields", [{"pick_channels": CHANNELS[:2]}, {"drop_channels": CHANNELS[:1]}, {"causal_filter": False}]
)
def test_dataset_field_changes_cached_trials_and_version(fields):
    dataset = make_dataset(Recording(make_noise(), RATE, CHANNELS, ONSETS, LABELS))
    changed_dataset = replace(dataset, **fields)
    assert not np.array_equal(load_trials(dataset).X, load_trials(changed_dataset).X)
    assert compute_data_identity(dataset, ["1"]).version != compute_data_identity(changed_dataset, ["1"]).version


def test_window_crops_builtin_epochs():
    assert_array_equal(
        load_trials("sim-things", "1", window=(0.1, 0.3)).X, load_trials("sim-things", "1").X[..., 10:30]
    )
    with pytest.raises(InputError, match="Choose one inside them"):
        load_trials("sim-things", "1", window=(0, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"unit": "mV"}, "--unit is for a directory"), ({"windw": (0, 1)}, "Did you mean 'window'")],
)
def test_inapplicable_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        load_trials("sim-motor", **options)


def test_default_protocols_of_builtin_dataset_suit_one_subject():
    assert resolve_dataset(DataConfig("sim-motor", "1")).protocols == ("cross-session",)
    assert resolve_dataset(DataConfig("eegmmi-lr", "1")).protocols == ("pooled",)


def test_recordings_of_one_run_have_disjoint_onsets():
    recordings = [Recording(make_noise(seed), RATE, CHANNELS, ONSETS, LABELS) for seed in range(2)]
    trials = load_trials(replace(make_dataset(None), read=lambda subject: recordings))
    assert np.diff(trials.onset).min() >= trials.duration[0]


def test_peak_memory_is_near_one_recording_in_float32(tmp_path, monkeypatch):
    channels = [f"E{number}" for number in range(64)]
    for seed in range(3):
        signal = make_noise(seed, 64, 400)
        save_edf(tmp_path / f"sub-{seed}.edf", signal, channels, "uV", range(0, 400, 8), ["left", "right"] * 25)
    dataset = resolve_dataset(DataConfig(tmp_path, window=(0, 8)))
    expected_sum = sum(np.abs(trials.X).sum(dtype=float) for trials in read_trials(dataset, ["0"], dataset.band, None))
    # Scale the buffers down with the recordings.
    monkeypatch.setattr(epoching, "MAX_BATCH_VALUES", 2**16)
    monkeypatch.setattr(continuous_file, "MAX_CHUNK_VALUES", 2**16)
    monkeypatch.setattr(loading, "MAX_SPOOL_BYTES", 2**16)
    tracemalloc.start()
    try:
        sums = [
            np.abs(trials.X).sum(dtype=float) for trials in read_trials(dataset, dataset.subjects, dataset.band, None)
        ]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(sums[:50]) == pytest.approx(expected_sum)
    assert peak_bytes < 1.6 * signal.size * 4


def test_single_recording_needs_no_subject_name(tmp_path):
    save_edf(tmp_path / "other.edf", make_noise(1))
    save_edf(tmp_path / "recording.edf", make_noise(0))
    trials = load_trials(tmp_path / "recording.edf")
    assert trials.label.tolist() == LABELS and set(trials.subject) == {"1"}
