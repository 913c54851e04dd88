import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eegboard import Dataset, NotApplicable, Recording, Trials
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.protocols.identification import cut_segments

MUSE = Path(__file__).parents[3] / "docs/examples/muse.py"
TWO_DAYS = [("mon", "a"), ("mon", "b"), ("fri", "a")]


def build_dataset(runs, cue_seconds=2.0, window=(0, 2)):
    """`runs` lists each person's (session, run). Each has ten cues, and a loud channel of the person's own."""

    def read(subject):
        subject_index = list(runs).index(subject)
        for run_index, (session, run) in enumerate(runs[subject]):
            signal = np.random.default_rng([subject_index, run_index]).normal(0, 5, (3, 2400))
            signal[subject_index] *= 4
            yield Recording(signal, 100, ["C3", "Cz", "C4"], 1 + cue_seconds * np.arange(10), ["x"] * 10, session, run)

    options = {"runs": runs, "cue_seconds": cue_seconds}
    return Dataset("people", list(runs), lambda subject: (), read, window=window, options=options)


def plan_task(dataset, protocol, method="tangent-lr", **options):
    return build_experiments([dataset], [protocol], [method], **options)[0]


def list_recordings(trials, indices):
    return set(zip(trials.subject[indices], trials.session[indices], trials.run[indices], strict=True))


def test_segments_are_consecutive_and_keep_their_trials_facts():
    X = np.arange(2 * 2 * 5).reshape(2, 2, 5)
    segmented = cut_segments(Trials.create_from_arrays(X, 4, ["C3", "C4"], subject="1", label=["a", "b"]))
    assert segmented.X.tolist() == [[[0, 1], [5, 6]], [[2, 3], [7, 8]], [[10, 11], [15, 16]], [[12, 13], [17, 18]]]
    assert segmented.label.tolist() == ["a", "a", "b", "b"]
    assert segmented.group.tolist() == ["0", "0", "1", "1"]


@pytest.mark.parametrize("rate", [100, 125, 127, 160, 173.61, 500])
@pytest.mark.parametrize(("seconds", "count"), [(0.5, 1), (0.8, 1), (3.5, 7), (4, 8)])
def test_number_of_segments_does_not_depend_on_the_rate(rate, seconds, count):
    trials = Trials.create_from_arrays(np.zeros((1, 1, round(seconds * rate))), rate, ["Cz"], subject="1", label="a")
    assert cut_segments(trials).X.shape == (count, 1, int(rate / 2))


def test_recording_without_trials_has_no_segments():
    assert cut_segments(
        Trials.create_from_arrays(np.zeros((0, 1, 100)), 100, ["Cz"], subject="1", label="a")
    ).X.shape == (
        0,
        1,
        50,
    )


