"""A copy of a recording is rejected with both paths, and distinct recordings are not."""

import shutil

import mne
import numpy as np
import pytest

from eegboard import InputError, Recording
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import DATASETS
from tests.helpers.lab_files import (
    CHANNELS,
    LABELS,
    ONSETS,
    RATE,
    make_dataset,
    make_noise,
    make_raw,
    read_directory,
    save_edf,
    save_raw,
)


@pytest.mark.parametrize("copy", ["sub-2_ses-1", "sub-1_ses-2", "sub-1_ses-1_run-2"])
@pytest.mark.parametrize("change", ["format", "cues", "cropped"])
def test_exact_copy_is_rejected(tmp_path, copy, change):
    save_edf(tmp_path / "sub-1_ses-1.edf", make_noise())
    raw = make_raw(make_noise(), onsets=ONSETS + 0.5 * (change == "cues"))
    save_raw(raw.crop(4, 29) if change == "cropped" else raw, tmp_path / f"{copy}_raw.fif")
    with pytest.raises(InputError, match=rf"same signal .*sub-1_ses-1\.edf.*{copy}_raw\.fif"):
        read_directory(tmp_path, (0.5, 40))


def make_epochs(raw):
    return mne.Epochs(raw, tmin=-0.5, tmax=2, preload=True)


DERIVATIONS = {
    "rescaled": lambda raw: raw.apply_function(lambda values: 3 * values + 1e-4),
    "filtered": lambda raw: raw.filter(1, 40),
    "narrow band": lambda raw: raw.filter(8, 13),
    "low band": lambda raw: raw.filter(0.5, 8),
    "causal filter": lambda raw: raw.filter(8, 30, method="iir", phase="forward"),
    "resampled": lambda raw: raw.resample(100),
    "average reference": lambda raw: raw.set_eeg_reference(),
    "filtered with other cues": lambda raw: raw.filter(1, 30).set_annotations(mne.Annotations(ONSETS + 1, 0, LABELS)),
    "cropped and filtered with other cues": lambda raw: (
        raw.crop(20.3).filter(1, 30).resample(100).set_annotations(mne.Annotations(ONSETS + 0.4, 0, LABELS))
    ),
    "epoched": make_epochs,
    "pipeline": lambda raw: make_epochs(raw.filter(1, 30).set_eeg_reference()).drop([0, 3, 4]).resample(80),
}


@pytest.mark.parametrize("subject", ["1", "2"])
@pytest.mark.parametrize("derivation", DERIVATIONS)
def test_derived_copy_is_rejected_unless_excluded(tmp_path, derivation, subject):
    channels = [*CHANNELS, "Cz", "Pz", "O1", "O2"]
    raw = make_raw(make_noise(0, 8, 64), channels, np.arange(2, 62, 3), ["left", "right"] * 10)
    save_raw(raw, tmp_path / "sub-1_raw.fif")
    with mne.use_log_level("error"):
        save_raw(DERIVATIONS[derivation](raw), tmp_path / f"sub-{subject}_tidy.fif")
    with pytest.raises(InputError, match=rf"sub-1_raw\.fif.*sub-{subject}_tidy\.fif.*--exclude-files"):
        read_directory(tmp_path)
    assert len(load_trials(tmp_path, exclude_files="*_tidy.fif")) == 20


@pytest.mark.parametrize("channel_count", [1, 2, 4])
def test_shared_evoked_response_is_no_copy(channel_count):
    response = 20 * make_noise(99, channel_count, 2)
    recordings = []
    for seed in range(12):
        signal = make_noise(seed, channel_count)
        for onset in ONSETS:
            signal[:, round(onset * RATE) :][:, : 2 * RATE] += response / (1 + seed)
        recordings.append(Recording(signal, RATE, CHANNELS[:channel_count], ONSETS, LABELS))
    assert len(load_trials(make_dataset(*recordings))) == 96


def test_filtered_copy_of_real_eeg_is_rejected(tmp_path, real_data):
    real_data("MNE-eegbci-data")
    paths = [path for subject in "12" for path in DATASETS["eegmmi-lr"].files(subject)]
    for index, path in enumerate(paths):
        shutil.copy(path, tmp_path / f"sub-{index}.edf")
    with mne.use_log_level("error"):
        raw = mne.io.read_raw(paths[2], preload=True).filter(8, 30).set_eeg_reference().resample(100)
    save_raw(raw, tmp_path / "sub-9_raw.fif")
    with pytest.raises(InputError, match=r"sub-2\.edf.*sub-9_raw\.fif"):
        read_directory(tmp_path, classes="T1,T2")
