import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from eegboard.benchmark.analysis.statistics import (
    apply_holm_correction,
    compute_paired_p_values,
    compute_pairwise_p_values,
    compute_rank_ranges,
    compute_ranks,
    estimate_mean,
)


def test_interval_matches_scipy_and_ignores_missing_subjects():
    values = np.array([0.6, 0.7, 0.55, 0.9, 0.62])
    expected_interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate_mean(np.r_[values, np.nan]) == pytest.approx((values.mean(), *expected_interval))
    assert estimate_mean(np.array([0.5, 0.9]), 0, 1) == pytest.approx((0.7, 0, 1))


@pytest.mark.parametrize("values", [[0.3], [0.3] * 20])
def test_values_without_variance_have_no_interval(values):
    assert estimate_mean(np.array(values), 0, 1) == pytest.approx((0.3, np.nan, np.nan), nan_ok=True)


def test_paired_test_matches_scipy():
    scores_a, scores_b = np.random.default_rng(0).normal(size=(2, 5, 9))
    expected_p_values = stats.ttest_rel(scores_a, scores_b, axis=1).pvalue
    assert compute_paired_p_values(scores_a - scores_b) == pytest.approx(expected_p_values)


@pytest.mark.parametrize("differences", [[0.3], [np.nan] * 3])
def test_fewer_than_two_subjects_give_no_test(differences):
    assert np.isnan(compute_paired_p_values(np.array(differences)))


def test_equal_differences_use_the_sign_test():
    assert compute_paired_p_values(np.array([0.32 - 0.3, 0.82 - 0.8])) == 0.5
    assert compute_paired_p_values(np.full(6, 0.5)) == pytest.approx(stats.binomtest(6, 6).pvalue)
    assert compute_paired_p_values(np.zeros(6)) == 1


def test_holm_correction_matches_worked_example():
    p_values = np.array([0.04, 0.01, np.nan, 0.03, 0.005, 0.9])
    assert apply_holm_correction(p_values) == pytest.approx([0.09, 0.04, np.nan, 0.09, 0.025, 0.9], nan_ok=True)


@settings(derandomize=True)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=8))
def test_ranks_match_scipy(values):
    scores = np.array(values) / 7
    assert compute_ranks(scores).tolist() == stats.rankdata(-scores, "min").tolist()


def test_rank_ranges_are_paired_over_subjects():
    subject_effects = np.linspace(-0.2, 0.2, 10)
    noise = np.tile([0.02, -0.02], 5)
    scores = subject_effects + np.array([0.7 + noise, 0.7 - noise, np.full(10, 0.65)])
    assert compute_rank_ranges(scores).tolist() == [[1, 2], [1, 2], [3, 3]]
    assert compute_rank_ranges(scores[:, :4]) is None


@pytest.mark.parametrize("subject_count", [2, 4, 16])
def test_equal_methods_rarely_differ_significantly(subject_count):
    boards = np.random.default_rng(0).binomial(45, 0.7, (500, 10, subject_count)) / 45
    assert np.mean([(compute_pairwise_p_values(scores) < 0.05).any() for scores in boards]) <= 0.05
