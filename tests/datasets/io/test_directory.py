"""Subjects, sessions, runs and tasks of a directory, and its defaults."""

from datetime import UTC, datetime

import pytest
from numpy.testing import assert_allclose

from eegboard import InputError
from eegboard.datasets.cache.data_identity import compute_data_identity
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import resolve_dataset
from tests.helpers.lab_files import (
    assert_expected_trials,
    make_noise,
    make_raw,
    read_directory,
    save_bids,
    save_edf,
    save_raw,
    slice_trials,
    write_table,
)


def test_paths_give_subjects_sessions_and_runs_in_natural_order(tmp_path):
    names = [
        "sub-2/ses-2/x_run-9",
        "sub-2/ses-2/x_run-10",
        "sub-2/ses-10/x",
        "Subject10/session1/a",
        "Subject10/session1/b",
    ]
    for seed, name in enumerate(names):
        save_edf(tmp_path / f"{name}.edf", make_noise(seed))
    (tmp_path / "sub-2/._x.edf").write_bytes(b"\0")
    (tmp_path / "sub-2/up").symlink_to(tmp_path)
    locations = [(trials.subject[0], trials.session[0], trials.run[0]) for trials in read_directory(tmp_path)]
    assert locations == [("2", "2", "9"), ("2", "2", "10"), ("2", "10", "1"), ("10", "1", "a"), ("10", "1", "b")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "holds no EDF"),
        (["sub-1/a.edf", "pilot.edf"], r"pilot\.edf does not say whose it is"),
        (["sub-1/sub-2.edf"], "names more than one subject"),
    ],
)
def test_ambiguous_layout_is_rejected(tmp_path, names, cause):
    for name in names:
        save_edf(tmp_path / name, make_noise())
    with pytest.raises(InputError, match=cause):
        read_directory(tmp_path)


def test_subject_spellings_are_merged(tmp_path):
    save_edf(tmp_path / "sub-1/a.edf", make_noise())
    save_edf(tmp_path / "sub-01/a.edf", make_noise(1))
    trials = load_trials(tmp_path)
    assert (len(set(trials.subject)), len(set(trials.run))) == (1, 2)


@pytest.mark.parametrize(
    ("sessions", "days", "is_known"),
    [
        (["pre", "post"], [1, 2], True),
        (["pre1", "post1"], [1, 2], True),
        (["2wk", "1yr"], [1, 2], True),
        (["2", "1"], [1, 2], True),
        (["2", "10"], None, True),
        (["day2", "day10"], [1, 1], True),
        (["Training", "Testing"], None, True),
        (["20231231", "20240101"], None, True),
        (["2023-12-01", "2023-12-02"], None, True),
        (["31122023", "01012024"], None, False),
        (["pre", "post"], None, False),
        (["pre", "post"], [1, 1], False),
        (["2wk", "1yr"], None, False),
    ],
)
def test_sessions_are_chronological_or_marked_unknown(tmp_path, sessions, days, is_known):
    for index, session in enumerate(sessions):
        raw = make_raw(make_noise(index)).set_meas_date(days and datetime(2024, 1, days[index], tzinfo=UTC))
        save_raw(raw, tmp_path / f"sub-1/ses-{session}/a_raw.fif")
    trials = load_trials(tmp_path)
    assert set(trials.session_order_known) == {is_known}
    if not is_known:
        trials = load_trials(tmp_path, session_order=sessions)
    assert trials.session[::8].tolist() == sessions
    assert trials.session_order_known.all()
    if days:
        assert trials.date[::8].tolist() == [f"2024-01-0{day}" for day in days]


def test_session_order_must_list_every_session(tmp_path):
    for seed, session in enumerate(["pre", "post"]):
        save_edf(tmp_path / f"sub-1_ses-{session}.edf", make_noise(seed))
    assert set(load_trials(tmp_path).date) == {""}  # EDF's placeholder for an unknown date
    with pytest.raises(InputError, match="does not list the session 'post'"):
        load_trials(tmp_path, session_order="pre,psot")


def test_bids_scans_table_dates_sessions(tmp_path):
    for day, session in enumerate(["pre", "post"], 1):
        path = save_bids(make_raw(make_noise(day)), tmp_path, session=session)
        scans_path = next(path.parent.parent.glob("*_scans.tsv"))
        write_table(scans_path, filename=[f"eeg/{path.name}"], acq_time=[f"1920-05-0{day}T10:00:00.000000Z"])
    trials = load_trials(tmp_path)
    assert (trials.session[::8].tolist(), trials.date[::8].tolist()) == (["pre", "post"], ["1920-05-01", "1920-05-02"])


