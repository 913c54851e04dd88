"""MNE Epochs and arrays as datasets."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eegboard import InputError, evaluate
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.io.in_memory import build_array_dataset, build_epochs_dataset
from eegboard.datasets.loading import read_trials
from eegboard.datasets.public import load_trials
from tests.helpers.lab_files import CHANNELS, LABELS, RATE, assert_expected_trials, make_noise, make_raw, slice_trials

X = np.concatenate([slice_trials(make_noise(seed)) for seed in range(2)])
SUBJECTS = np.repeat([1, 2], 8)
TABLE = {"Subject": SUBJECTS, "label": LABELS * 2}


def make_epochs(seed, **metadata):
    raw = make_raw(make_noise(seed, 5), [*CHANNELS, "E5"], types=["eeg"] * 4 + ["eog"])
    epochs = mne.Epochs(raw, tmin=0, tmax=2 - 1 / RATE, baseline=None, preload=True, verbose="error")
    epochs.metadata = pd.DataFrame(metadata, index=range(8)) if metadata else None
    return epochs


def make_array_dataset(X=X, table=TABLE, sfreq=RATE, channels=CHANNELS, **options):
    return build_array_dataset(X, table, sfreq, channels, DataConfig(**options), "pilot")


def read_unfiltered(dataset):
    return list(read_trials(dataset, dataset.subjects, None, None))


def test_every_form_gives_the_same_trials(tmp_path):
    pd.DataFrame(TABLE).to_csv(tmp_path / "trials.csv", sep=";")
    forms = [
        ([make_epochs(0, subject=1), make_epochs(1, subject=2)], None),
        ({1: make_epochs(0), 2: make_epochs(1)}, None),
        (mne.concatenate_epochs([make_epochs(0), make_epochs(1)], verbose="error"), {"subject": SUBJECTS}),
    ]
    datasets = [build_epochs_dataset(*form, DataConfig(), "pilot") for form in forms]
    datasets += [make_array_dataset(table=table) for table in (TABLE, pd.DataFrame(TABLE), tmp_path / "trials.csv")]
    datasets.append(make_array_dataset(X / 1e6, unit="V"))
    for dataset in datasets:
        for seed, trials in enumerate(read_unfiltered(dataset)):
            assert set(trials.subject) == {str(seed + 1)}
            assert_expected_trials(trials, seed=seed)
        assert (dataset.subjects, dataset.protocols) == (("1", "2"), ("loso",))


def test_data_version_depends_on_samples_and_table():
    changed_X = X.copy()
    changed_X[3, 1, 7] += 1
    arguments = [(X, TABLE), (X.copy(), TABLE), (changed_X, TABLE), (X, TABLE | {"label": LABELS[::-1] * 2})]
    versions = [compute_data_identity(make_array_dataset(*pair), ["1", "2"]) for pair in arguments]
    assert [version == versions[0] for version in versions[1:]] == [True, False, False]


@pytest.mark.parametrize(("samples", "value"), [(5, np.nan), (slice(20, 60), 500), (slice(None), 0)])
def test_trial_with_invalid_samples_is_excluded_and_reported(samples, value):
    faulty_X = X.copy()
    faulty_X[2, 1, samples] = value
    trials = read_unfiltered(make_array_dataset(faulty_X))[0]
    assert_allclose(trials.X, np.delete(X[:8], 2, axis=0), atol=1e-4)
    assert "pilot, subject 1: 1 of 8 trials left out: samples are missing" in trials.notes


def test_window_band_and_channel_options_apply():
    dataset = make_array_dataset(window=(0.5, 1), band=(8, 30), pick_channels="C4,C3")
    assert dataset.band == (8, 30)
    assert_allclose(read_unfiltered(dataset)[0].X, X[:8, [2, 0], 64:128], atol=1e-4)


def test_windows_of_one_trial_form_a_group():
    windows = slice_trials(make_noise(), [1, 1.5, 9, 9.25, 5, 20])
    windows -= windows.mean(axis=-1, keepdims=True)
    for table, groups in [({}, [0, 0, 1, 1, 2, 3]), ({"trial": list("abcdee")}, [0, 0, 1, 1, 2, 2])]:
        [trials] = read_unfiltered(make_array_dataset(windows, {"label": list("aabbaa")} | table))
        assert pd.factorize(trials.group)[0].tolist() == groups


@pytest.mark.parametrize("name", ["subject_id", "Participant", "SubjectID", "subj", "patient id", "person"])
def test_column_that_names_people_is_used(name):
    assert make_array_dataset(table={name: SUBJECTS, "label": LABELS * 2}).subjects == ("1", "2")


def test_spellings_of_subjects_and_labels_are_merged():
    table = {"subject": ["1", "01", "sub-01", "1.0"] * 2 + ["2"] * 8, "label": LABELS + ["Left", "RIGHT"] * 4}
    trials = load_trials(make_array_dataset(table=table))
    assert (trials.subject.tolist(), trials.label.tolist()) == (["1"] * 8 + ["2"] * 8, LABELS * 2)


def test_matlab_column_vector_is_accepted():
    labels = np.resize([1, 2], (16, 1)).astype(np.uint8)
    assert load_trials(make_array_dataset(table={"label": labels})).label.tolist() == ["1", "2"] * 8


def test_session_order_comes_from_dates_or_option():
    table = {"label": LABELS * 2, "session": np.repeat(["post", "pre"], 8)}
    assert not load_trials(make_array_dataset(table=table)).session_order_known.any()
    dated_table = table | {"date": np.repeat(["2024-02-01", "2024-01-01"], 8)}
    for dataset in (make_array_dataset(table=dated_table), make_array_dataset(table=table, session_order="pre,post")):
        trials = load_trials(dataset)
        assert (trials.session[::8].tolist(), trials.session_order_known.all()) == (["pre", "post"], True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sfreq": None}, "needs its rate"),
        ({"table": None}, "needs table="),
        ({"X": X[0]}, r"\(trial, channel, time\)"),
        ({"X": X.transpose(0, 2, 1), "channels": None}, r"X.transpose\(0, 2, 1\)"),
        ({"X": X.transpose(0, 2, 1)}, r"must be \(trial, channel, time\)"),
        ({"table": LABELS * 2}, "The table is a data frame"),
        ({"X": X[:15]}, "16 rows, and there are 15 trials"),
        ({"table": {"label": np.ones((16, 2))}}, r"the shape \(16, 2\)"),
        ({"table": TABLE | {"label": [None, *LABELS[1:], *LABELS]}}, "no label for trial 0"),
        ({"table": {"label": LABELS * 2, "ID": SUBJECTS}}, "'id' may name people"),
        ({"table": {"label": LABELS * 2, "subj": SUBJECTS, "person": [1, 2] * 8}}, "subj and person differ"),
        ({"classes": "left,rigth"}, "Did you mean 'right'"),
        ({"X": X / 1e6}, "the unit is wrong"),
        ({"X": X[[*range(15), 0]]}, "same signal is filed under subject 1.* subject 2"),
        ({"bids_task": "rest"}, "--bids-task is for a directory"),
    ],
)
def test_invalid_array_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        load_trials(make_array_dataset(**arguments))


def test_several_epochs_objects_require_subjects():
    with pytest.raises(InputError, match="Say whose each"):
        build_epochs_dataset([make_epochs(0), make_epochs(1)], None, DataConfig(), "pilot")


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [((X, TABLE), {"sfreq": RATE}, "table="), ("sim-motor", {"table": TABLE}, "describe data in memory")],
)
def test_evaluate_rejects_misplaced_table(tmp_path, data, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(data, method="chance", jobs=1, out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("form", ["array", "epochs"])
def test_evaluate_decodes_average_referenced_data_in_memory(tmp_path, form):
    signals = np.concatenate([slice_trials(make_noise(seed), range(28), seconds=1) for seed in range(2)])
    signals[::2, 0] *= 4
    signals -= signals.mean(axis=1, keepdims=True)  # makes the covariances singular
    table = {"subject": np.repeat([1, 2], 28), "label": ["left", "right"] * 28}
    data, arguments = signals, {"sfreq": RATE}
    if form == "epochs":
        data, arguments = mne.EpochsArray(signals * 1e-6, mne.create_info(CHANNELS, RATE, "eeg"), verbose="error"), {}
    outputs = evaluate(data, "loso", ["tangent-lr", "csp-lda"], table=table, jobs=1, out=tmp_path, **arguments)
    assert [output.result.metrics["accuracy"] > 0.95 for output in outputs] == [True, True]
