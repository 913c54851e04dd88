"""No protocol puts a sample on both sides of a split, and no confound of the design is scored."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from eegboard import Dataset, InputError, NotApplicable, Protocol, Trials, make_folds
from eegboard.benchmark.planning.request import build_tasks

SFREQ = 20


def build_trials(seed=0, subjects=3, sessions=2, runs=2, run_length=30, cue_seconds=1.0, label=None, **columns):
    """Trials of one second whose values are the indices of their samples in one endless recording."""
    subject, session, run, position = np.indices((subjects, sessions, runs, run_length)).reshape(4, -1)
    run_index = np.arange(len(run)) // run_length
    X = (run_index * 10_000 + np.round(position * cue_seconds * SFREQ))[:, None, None] + np.arange(SFREQ)
    labels = np.random.default_rng(seed).permuted(np.tile([0, 1], (len(run) // 2, 1)), axis=1).ravel()
    return Trials.create_from_arrays(
        X,
        SFREQ,
        ["Cz"],
        **{
            "subject": subject + 1,
            "session": session + 1,
            "run": run + 1,
            "label": label(subject, run, labels) if label else labels,
            "onset": position * cue_seconds,
            "group": run_index if cue_seconds < 1 else np.arange(len(run)),
        }
        | columns,
    )


def get_samples(trials, indices):
    return set(trials.X[indices].ravel().tolist())


def build_task_info(trials, protocol, **dataset_fields):
    noise = np.random.default_rng(0).normal(0, 10, trials.X.shape).astype(np.float32)
    trials = replace(trials, X=noise)
    subjects = np.unique(trials.subject)
    dataset = Dataset("lab", subjects, lambda _: (), lambda name: [trials.take(trials.subject == name)], band=None)
    (task,) = build_tasks([replace(dataset, simulated=True, **dataset_fields)], [protocol])
    return task.prepare_trials().info


TRIALS_STRATEGY = st.builds(
    build_trials,
    seed=st.integers(0, 999),
    subjects=st.integers(2, 7),
    runs=st.sampled_from([1, 2, 6]),
    run_length=st.sampled_from([40, 50]),
    cue_seconds=st.sampled_from([0.25, 0.6, 1.0, 2.0]),
)


@pytest.mark.parametrize(
    "protocol",
    ["within-session", "cross-session", "subject-kfold", "loso", "calibration", "pooled", GroupKFold(2)],
)
@given(TRIALS_STRATEGY)
def test_no_sample_is_on_two_sides(protocol, trials):
    for fold in make_folds(trials, protocol):
        sides = [fold.train[~fold.validation], fold.train[fold.validation], fold.calibration, fold.test]
        samples = [get_samples(trials, indices) for indices in sides]
        assert samples[0] and samples[1] and samples[3]
        assert sum(map(len, samples)) == len(set.union(*samples))


@given(TRIALS_STRATEGY.filter(lambda trials: len(set(trials.group)) > len(trials) / 2))
def test_no_sample_is_on_two_sides_of_identification(trials):
    from eegboard.benchmark.protocols.identification import cut_segments

    segments = cut_segments(trials)
    for fold in make_folds(trials, "identify"):
        assert get_samples(segments, fold.train).isdisjoint(get_samples(segments, fold.test))


@pytest.mark.parametrize("protocol", ["within-session", "subject-kfold"])
@given(TRIALS_STRATEGY)
def test_every_trial_is_tested_once(protocol, trials):
    assert sorted(np.concatenate([fold.test for fold in make_folds(trials, protocol)])) == list(range(len(trials)))


@given(TRIALS_STRATEGY)
def test_within_session_tests_contiguous_blocks_or_whole_runs(trials):
    for fold in make_folds(trials, "within-session"):
        assert (np.diff(fold.test) == 1).all()
        assert len(set((trials.subject + "/" + trials.session)[np.r_[fold.train, fold.test]])) == 1
        if len(set(trials.run)) >= 5:
            assert set(trials.run[fold.train]).isdisjoint(trials.run[fold.test])


@given(TRIALS_STRATEGY, st.integers(1, 10))
def test_calibration_takes_first_trials_and_tests_later_ones(trials, shots):
    for fold in make_folds(trials, "calibration", shots=[0, shots]):
        for pair in fold.evaluation_sets:
            (subject,) = set(trials.subject[np.r_[pair.calibration, pair.test]])
            assert subject not in trials.subject[fold.train] and pair.calibration.max() < pair.test.min()
            for label in "01":
                first_indices = np.flatnonzero((trials.subject == subject) & (trials.label == label))[:shots]
                assert pair.calibration[trials.label[pair.calibration] == label].tolist() == first_indices.tolist()


@pytest.mark.parametrize("protocol", ["pooled", "within-session"])
def test_runs_of_one_class_stay_on_one_side(protocol):
    trials = build_trials(runs=6, label=lambda subject, run, labels: run % 2)
    run_names = trials.subject + trials.session + trials.run
    for fold in make_folds(trials, protocol):
        assert set(run_names[fold.train]).isdisjoint(run_names[fold.test])


@pytest.mark.parametrize("protocol", ["pooled", "within-session", StratifiedKFold(3)])
def test_two_runs_of_one_class_each_are_refused(protocol):
    with pytest.raises(NotApplicable, match="one class"):
        make_folds(build_trials(subjects=1, sessions=1, label=lambda subject, run, labels: run), protocol)


def test_subjects_of_one_class_stay_on_one_side():
    trials = build_trials(subjects=10, label=lambda subject, run, labels: subject % 2)
    for fold in make_folds(trials, "pooled"):
        assert set(trials.subject[fold.train]).isdisjoint(trials.subject[fold.test])
    with pytest.raises(NotApplicable, match="subject 1 on both sides"):
        make_folds(trials, "cross-session")


def test_task_with_few_test_trials_is_refused():
    with pytest.raises(NotApplicable, match="8 test trials, which are too few"):
        make_folds(build_trials(subjects=2, sessions=1, runs=1, run_length=4), "loso")


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (KFold(5, shuffle=True, random_state=0), "overlap them in time"),
        (lambda trials: [(trials.subject != "1", trials.session == "1")], "among the training trials"),
        (lambda trials: [([0, 1, 2], [10**6])], "indices of 1 to 360 trials"),
        (lambda trials: [], "gives no fold"),
        (KFold(5, shuffle=True), "random_state"),
    ],
)
def test_invalid_custom_split_is_refused(split, message):
    with pytest.raises(InputError, match=message):
        make_folds(build_trials(cue_seconds=0.5), Protocol("mine", split))


def test_custom_split_gets_validation_subjects():
    trials = build_trials()
    (fold,) = make_folds(trials, Protocol("mine", lambda trials: [(trials.subject != "1", trials.subject == "1")]))
    assert (set(trials.subject[fold.train[fold.validation]]), set(trials.subject[fold.test])) == ({"2"}, {"1"})


@pytest.mark.parametrize("protocol", ["cross-session", "identify", "calibration"])
def test_unknown_session_order_is_refused_only_where_it_matters(protocol):
    trials = build_trials(session_order_known=False)
    assert len(make_folds(trials, "loso")) == 3
    with pytest.raises(NotApplicable, match="--session-order"):
        make_folds(trials, protocol)


def test_session_name_that_ends_in_train_does_not_train():
    trials = build_trials()
    trials = replace(trials, session=np.where(trials.session == "1", "baseline", "posttrain"))
    assert set(trials.session[make_folds(trials, "cross-session")[0].train]) == {"baseline"}


@pytest.mark.parametrize("protocol", ["cross-session", "identify"])
@pytest.mark.parametrize(("second_date", "is_marked"), [("2024-03-01", True), ("2024-03-02", False)])
def test_sessions_of_one_day_are_marked(protocol, second_date, is_marked):
    trials = build_trials()
    trials = replace(trials, date=np.where(trials.session == "1", "2024-03-01", second_date))
    assert ("same day, which inflates scores" in build_task_info(trials, protocol).labels) == is_marked


def test_ranking_metric_follows_paradigm_and_class_balance_of_each_subject():
    def skew_labels(subject, run, labels):
        return (np.arange(len(labels)) % 5 == 0) ^ (subject % 2 == 0)

    assert build_task_info(build_trials(), "loso").ranking_metric == "accuracy"
    assert build_task_info(build_trials(), "loso", paradigm="p300").ranking_metric == "auc"
    assert build_task_info(build_trials(subjects=4, label=skew_labels), "loso").ranking_metric == "balanced_accuracy"
