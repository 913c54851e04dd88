import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegboard import InputError
from eegboard._utils.hashing import compute_file_hash
from eegboard.datasets.builtin import eegmmi

RELEASE_PATH = "MNE-eegbci-data/files/eegmmidb/1.0.0"
CHANNELS = ["C3..", "Fcz.", "C4..", "Fp1."]
SFREQ = 128  # as for three of the real subjects
EVENTS = {0: "T0", 5: "T1", 10: "T0", 15: "T2", 28: "T1"}  # the window of the last cue ends after the recording


def write_subject_files(directory):
    """Write the imagery runs of subject 1, with a 10 Hz sine on the first channel, and return their checksums."""
    (directory / "S001").mkdir(parents=True)
    checksums = {}
    for run_number in (4, 6, 8, 10, 12, 14):
        signal = np.random.default_rng(run_number).normal(0, 20, (len(CHANNELS), 30 * SFREQ))
        signal[0] = 20 * np.sin(2 * np.pi * 10 * np.arange(signal.shape[1]) / SFREQ)
        edf_signals = [
            edfio.EdfSignal(samples, SFREQ, label=channel, physical_dimension="uV")
            for samples, channel in zip(signal, CHANNELS, strict=True)
        ]
        annotations = [edfio.EdfAnnotation(onset, None, code) for onset, code in EVENTS.items()]
        relative_path = f"S001/S001R{run_number:02}.edf"
        edfio.Edf(edf_signals, annotations=annotations).write(directory / relative_path)
        checksums[relative_path] = compute_file_hash(directory / relative_path)
    return checksums


@pytest.fixture
def local_subject(data_directory, monkeypatch):
    checksums = write_subject_files(data_directory / RELEASE_PATH)
    monkeypatch.setattr(eegmmi, "_read_mne_checksums", lambda: checksums)


def test_event_codes_are_mapped_by_run(local_subject, read_runs, requested_hosts):
    labels_by_run = {trials.run[0]: trials.label.tolist() for trials in read_runs("eegmmi")}
    assert list(labels_by_run) == ["4", "6", "8", "10", "12", "14"]
    assert list(labels_by_run.values()) == [["left_hand", "right_hand"], ["both_hands", "feet"]] * 3
    assert [trials.label.tolist() for trials in read_runs("eegmmi-rest")] == [["rest", "rest"]] * 3
    assert not requested_hosts


def test_128_hz_subject_is_resampled_and_dropped_trials_are_noted(local_subject, read_runs):
    trials = read_runs("eegmmi-lr")[0]
    assert (trials.X.shape, trials.sfreq) == ((2, len(CHANNELS), 640), 160)
    assert_allclose(trials.X[0, 0, :-8], 20 * np.sin(2 * np.pi * 10 * np.arange(632) / 160), atol=0.1)
    notes = "\n".join(trials.notes)
    assert "S001R04.edf: resampled from 128 Hz to 160 Hz" in notes
    assert "S001R04.edf: 1 of 3 trials left out" in notes


def test_file_that_differs_from_mne_checksum_is_rejected(data_directory, read_runs):
    write_subject_files(data_directory / RELEASE_PATH)
    with pytest.raises(InputError, match=r"S001R04\.edf is corrupt"):
        read_runs("eegmmi-lr")


def test_only_required_runs_are_downloaded(data_directory, served_directory, server_url, monkeypatch, read_runs):
    checksums = write_subject_files(served_directory)
    monkeypatch.setattr(eegmmi, "_read_mne_checksums", lambda: checksums)
    monkeypatch.setattr(eegmmi, "BASE_URL", server_url)
    assert sum(map(len, read_runs("eegmmi-lr"))) == 6
    file_names = sorted(path.name for path in (data_directory / RELEASE_PATH / "S001").iterdir())
    assert file_names == ["S001R04.edf", "S001R08.edf", "S001R12.edf"]
    assert not (data_directory.parent / ".mne/mne-python.json").exists()


def test_real_files_agree_across_variants_and_with_moabb(real_data, read_runs, requested_hosts):
    real_data("MNE-eegbci-data")
    runs = read_runs("eegmmi-lr")
    assert [(trials.X.shape, trials.notes) for trials in runs] == [((15, 64, 640), ())] * 3

    rhythm_trials = read_runs("eegmmi-lr-rhythm")[0]
    channel_indices = [runs[0].channels.index(channel) for channel in rhythm_trials.channels]
    assert len(channel_indices) == 21
    assert_array_equal(rhythm_trials.X, runs[0].X[:, channel_indices, 80:])

    moabb_runs = read_runs("moabb:PhysionetMI", classes="left_hand,right_hand,both_hands", window=(0, 4))
    assert_allclose(moabb_runs[0].X, runs[0].X, atol=1e-3)
    assert moabb_runs[0].label.tolist() == runs[0].label.tolist()
    assert set(moabb_runs[3].label) == {"both_hands"}
    assert not requested_hosts
