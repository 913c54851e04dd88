"""The decoding protocols' folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegboard import NotApplicable, Trials
from eegboard.benchmark.protocols.decoding import split_across_sessions, split_leave_one_subject_out, split_pooled


def build_trials(seed=0, subjects=3, sessions=("1", "2"), per_session=20, group_size=1):
    trial_count = subjects * len(sessions) * per_session
    return Trials.create_from_arrays(
        np.zeros((trial_count, 1, 1)),
        100,
        ["Cz"],
        subject=np.arange(trial_count) // (len(sessions) * per_session) + 1,
        session=np.tile(np.repeat(sessions, per_session), subjects),
        label=np.random.default_rng(seed).permuted(np.tile([0, 1], (trial_count // 2, 1)), axis=1).ravel(),
        group=np.arange(trial_count) // group_size,
    )


TRIALS_STRATEGY = st.builds(
    build_trials, st.integers(0, 999), st.integers(2, 12), group_size=st.sampled_from([1, 2, 4])
)


@pytest.mark.parametrize("split", [split_across_sessions, split_leave_one_subject_out, split_pooled])
@given(TRIALS_STRATEGY)
def test_no_group_is_on_two_sides(split, trials):
    for fold in split(trials):
        sides = [
            set(trials.group[indices])
            for indices in (fold.train[~fold.validation], fold.train[fold.validation], fold.test)
        ]
        assert all(sides)
        assert sum(map(len, sides)) == len(set.union(*sides))


@pytest.mark.parametrize("split", [split_leave_one_subject_out, split_pooled])
@given(TRIALS_STRATEGY)
def test_every_trial_is_tested_once(split, trials):
    assert sorted(np.concatenate([fold.test for fold in split(trials)])) == list(range(len(trials)))


@given(TRIALS_STRATEGY.filter(lambda trials: len(set(trials.subject)) > 2))
def test_loso_tests_and_validates_on_whole_subjects(trials):
    for fold in split_leave_one_subject_out(trials):
        fitted, validated = (set(trials.subject[fold.train[mask]]) for mask in (~fold.validation, fold.validation))
        assert set(trials.subject[fold.test]) == {fold.name}
        assert not fitted & validated and fold.name not in fitted | validated


def test_pooled_folds_have_the_same_share_of_each_class_and_subject():
    trials = build_trials()
    for fold in split_pooled(trials):
        assert set(np.unique(np.char.add(trials.subject, trials.label)[fold.test], return_counts=True)[1]) == {4}


@pytest.mark.parametrize(
    ("sessions", "trained"), [(("b", "a", "c"), {"b"}), (("0train", "1train", "2test"), {"0train", "1train"})]
)
def test_cross_session_trains_on_the_first_or_the_official_sessions(sessions, trained):
    trials = build_trials(subjects=2, sessions=sessions)
    folds = split_across_sessions(trials)
    assert len(folds) == 10
    assert (sum(fold.validation.astype(int) for fold in folds[:5]) == 1).all()
    for fold in folds:
        assert set(trials.session[fold.train]) == trained
        assert set(trials.session[fold.test]) == set(sessions) - trained
        assert len({*trials.subject[fold.train], *trials.subject[fold.test]}) == 1


def test_impossible_splits_are_refused():
    with pytest.raises(NotApplicable, match="one session"):
        split_across_sessions(build_trials(sessions=("1",)))
    with pytest.raises(NotApplicable, match="two subjects"):
        split_leave_one_subject_out(build_trials(subjects=1))
    with pytest.raises(NotApplicable, match="overlap"):
        split_pooled(build_trials(subjects=1, group_size=40))
