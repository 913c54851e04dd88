from dataclasses import replace

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eegboard.datasets.builtin import muse_p300

(DATASET,) = muse_p300.DATASETS
# The first run of two sessions of two subjects. Subject 3's files name the marker column Marker0.
SAMPLE_PATHS = (
    "subject1/session1/data_2017-02-04-15_45_13.csv",
    "subject1/session2/data_2017-02-09-17.13.56.csv",
    "subject3/session1/data_2018-04-15-17.31.22.csv",
    "subject3/session3/data_2018-04-20-02.58.49.csv",
)


@pytest.fixture
def sample_directory(real_data, tmp_path, monkeypatch):
    """The real data directory, with the manifest restricted to `SAMPLE_PATHS`."""
    checksums = pd.read_csv(muse_p300.MANIFEST.checksum_path)
    checksums[checksums["path"].isin(SAMPLE_PATHS)].to_csv(tmp_path / "checksums.csv", index=False)
    monkeypatch.setattr(muse_p300, "MANIFEST", replace(muse_p300.MANIFEST, checksum_path=tmp_path / "checksums.csv"))
    return real_data("muse-p300")


def test_both_marker_columns_give_dated_runs_with_rare_targets(sample_directory):
    recordings = [*DATASET.read("1"), *DATASET.read("3")]
    assert [(recording.session, recording.run, recording.date) for recording in recordings] == [
        ("1", "1", "2017-02-04"),
        ("2", "1", "2017-02-09"),
        ("1", "1", "2018-04-15"),
        ("3", "1", "2018-04-20"),
    ]
    assert [recording.labels.count("target") for recording in recordings] == [32, 32, 32, 30]
    assert [recording.labels.count("non_target") for recording in recordings] == [165, 162, 164, 167]


def test_trial_starts_at_marker_and_excludes_auxiliary_input(sample_directory, read_runs):
    trials = read_runs("muse-p300")[0]
    table = pd.read_csv(sample_directory / SAMPLE_PATHS[0])
    first_target_sample = table.index[table["Marker"] == 2][0]
    expected_signal = table[["TP9", "AF7", "AF8", "TP10"]][first_target_sample:][:205].T
    assert trials.channels == ("TP9", "AF7", "AF8", "TP10")
    assert_allclose(trials.X[trials.label == "target"][0], expected_signal, atol=1e-3)
    assert (DATASET.paradigm, DATASET.band) == ("p300", (1, 24))
