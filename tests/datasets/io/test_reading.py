"""Channels, units and sidecar files of the recordings in a directory."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegboard import InputError
from eegboard.datasets.public import load_trials
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    RATE,
    assert_expected_trials,
    compute_held_out_accuracy,
    join_notes,
    make_noise,
    make_raw,
    read_directory,
    save_bids,
    save_edf,
    save_raw,
    slice_trials,
    write_table,
)


def test_channels_match_across_order_case_padding_and_prefix(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(1), ["C3..", "Fcz.", "EEG:C4", "fp1"])
    save_edf(tmp_path / "sub-2.edf", make_noise()[::-1], ["FP1", "EEG C4-REF", "FCZ", "EEG-C3"])
    trials = read_directory(tmp_path)[1]
    assert trials.channels == ("C3", "FCz", "C4", "Fp1")
    assert_allclose(trials.X, slice_trials(make_noise()), atol=0.01)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        (["C3", "EEG-C3", "C4", "Fp1"], "both mean C3"),
        (["C3", "C3", "C4", "Fp1"], "both mean C3"),
        (["C3", "Oz", "C4", "Fp1"], "lacks the channels FCz"),
    ],
)
def test_colliding_and_missing_channels_are_rejected(tmp_path, channels, cause):
    save_edf(tmp_path / "sub-1.edf", make_noise(1))
    save_edf(tmp_path / "sub-2.edf", make_noise(), channels)
    with pytest.raises(InputError, match=rf"sub-2\.edf.*{cause}"):
        read_directory(tmp_path)


@pytest.mark.parametrize(
    "name", ["EOG-left", "EOG:ch01", "hEOG", "ECG", "EKG2", "Right AUX", "STI 014", "Trigger", "TTL", "BIP1"]
)
@pytest.mark.parametrize("suffix", [".edf", "_raw.fif"])
def test_other_sensors_typed_as_eeg_are_excluded(tmp_path, name, suffix):
    save_raw(
        make_raw(np.vstack([make_noise(), np.zeros_like(make_noise()[:1])]), [*CHANNELS, name]),
        tmp_path / f"sub-1{suffix}",
    )
    [trials] = read_directory(tmp_path)
    assert trials.channels == tuple(CHANNELS)
    assert f"not EEG: {name}" in join_notes(trials)


@pytest.mark.parametrize(
    ("unit", "scale", "unit_option"),
    [
        *[(unit, 1, None) for unit in ("uV", "uv", "UV", "microV")],
        ("mV", 1e-3, None),
        ("nV", 1e3, None),
        ("", 1, "uV"),
        ("V", 1, "uV"),
        ("uV", 1e-3, "mV"),
        (["uV", "", "uV", "uV"], 1, "uV"),
    ],
)
def test_unit_spellings_give_microvolts(tmp_path, unit, scale, unit_option):
    save_edf(tmp_path / "sub-1.edf", make_noise() * scale, unit=unit)
    assert_allclose(read_directory(tmp_path, unit=unit_option)[0].X, slice_trials(make_noise()), atol=0.01)


@pytest.mark.parametrize(("unit", "scale"), [("", 1), ("V", 1), ("mV", 1), ("uV", 1e-3), (["uV", "", "uV", "uV"], 1)])
def test_missing_or_implausible_unit_is_rejected(tmp_path, unit, scale):
    save_edf(tmp_path / "sub-1.edf", make_noise() * scale, unit=unit)
    with pytest.raises(InputError, match=r"sub-1\.edf.*--unit"):
        read_directory(tmp_path)


def test_file_at_other_rate_is_resampled_and_reported(tmp_path):
    def make_sinusoids(rate):
        return 20 * np.sin(2 * np.pi * np.outer([7.3, 9.1, 11.7, 13.9], np.arange(30 * rate) / rate))

    save_raw(make_raw(make_noise()), tmp_path / "sub-1_raw.fif")
    save_raw(make_raw(make_sinusoids(160), rate=160), tmp_path / "sub-2_raw.fif")
    trials = read_directory(tmp_path)[1]
    assert_allclose(trials.X, slice_trials(make_sinusoids(RATE)), atol=0.5)
    assert "sub-2_raw.fif: resampled from 160 Hz to 128 Hz" in join_notes(trials)


def test_bids_sidecars_give_types_units_and_inherited_events(tmp_path):
    names = [*CHANNELS, "E5"]
    signal = np.vstack([make_noise(), make_noise(1)[:1]])
    path = save_bids(make_raw(signal, names, types=["eeg"] * 4 + ["eog"]), tmp_path)
    save_edf(path, signal, names, unit="", labels=[])
    next(path.parent.glob("*_events.tsv")).rename(tmp_path / "task-hands_events.tsv")
    save_raw(make_raw(make_noise()), tmp_path / "derivatives/sub-01/sub-01_raw.fif")
    [trials] = read_directory(tmp_path)
    assert_expected_trials(trials)
    assert "not EEG: E5" in join_notes(trials)


def test_trials_exclude_bad_segments_and_boundaries(tmp_path):
    raw = make_raw(make_noise())
    raw.annotations.append([3, 9, 14], [0.5, 0, 0], ["BAD_blink", "boundary", "EDGE boundary"])
    save_raw(raw, tmp_path / "sub-1_raw.fif")
    [trials] = read_directory(tmp_path)
    assert_allclose(trials.X, np.delete(slice_trials(make_noise()), [0, 2], axis=0), atol=0.01)
    assert set(trials.label) == {"left", "right"}


@pytest.mark.parametrize("name", ["EOG-left", "BIP1", "TTL", "Arm", "X2"])
def test_non_electrode_that_encodes_class_is_excluded_unless_picked(tmp_path, name):
    signal = make_noise(channel_count=5, seconds=100)
    is_left = np.random.default_rng(0).permutation(100) < 50
    signal[4] *= np.repeat(np.where(is_left, 6, 1), RATE)
    save_edf(tmp_path / "sub-1.edf", signal, [*CHANNELS, name], "uV", range(100), np.where(is_left, "left", "right"))
    trials = load_trials(tmp_path)
    assert trials.channels == tuple(CHANNELS)
    assert name in join_notes(trials)
    assert 0.35 < compute_held_out_accuracy(np.log(trials.X.var(axis=-1)), trials) < 0.65
    trials = load_trials(tmp_path, pick_channels=["c3", name])
    assert compute_held_out_accuracy(np.log(trials.X.var(axis=-1)), trials) > 0.95


@pytest.mark.parametrize(("name", "unit"), [("POL $A1", "mV"), ("CQ_C3", "uV")])
def test_two_level_housekeeping_channel_costs_no_trial(tmp_path, name, unit):
    levels = np.where(np.arange(30 * RATE) < RATE, 2.0, 4.0)
    save_edf(tmp_path / "sub-1.edf", np.vstack([make_noise(), levels]), [*CHANNELS, name], ["uV"] * 4 + [unit])
    assert_expected_trials(*read_directory(tmp_path))


def test_old_and_new_electrode_names_match(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise(1), ["T3", "T4", "T5", "T6"])
    save_edf(tmp_path / "sub-2.edf", make_noise()[::-1], ["P8", "P7", "T8", "T7"])
    trials = read_directory(tmp_path, drop_channels="t6")[1]
    assert trials.channels == ("T7", "T8", "P7")
    assert_allclose(trials.X, slice_trials(make_noise()[:3]), atol=0.01)


def test_reference_suffix_is_removed_and_unconnected_inputs_are_excluded(tmp_path):
    names = [f"EEG {name}-Pz" for name in (*CHANNELS, "CM", "X1", "X2", "X3")]
    save_edf(tmp_path / "sub-1.edf", make_noise(channel_count=8), names)
    assert_expected_trials(*read_directory(tmp_path))


def test_unknown_channel_in_option_is_rejected(tmp_path):
    save_edf(tmp_path / "sub-1.edf", make_noise())
    with pytest.raises(InputError, match=r"--drop-channels 'Fp11'. Did you mean 'Fp1'"):
        read_directory(tmp_path, drop_channels="Fp11")
    with pytest.raises(InputError, match="lacks the channels Oz"):
        read_directory(tmp_path, pick_channels="C3,Oz")


def test_bids_channel_type_not_available_is_decided_by_name(tmp_path):
    path = save_bids(make_raw(make_noise(channel_count=5), [*CHANNELS, "Arm"]), tmp_path)
    write_table(next(path.parent.glob("*_channels.tsv")), name=[*CHANNELS, "Arm"], type=["n/a"] * 5)
    assert_expected_trials(*read_directory(tmp_path))


def test_channel_marked_bad_is_dropped(tmp_path):
    raw = make_raw(make_noise(channel_count=5), [*CHANNELS, "O1"])
    raw.info["bads"] = ["O1"]
    save_bids(raw, tmp_path)
    [trials] = read_directory(tmp_path)
    assert_expected_trials(trials)
    assert "channel O1 left out of all recordings: marked as bad" in join_notes(trials)
    assert read_directory(tmp_path, pick_channels="C3,O1")[0].channels == ("C3", "O1")


def test_epoched_file_uses_channels_and_events_sidecars(tmp_path):
    names = [f"EEG00{number}" for number in range(1, 5)]
    epochs = mne.Epochs(make_raw(make_noise(), names), tmin=0, tmax=2, baseline=None, verbose="error")
    path = save_raw(epochs, tmp_path / "sub-01/eeg/sub-01_task-a_eeg.fif")
    (tmp_path / "dataset_description.json").write_text("{}")
    write_table(path.with_name("sub-01_task-a_channels.tsv"), name=names, type=["EEG", "EEG", "EEG", "HEOG"])
    events_path = path.with_name("sub-01_task-a_events.tsv")
    write_table(events_path, onset=range(8), trial_type=["near"] * 4 + ["far"] * 4)
    [trials] = read_directory(tmp_path)
    assert (trials.channels, trials.label.tolist()) == (tuple(names[:3]), ["near"] * 4 + ["far"] * 4)
    write_table(events_path, onset=range(2), trial_type=["near", "far"])
    [trials] = read_directory(tmp_path)
    assert trials.label.tolist() == LABELS
    assert "events.tsv is not read" in join_notes(trials)