@pytest.mark.parametrize(
    ("protocol", "trained", "tested", "labels"),
    [
        ("identify", TWO_DAYS[:2], TWO_DAYS[2:], []),
        ("identify-same-day", TWO_DAYS[:1], TWO_DAYS[1:2], ["same day, which inflates scores"]),
    ],
)
def test_five_folds_hold_out_each_fifth_of_the_trials_whole(protocol, trained, tested, labels):
    prepared = plan_task(build_dataset(dict.fromkeys("ABC", TWO_DAYS)), protocol).prepared
    trials = prepared.cached.trials
    assert (len(prepared.folds), prepared.info.classes, prepared.info.labels) == (5, ["A", "B", "C"], labels)
    assert (sum(fold.validation for fold in prepared.folds) == 1).all()
    for fold in prepared.folds:
        assert list_recordings(trials, fold.train) == {(name, *run) for name in "ABC" for run in trained}
        assert list_recordings(trials, fold.test) == {(name, *run) for name in "ABC" for run in tested}
        validated, fitted = fold.train[fold.validation], fold.train[~fold.validation]
        assert np.unique(trials.subject[validated], return_counts=True)[1].tolist() == [8 * len(trained)] * 3
        assert not set(validated // 4) & set(fitted // 4)  # each trial has 4 parts


def test_any_classifier_is_scored_by_person():
    experiment = plan_task(build_dataset(dict.fromkeys("ABC", TWO_DAYS)), "identify")
    result = experiment.build_result(
        "ok", [run_fold(experiment.build_job(subject_index)) for subject_index in range(5)]
    )
    assert result.by_subject["auc"] == pytest.approx([1, 1, 1], abs=0.001)
    assert result.metrics["eer"] < 0.01
    assert result.metrics["accuracy"] > 0.99


@pytest.mark.parametrize(
    ("protocol", "runs", "message"),
    [
        (
            "identify",
            dict.fromkeys("AB", TWO_DAYS[:2]),
            "Each person has one session.*inflates.*identify-same-day",
        ),
        ("identify", {"A": TWO_DAYS, "B": TWO_DAYS[:2], "C": TWO_DAYS}, "only one session.*subject B"),
        ("identify", {"A": TWO_DAYS, "B": TWO_DAYS, "C": TWO_DAYS[2:]}, "only one session.*subject C"),
        ("identify-same-day", dict.fromkeys("AB", TWO_DAYS[1:]), "Each person has one run"),
        ("identify-same-day", {"A": TWO_DAYS, "B": TWO_DAYS[1:]}, "only one run.*subject B"),
        ("identify", {"A": TWO_DAYS}, "one subject"),
    ],
)
def test_missing_sessions_runs_and_people_are_refused_by_name(protocol, runs, message):
    with pytest.raises(NotApplicable, match=message):
        plan_task(build_dataset(runs), protocol)


def test_same_day_takes_the_first_session_with_several_runs():
    prepared = plan_task(build_dataset(dict.fromkeys("AB", TWO_DAYS[::-1])), "identify-same-day").prepared
    assert list_recordings(prepared.cached.trials, prepared.folds[0].test) == {("A", "mon", "a"), ("B", "mon", "a")}


def test_trials_shorter_than_a_segment_are_refused():
    with pytest.raises(NotApplicable, match=r"segments of 0\.5 s, and the trials last 0\.3 s"):
        plan_task(build_dataset(dict.fromkeys("AB", TWO_DAYS), window=(0, 0.3)), "identify")


def test_overlapping_trials_stay_together_and_everyone_is_always_fitted_on():
    dataset = build_dataset({"A": TWO_DAYS, "B": TWO_DAYS[1:], "C": TWO_DAYS}, cue_seconds=1.0)
    prepared = plan_task(dataset, "identify").prepared
    trials = prepared.cached.trials
    assert len(prepared.folds) == 4  # one for each training run of A and C
    for fold in prepared.folds:
        validated, fitted = fold.train[fold.validation], fold.train[~fold.validation]
        assert not list_recordings(trials, validated) & list_recordings(trials, fitted)
        assert set(trials.subject[fitted]) == {"A", "B", "C"}
    with pytest.raises(NotApplicable, match="all overlap in time"):
        plan_task(replace(dataset, subjects=["A", "C"]), "identify-same-day")


def test_muse_adapter_gives_two_days_of_three_people(real_data):
    directory = real_data("muse-p300")
    prepared = plan_task(str(MUSE), "identify").prepared
    trials, fold = prepared.cached.trials, prepared.folds[0]
    markers = [
        line[-1] for path in directory.glob("subject[123]/*/*.csv") for line in path.read_text().splitlines()[1:]
    ]
    excluded_count = sum(map(int, re.findall(r"(\d+) of \d+ trials left out", " ".join(trials.notes))))
    assert (trials.X.shape[1:], trials.channels) == ((4, 128), ("TP9", "AF7", "AF8", "TP10"))
    assert len(trials) + excluded_count == markers.count("1") + markers.count("2")
    assert 0 <= markers.count("2") - (trials.label == "target").sum() <= excluded_count < 0.02 * len(trials)
    assert set(trials.session[fold.train]) == {"session1"}
    assert set(trials.session[fold.test]) == {"session2", "session3"}


def test_physionet_rest_trains_on_run_4_and_tests_on_8_and_12(real_data):
    real_data("MNE-eegbci-data")
    prepared = plan_task("eegmmi-rest", "identify-same-day", subjects="1,2").prepared
    trials, fold = prepared.cached.trials, prepared.folds[0]
    assert trials.X.shape == (2 * 3 * 15 * 8, 64, 80)
    assert (set(trials.run[fold.train]), set(trials.run[fold.test])) == ({"4"}, {"8", "12"})
