import os
import shutil
import warnings

import numpy as np
import pytest
from moabb.datasets import download
from numpy.testing import assert_allclose
from scipy.io import savemat

from eegboard import InputError
from eegboard.datasets.builtin.moabb_client import call_moabb, create_moabb_source
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.registry import resolve_dataset

BNCI_PATH = "MNE-bnci-data/~bci/database"
CLASSES_2A = ["left_hand", "right_hand", "feet", "tongue"]


def make_competition_run(seed, channel_count=25, class_count=4, cue_seconds=2, trial_count=4, **overrides):
    """Return a run in the BNCI release's format. The first channel has an impulse at each cue."""
    X = np.random.default_rng(seed).normal(0, 10, (250 * (8 * trial_count + 2), channel_count))
    trial_starts = np.arange(trial_count) * 2000
    X[trial_starts + cue_seconds * 250, 0] = 500
    run = {
        "X": X,
        "trial": trial_starts[:, None] + 1,
        "y": np.resize(np.arange(class_count) + 1, (trial_count, 1)),
        "fs": 250.0,
        "classes": np.array(["left hand", "right hand", "feet", "tongue"][:class_count], dtype=object),
        "artifacts": np.resize([0, 1, 0, 0], (trial_count, 1)),
        "gender": "female",
        "age": 22,
    }
    return run | overrides


def write_competition_file(path, runs):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"data": np.array(runs, dtype=object)})


def write_2a_subject(directory, **last_run_overrides):
    for seed, session_code in ((0, "T"), (10, "E")):
        runs = [
            make_competition_run(seed, trial_count=0),
            make_competition_run(seed + 1),
            make_competition_run(seed + 2, **last_run_overrides),
        ]
        write_competition_file(directory / f"001-2014/A01{session_code}.mat", runs)


def write_zhou2020_subject(data_directory, subject_number, seed):
    path = data_directory / f"MNE-zhou2020-data/S{subject_number:02}/session_1/run_1.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    signal = np.random.default_rng(seed).normal(0, 10, (5000, 41))
    np.savez(path, signal=signal, MarkOnSignal=[[500, 769], [2500, 770]], SampleRate=[500])


@pytest.mark.parametrize("name", ["bcic-2a", "moabb:BNCI2014_001"])
def test_2a_trials_start_at_cue_in_microvolts_without_eog(data_directory, read_runs, requested_hosts, name):
    write_2a_subject(data_directory / BNCI_PATH)
    runs = read_runs(name)
    assert [trials.session[0] for trials in runs] == ["0train", "0train", "1test", "1test"]
    for trials in runs:
        assert (trials.X.shape, trials.label.tolist()) == ((4, 22, 1000), CLASSES_2A)
        assert_allclose(trials.X[:, 0, 0], 500)
        assert "flagged for artefacts, and kept: 1 of 4 trials" in "\n".join(trials.notes)
    assert not requested_hosts


def test_2b_has_three_training_and_two_test_sessions(data_directory, read_runs):
    for session_code, seeds in (("T", range(3)), ("E", range(3, 5))):
        runs = [make_competition_run(seed, channel_count=6, class_count=2, cue_seconds=3) for seed in seeds]
        write_competition_file(data_directory / BNCI_PATH / f"004-2014/B01{session_code}.mat", runs)
    runs = read_runs("bcic-2b")
    assert [trials.session[0] for trials in runs] == ["0train", "1train", "2train", "3test", "4test"]
    for trials in runs:
        assert (trials.channels, trials.label.tolist()) == (("C3", "Cz", "C4"), CLASSES_2A[:2] * 2)
        assert_allclose(trials.X[:, 0, 0], 500)


def test_missing_and_saturated_samples_drop_only_their_trials(data_directory, read_runs):
    X = make_competition_run(5)["X"]
    X[1800:1810] = np.nan  # between two trials
    X[2700:2800, 3] = -100  # in the second trial
    write_competition_file(data_directory / BNCI_PATH / "001-2014/A01T.mat", [make_competition_run(5, X=X)])
    write_competition_file(data_directory / BNCI_PATH / "001-2014/A01E.mat", [make_competition_run(6)])
    trials = read_runs("bcic-2a")[0]
    assert trials.label.tolist() == ["left_hand", "feet", "tongue"]
    assert "saturated: FCz (100 samples)" in "\n".join(trials.notes)


@pytest.mark.parametrize("labels", [[], [1, 2, 3], [1, 2, 0, 4], [np.nan] * 4])
def test_competition_run_with_invalid_labels_is_rejected(data_directory, read_runs, labels):
    write_2a_subject(data_directory / BNCI_PATH, y=np.array(labels))
    with pytest.raises(InputError, match=r"A01T\.mat has a run of 4 cues in which a label is missing"):
        read_runs("bcic-2a")


def test_truncated_competition_file_is_rejected(data_directory, read_runs):
    write_2a_subject(data_directory / BNCI_PATH)
    os.truncate(data_directory / BNCI_PATH / "001-2014/A01E.mat", 100_000)
    with pytest.raises(InputError, match=r"A01E\.mat is corrupt"):
        read_runs("bcic-2a")