def test_several_bids_tasks_with_trials_require_bids_task(tmp_path):
    save_bids(make_raw(make_noise()), tmp_path, task="imagined")
    save_bids(make_raw(make_noise(1), labels=[]), tmp_path, task="rest")
    assert len(load_trials(tmp_path)) == 8
    save_bids(make_raw(make_noise(2)), tmp_path, task="executed")
    with pytest.raises(InputError, match=r"tasks executed, imagined. Choose one with --bids-task"):
        load_trials(tmp_path)
    assert_expected_trials(*read_directory(tmp_path, bids_task="Imagined"))
    assert len(load_trials(tmp_path, bids_task="executed,imagined")) == 16


@pytest.mark.parametrize(
    "pattern", ["pilot[1].edf", "PILOT*", "old", "old/*", "old/pilot[1].edf", "{}/old/pilot[1].edf"]
)
def test_exclude_files_matches_names_paths_and_globs(tmp_path, pattern):
    save_edf(tmp_path / "sub-1.edf", make_noise())
    save_edf(tmp_path / "old/pilot[1].edf", make_noise())
    assert_expected_trials(*read_directory(tmp_path, exclude_files=pattern.format(tmp_path)))
    with pytest.raises(InputError, match="matches no recording"):
        read_directory(tmp_path, exclude_files="absent*")


@pytest.mark.parametrize(
    ("paradigm", "window", "band"),
    [
        (None, (0, 3), (0.5, 40)),
        ("p300", (0, 0.8), (1, 24)),
        ("ssvep", (0, 3), (3, 90)),
        ("continuous", (0, 2), (0.5, 40)),
    ],
)
def test_paradigm_sets_default_window_and_band(tmp_path, paradigm, window, band):
    save_edf(tmp_path / "sub-1.edf", make_noise())
    dataset = resolve_dataset(DataConfig(tmp_path, paradigm=paradigm))
    assert (dataset.paradigm, dataset.window, dataset.band) == (paradigm or "motor-imagery", window, band)


def test_continuous_paradigm_labels_windows_by_file_name(tmp_path):
    for seed, name in enumerate(["Subject00_1", "Subject00_2"]):
        save_edf(tmp_path / f"{name}.edf", make_noise(seed), labels=[])
    with pytest.raises(InputError, match="--paradigm continuous"):
        load_trials(tmp_path)
    rest, arithmetic = read_directory(tmp_path, paradigm="continuous", classes="1=rest,2=arithmetic")
    assert (rest.label.tolist(), arithmetic.label.tolist()) == (["rest"] * 15, ["arithmetic"] * 15)
    assert_allclose(rest.X, slice_trials(make_noise(), range(0, 30, 2)), atol=0.01)
    assert len(set(rest.group)) == 15


def test_recordings_without_events_default_to_identification(tmp_path):
    for seed in range(4):
        save_raw(make_raw(make_noise(seed), labels=[]), tmp_path / f"sub-{seed // 2}/ses-{seed % 2}/rest_raw.fif")
    assert resolve_dataset(DataConfig(tmp_path)).protocols == ("identify",)
    assert load_trials(tmp_path).label.tolist() == ["rest"] * 60


def test_default_protocols_suit_selected_subjects(tmp_path):
    for seed, name in enumerate(["sub-1_ses-1", "sub-1_ses-2", "sub-2_ses-1"]):
        save_edf(tmp_path / f"{name}.edf", make_noise(seed))
    protocols = [resolve_dataset(DataConfig(tmp_path, subjects)).protocols for subjects in (None, "1", "2")]
    assert protocols == [("loso",), ("cross-session",), ("pooled",)]


def test_data_version_depends_on_options_and_files(tmp_path):
    save_raw(make_raw(make_noise(), labels=["a", "b", "c", "a"] * 2), tmp_path / "sub-1.vhdr")

    def compute_version(**options):
        return compute_data_identity(resolve_dataset(DataConfig(tmp_path, **options)), ["1"])

    options = DataConfig(classes="a,b", window=(0, 1), unit="µv").options
    versions = [compute_version(**options)]
    assert compute_version(classes="a,b", window=(0, 1), unit="µv") == versions[0]
    changes = {"classes": "a,c", "window": (0, 2), "band": (8, 30), "drop_channels": "C3", "paradigm": "p300"}
    versions += [compute_version(**options | {name: value}) for name, value in changes.items()]
    markers_path = tmp_path / "sub-1.vmrk"
    markers_path.write_text(markers_path.read_text().replace("Comment,b", "Comment,a", 1))
    assert len({*versions, compute_version(**options)}) == 7
