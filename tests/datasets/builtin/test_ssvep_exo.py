import numpy as np
from scipy.signal import periodogram

from eegboard.datasets.builtin import ssvep_exo

FREQUENCIES = (13, 17, 21)


def test_runs_are_balanced_dated_and_in_microvolts(real_data, read_runs):
    real_data("ssvep-exoskeleton")
    runs = read_runs("ssvep-exo")
    assert [(trials.session[0], trials.run[0], trials.date[0]) for trials in runs] == [
        ("1", "1", "2012-07-06"),
        ("1", "2", "2012-07-06"),
    ]
    for trials in runs:
        assert trials.X.shape == (32, 8, 512)
        assert sorted(trials.label) == sorted(["13", "17", "21", "rest"] * 8)
        assert 3 < np.median(trials.X.std(axis=-1)) < 30


def test_class_name_is_frequency_of_spectral_peak(real_data, read_runs):
    real_data("ssvep-exoskeleton")
    for trials in read_runs("ssvep-exo", ["3"]):
        frequencies, power = periodogram(trials.X, trials.sfreq)
        stimulus_power = power.mean(axis=1)[:, np.isin(frequencies, FREQUENCIES)]
        relative_power = stimulus_power / stimulus_power[trials.label == "rest"].mean(axis=0)
        for frequency in FREQUENCIES:
            peak_index = relative_power[trials.label == str(frequency)].mean(axis=0).argmax()
            assert FREQUENCIES[peak_index] == frequency


def test_recording_filed_under_two_subjects_is_read_once(real_data, read_runs):
    real_data("ssvep-exoskeleton")
    subjects_and_dates = [(trials.subject[0], trials.date[0]) for trials in read_runs("ssvep-exo", ["3", "7"])]
    assert subjects_and_dates == [("3", "2012-07-11")] * 2 + [("7", "2012-07-18")] * 2


def test_manifest_omits_recordings_that_authors_exclude():
    manifest_text = ssvep_exo.MANIFEST.checksum_path.read_text()
    assert manifest_text.count("_raw.fif") == manifest_text.count("-eve.fif") == 27
    for start_time in ("06-16.22.32", "26-15.10.48", "26-15.50.09", "24-17.56.37", "24-18.02.40"):
        assert start_time not in manifest_text