def test_download_changes_no_configuration(data_directory, served_directory, server_url, monkeypatch, read_runs):
    write_2a_subject(served_directory / "~bci/database")
    original_retrieve = download.retrieve

    def retrieve_from_loopback(url, *arguments, **keywords):
        return original_retrieve(server_url + url.split("/", 3)[3], *arguments, **keywords)

    monkeypatch.setattr(download, "retrieve", retrieve_from_loopback)
    original_environment = dict(os.environ)
    assert sum(map(len, read_runs("bcic-2a"))) == 16
    assert sorted(path.name for path in (data_directory / BNCI_PATH / "001-2014").iterdir()) == ["A01E.mat", "A01T.mat"]
    assert not (data_directory.parent / ".mne/mne-python.json").exists()
    assert dict(os.environ) == original_environment


def test_call_restores_only_moabb_variables_and_passes_other_warnings(data_directory, monkeypatch):
    import mne

    monkeypatch.setenv("UNRELATED_VARIABLE", "before")
    with pytest.warns(UserWarning, match="unrelated"), call_moabb("run a test"):
        mne.set_config("MNE_DATASETS_EEGBCI_PATH", "elsewhere")
        os.environ["UNRELATED_VARIABLE"] = "after"
        warnings.warn("unrelated", stacklevel=1)
    assert os.environ["UNRELATED_VARIABLE"] == "after"
    assert not {"MNE_DATA", "MNE_DATASETS_EEGBCI_PATH", "MOABB_DOWNLOAD_PROVIDER"} & os.environ.keys()
    assert mne.get_config("MNE_DATASETS_EEGBCI_PATH") is None


def test_unknown_dataset_error_suggests_nearest_name(data_directory):
    with pytest.raises(InputError, match="Did you mean 'BNCI2014_001'"):
        resolve_dataset(DataConfig("moabb:bnci2014-001"))


def test_data_version_ignores_other_subjects_in_shared_directory(data_directory, tmp_path, monkeypatch):
    dataset = resolve_dataset(DataConfig("moabb:Zhou2020"))
    write_zhou2020_subject(data_directory, 1, seed=0)
    original_version = compute_data_identity(dataset, ["1"]).version
    write_zhou2020_subject(data_directory, 2, seed=1)
    assert compute_data_identity(dataset, ["1"]).version == original_version

    copied_directory = shutil.copytree(data_directory, tmp_path / "copy")
    monkeypatch.setenv("MNE_DATA", str(copied_directory))
    assert compute_data_identity(dataset, ["1"]).version == original_version
    write_zhou2020_subject(copied_directory, 1, seed=2)
    assert compute_data_identity(dataset, ["1"]).version != original_version


def test_license_is_accepted_only_through_environment_variable(data_directory, monkeypatch, requested_hosts):
    monkeypatch.setenv("EEGBOARD_ACCEPT_LICENSES", "Shin2017B")
    with pytest.raises(InputError, match="EEGBOARD_ACCEPT_LICENSES=Shin2017A"):
        resolve_dataset(DataConfig("moabb:Shin2017A")).files("1")
    assert not requested_hosts
    monkeypatch.setenv("EEGBOARD_ACCEPT_LICENSES", "Shin2017B, Shin2017A")
    assert create_moabb_source("Shin2017A").accept is True


@pytest.mark.parametrize(
    ("class_name", "paradigm", "window", "band"),
    [
        ("BNCI2014_001", "motor-imagery", (0, 4), (0.5, 40)),
        ("BNCI2014_009", "p300", (0, 0.8), (1, 24)),
        ("Kalunga2016", "ssvep", (0, 2), (3, 90)),
        ("Rodrigues2017", "continuous", (0, 10), (0.5, 40)),
    ],
)
def test_paradigm_comes_from_moabb(data_directory, class_name, paradigm, window, band):
    dataset = resolve_dataset(DataConfig(f"moabb:{class_name}"))
    assert (dataset.paradigm, dataset.window, dataset.band) == (paradigm, window, band)


@pytest.mark.parametrize(
    ("classes", "expected_labels"),
    [(None, ["non_target", "target"]), ("target", ["target"]), ("Target,NonTarget=other", ["other", "Target"])],
)
def test_p300_events_get_standard_class_names(data_directory, monkeypatch, read_runs, classes, expected_labels):
    import mne

    signal = np.random.default_rng(0).normal(0, 10e-6, (2, 1280))
    raw = mne.io.RawArray(signal, mne.create_info(["Cz", "Pz"], 256, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([1, 2], 0, ["NonTarget", "Target"]))
    monkeypatch.setattr("moabb.datasets.BNCI2014_009._get_single_subject_data", lambda *_: {"0": {"0": raw}})
    (trials,) = read_runs("moabb:BNCI2014_009", classes=classes)
    assert trials.label.tolist() == expected_labels
