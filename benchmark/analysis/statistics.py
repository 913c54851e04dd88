"""Intervals, paired tests and ranks.

The subject is the unit of analysis. Subjects lie along the last axis of each array, with NaN for a missing score.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit  # scipy.stats takes a second to import

from eegboard.benchmark.analysis.metrics import Values, compute_defined_mean

SIGNIFICANCE_LEVEL = 0.05
SCORE_TOLERANCE = 1e-12  # scores that differ by less are equal
BOOTSTRAP_SAMPLE_COUNT = 1000
MIN_BOOTSTRAP_SUBJECT_COUNT = 5  # fewer subjects give too few distinct resamples


class Estimate(NamedTuple):
    """A mean and the bounds of its 95 % confidence interval. The bounds are NaN if there is no interval."""

    mean: float
    low: float
    high: float


def estimate_mean(values: Values, lower_bound: float = -np.inf, upper_bound: float = np.inf) -> Estimate:
    """Compute the mean with Student's 95 % confidence interval.

    Parameters
    ----------
    values : ndarray of shape (n_subjects,)
        One value for each subject.
    lower_bound, upper_bound : float
        The possible range of the values, to which the interval is clipped.

    Returns
    -------
    Estimate
        It has no interval if there is one subject or all values are equal, because the variance is then unknown.
    """
    mean, standard_error, subject_count = _compute_moments(values)
    if not standard_error > SCORE_TOLERANCE:
        return Estimate(float(mean), np.nan, np.nan)
    margin = stdtrit(subject_count - 1, 1 - SIGNIFICANCE_LEVEL / 2) * standard_error
    return Estimate(float(mean), float(max(mean - margin, lower_bound)), float(min(mean + margin, upper_bound)))


def compute_paired_p_values(differences: Values) -> Values:
    """Compute the two-sided p-values of paired t-tests.

    Parameters
    ----------
    differences : ndarray of shape (..., n_subjects)
        Each subject's difference between two scores.

    Returns
    -------
    ndarray of shape (...)
        NaN for fewer than two subjects. Equal differences leave the t statistic undefined, so they get the p-value
        of the exact sign test.
    """
    mean, standard_error, subject_count = _compute_moments(differences)
    with np.errstate(invalid="ignore", divide="ignore"):
        t_test_p_values = 2 * stdtr(subject_count - 1, -np.abs(mean) / standard_error)
    sign_test_p_values = np.where(np.abs(mean) > SCORE_TOLERANCE, 0.5 ** (subject_count - 1), 1.0)
    p_values = np.where(standard_error > SCORE_TOLERANCE, t_test_p_values, sign_test_p_values)
    return np.where(subject_count < 2, np.nan, p_values)


def apply_holm_correction(p_values: Values) -> Values:
    """Adjust a family of p-values by Holm's method, which bounds the probability of any false positive.

    Parameters
    ----------
    p_values : ndarray of shape (n_tests,)
        NaN entries stay NaN, and do not count as tests.

    Returns
    -------
    ndarray of shape (n_tests,)
    """
    test_count = np.count_nonzero(~np.isnan(p_values))
    order = p_values.argsort(kind="stable")[:test_count]  # NaN sorts last
    adjusted_p_values = np.full_like(p_values, np.nan)
    adjusted_p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1))
    return np.minimum(adjusted_p_values, 1)


def compute_pairwise_p_values(scores: Values) -> Values:
    """Test each pair of methods, with Holm's correction over all pairs.

    Parameters
    ----------
    scores : ndarray of shape (n_methods, n_subjects)

    Returns
    -------
    ndarray of shape (n_methods, n_methods)
        A symmetric matrix with NaN on its diagonal.
    """
    row_indices, column_indices = np.triu_indices(len(scores), 1)
    pair_p_values = apply_holm_correction(compute_paired_p_values(scores[row_indices] - scores[column_indices]))
    p_values = np.full((len(scores), len(scores)), np.nan)
    p_values[row_indices, column_indices] = pair_p_values
    p_values[column_indices, row_indices] = pair_p_values
    return p_values


def compute_ranks(mean_scores: Values) -> NDArray[np.intp]:
    """Rank methods by score, the highest first. Only equal scores share a rank, as in 1, 2, 2, 4.

    Parameters
    ----------
    mean_scores : ndarray of shape (..., n_methods)

    Returns
    -------
    ndarray of shape (..., n_methods)
    """
    is_outscored = mean_scores[..., None, :] > mean_scores[..., :, None] + SCORE_TOLERANCE
    return 1 + np.count_nonzero(is_outscored, axis=-1)


def compute_rank_ranges(scores: Values) -> NDArray[np.intp] | None:
    """Compute the central 95 % of each method's ranks over bootstrap resamples of the subjects.

    Parameters
    ----------
    scores : ndarray of shape (n_methods, n_subjects)

    Returns
    -------
    ndarray of shape (n_methods, 2) or None
        The best and the worst rank, or None if fewer than `MIN_BOOTSTRAP_SUBJECT_COUNT` subjects have all scores.
    """
    complete_scores = scores[:, ~np.isnan(scores).any(axis=0)]
    subject_count = complete_scores.shape[1]
    if subject_count < MIN_BOOTSTRAP_SUBJECT_COUNT:
        return None
    generator = np.random.RandomState(0)  # unlike that of Generator, this stream is the same in every NumPy release
    draw_counts = generator.multinomial(subject_count, [1 / subject_count] * subject_count, BOOTSTRAP_SAMPLE_COUNT)
    sorted_ranks = np.sort(compute_ranks(draw_counts @ complete_scores.T / subject_count), axis=0)
    tail_size = round(BOOTSTRAP_SAMPLE_COUNT * SIGNIFICANCE_LEVEL / 2)
    return sorted_ranks[[tail_size, -1 - tail_size]].T


def _compute_moments(values: Values) -> tuple[Values, Values, NDArray[np.intp]]:
    """Return the mean, its standard error and the number of subjects that have a value."""
    mean = compute_defined_mean(values)
    subject_count = (~np.isnan(values)).sum(axis=-1)
    variance = compute_defined_mean((values - mean[..., None]) ** 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return mean, np.sqrt(variance / (subject_count - 1)), subject_count
