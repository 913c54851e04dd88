"""Metrics from per-trial scores, for many groups of trials (folds or subjects) at once.

Among tied scores, the first class is predicted. A metric that is undefined for a group, such as the AUC of a group
with a single class, is NaN.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.integer]
Scores = NDArray[np.floating]
Values = NDArray[np.float64]

METRICS = ("accuracy", "balanced_accuracy", "f1", "kappa", "auc")
MAX_BALANCED_CLASS_RATIO = 1.5  # above it, accuracy rewards predicting the most frequent class


def choose_ranking_metric(y: Labels) -> Literal["accuracy", "balanced_accuracy"]:
    """Return the metric that suits the class indices `y`, of shape (n_trials,). Indices of -1 are ignored."""
    class_sizes = np.unique(y[y >= 0], return_counts=True)[1]
    if class_sizes.max() > MAX_BALANCED_CLASS_RATIO * class_sizes.min():
        return "balanced_accuracy"
    return "accuracy"


def compute_group_metrics(
    y: Labels, scores: Scores, group_indices: Labels, extra_metrics: Sequence[str] = ()
) -> dict[str, Values]:
    """Compute each metric for each group of trials. Per-class metrics are averaged over the group's classes.

    Parameters
    ----------
    y : ndarray of shape (n_trials,)
        The true class of each trial, as a column index of `scores`.
    scores : ndarray of shape (n_trials, n_classes)
        Probabilities or decision values.
    group_indices : ndarray of shape (n_trials,)
        The group of each trial, from 0 to n_groups - 1.
    extra_metrics : sequence of {"top5", "eer"}
        The metrics to compute in addition to `METRICS`.

    Returns
    -------
    dict of str to ndarray of shape (n_groups,)
    """
    confusion_matrices = compute_confusion_matrices(y, scores, group_indices)
    recall, f1 = _compute_recall_and_f1(confusion_matrices)
    auc, eer = _compute_auc_and_eer(y, scores, group_indices, "eer" in extra_metrics)
    trial_counts = confusion_matrices.sum(axis=(1, 2))
    values = {
        "accuracy": _divide_or_nan(confusion_matrices.trace(axis1=1, axis2=2), trial_counts),
        "balanced_accuracy": compute_defined_mean(recall),
        "f1": compute_defined_mean(f1),
        "kappa": _compute_kappa(confusion_matrices),
        "auc": compute_defined_mean(auc),
        "eer": compute_defined_mean(eer),
    }
    if "top5" in extra_metrics:
        true_class_scores = scores[np.arange(len(y)), y][:, None]
        wins_tie = (scores == true_class_scores) & (np.arange(scores.shape[1]) < y[:, None])
        preceding_class_counts = ((scores > true_class_scores) | wins_tie).sum(axis=1)
        values["top5"] = _divide_or_nan(np.bincount(group_indices, preceding_class_counts < 5), trial_counts)
    return {name: values[name] for name in (*METRICS, *extra_metrics)}


def compute_subject_metrics(
    y: Labels, scores: Scores, subject_indices: Labels, extra_metrics: Sequence[str] = ()
) -> dict[str, Values]:
    """Return `compute_group_metrics` with the weighted balanced accuracy, for a later mean over subjects."""
    values = compute_group_metrics(y, scores, subject_indices, extra_metrics)
    return values | {"balanced_accuracy": compute_weighted_balanced_accuracy(y, scores, subject_indices)}


def compute_weighted_balanced_accuracy(y: Labels, scores: Scores, group_indices: Labels) -> Values:
    """Compute a balanced accuracy for each group, such that all classes have equal weight in the mean over groups.

    If every group has every class, it is the group's mean recall. Otherwise a recall's distance from chance is weighted
    by the inverse of the number of groups that have its class. The mean of a constant prediction is then at chance, but
    the value of a group with a rare class may lie outside [0, 1].

    Parameters
    ----------
    y, scores, group_indices : ndarray
        As in `compute_group_metrics`.

    Returns
    -------
    ndarray of shape (n_groups,)
    """
    recall, _ = _compute_recall_and_f1(compute_confusion_matrices(y, scores, group_indices))
    recall = recall[:, np.unique(y)]
    has_class = ~np.isnan(recall)
    has_trials = has_class.any(axis=1)
    if has_class[has_trials].all():
        return compute_defined_mean(recall)
    chance_level = 1 / recall.shape[1]
    class_weights = chance_level * has_trials.sum() / has_class.sum(axis=0)
    return np.where(has_trials, chance_level + np.nansum(class_weights * (recall - chance_level), axis=1), np.nan)


def compute_class_metrics(y: Labels, scores: Scores, extra_metrics: Sequence[str] = ()) -> dict[str, Values]:
    """Compute each metric for each class against the rest.

    Parameters
    ----------
    y : ndarray of shape (n_trials,)
        The true class of each trial, as a column index of `scores`.
    scores : ndarray of shape (n_trials, n_classes)
        Probabilities or decision values.
    extra_metrics : sequence of {"eer"}
        The metrics to compute in addition to `METRICS`.

    Returns
    -------
    dict of str to ndarray of shape (n_classes,)
        Kappa has no per-class form, so each class gets the kappa of all trials. It supports no interval or test.
    """
    group_indices = np.zeros_like(y)
    confusion_matrices = compute_confusion_matrices(y, scores, group_indices)
    recall, f1 = _compute_recall_and_f1(confusion_matrices)
    auc, eer = _compute_auc_and_eer(y, scores, group_indices, "eer" in extra_metrics)
    kappa = np.full_like(recall, _compute_kappa(confusion_matrices)[0])
    values = {"accuracy": recall, "balanced_accuracy": recall, "f1": f1, "kappa": kappa, "auc": auc, "eer": eer}
    return {name: values[name][0] for name in (*METRICS, *extra_metrics)}


def compute_confusion_matrices(y: Labels, scores: Scores, group_indices: Labels) -> NDArray[np.intp]:
    """Count the trials of each group by true and predicted class.

    Parameters
    ----------
    y, group_indices : ndarray of shape (n_trials,)
        The true class and the group of each trial.
    scores : ndarray of shape (n_trials, n_classes)
        Probabilities or decision values.

    Returns
    -------
    ndarray of shape (n_groups, n_classes, n_classes)
        The second axis is the true class, and the third is the predicted class.
    """
    group_count = int(group_indices.max()) + 1
    class_count = scores.shape[1]
    cell_indices = (group_indices.astype(np.intp) * class_count + y) * class_count + scores.argmax(axis=1)
    cell_counts = np.bincount(cell_indices, minlength=group_count * class_count**2)
    return cell_counts.reshape(group_count, class_count, class_count)


def compute_defined_mean(values: Values) -> Values:
    """Return the mean over the last axis of `values`, ignoring NaN. The mean of no value is NaN, without a warning."""
    return _divide_or_nan(np.nansum(values, axis=-1), (~np.isnan(values)).sum(axis=-1))


def _divide_or_nan(numerator: NDArray[np.number], denominator: NDArray[np.number]) -> Values:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(numerator / denominator, dtype=np.float64)


def _compute_recall_and_f1(confusion_matrices: NDArray[np.intp]) -> tuple[Values, Values]:
    correct_counts = confusion_matrices.diagonal(axis1=1, axis2=2)
    true_counts = confusion_matrices.sum(axis=2)
    predicted_counts = confusion_matrices.sum(axis=1)
    return _divide_or_nan(correct_counts, true_counts), _divide_or_nan(
        2 * correct_counts, true_counts + predicted_counts
    )


def _compute_kappa(confusion_matrices: NDArray[np.intp]) -> Values:
    trial_counts = confusion_matrices.sum(axis=(1, 2))
    observed_agreement = confusion_matrices.trace(axis1=1, axis2=2) * trial_counts
    expected_agreement = (confusion_matrices.sum(axis=1) * confusion_matrices.sum(axis=2)).sum(axis=1)
    return _divide_or_nan(observed_agreement - expected_agreement, trial_counts**2 - expected_agreement)


def _compute_auc_and_eer(y: Labels, scores: Scores, group_indices: Labels, with_eer: bool) -> tuple[Values, Values]:
    """Return the one-vs-rest ROC AUC and equal error rate, each of shape (n_groups, n_classes)."""
    group_sizes = np.bincount(group_indices)
    group_starts = group_sizes.cumsum() - group_sizes
    group_count = len(group_sizes)
    class_count = scores.shape[1]
    auc, eer = np.full((2, group_count, class_count), np.nan)
    # Both columns of a binary problem give the same AUC. The second is used, as in scikit-learn.
    first_class_index = 1 if class_count == 2 and not with_eer else 0
    for class_index in range(first_class_index, class_count):
        order = scores[:, class_index].argsort()
        order = order[group_indices[order].argsort(kind="stable")]
        sorted_scores = scores[order, class_index]
        sorted_groups = group_indices[order]
        is_positive = y[order] == class_index
        starts_new_tie = (sorted_scores[1:] != sorted_scores[:-1]) | (sorted_groups[1:] != sorted_groups[:-1])
        tie_edges = np.flatnonzero(np.r_[True, starts_new_tie, True])
        mean_tie_ranks = (tie_edges[:-1] + tie_edges[1:] + 1) / 2
        ranks = np.repeat(mean_tie_ranks, np.diff(tie_edges)) - group_starts[sorted_groups]
        positive_counts = np.bincount(sorted_groups, is_positive, group_count)
        rank_sums = np.bincount(sorted_groups, ranks * is_positive, group_count)
        u_statistics = rank_sums - positive_counts * (positive_counts + 1) / 2
        auc[:, class_index] = _divide_or_nan(u_statistics, positive_counts * (group_sizes - positive_counts))
        if with_eer:
            for group_index in np.flatnonzero(~np.isnan(auc[:, class_index])):
                start = group_starts[group_index]
                stop = start + group_sizes[group_index]
                threshold_indices = tie_edges[(tie_edges >= start) & (tie_edges <= stop)] - start
                eer[group_index, class_index] = _compute_eer(is_positive[start:stop], threshold_indices)
    return auc, eer


def _compute_eer(is_positive: NDArray[np.bool_], threshold_indices: Labels) -> float:
    """Return the equal error rate of trials in ascending order of score, given the indices where the score changes."""
    positive_count = is_positive.sum()
    negative_count = len(is_positive) - positive_count
    false_rejection_counts = np.r_[0, is_positive.cumsum()][threshold_indices]
    false_rejection_rates = false_rejection_counts / positive_count
    false_acceptance_rates = 1 - (threshold_indices - false_rejection_counts) / negative_count
    return float(np.interp(0, false_rejection_rates - false_acceptance_rates, false_rejection_rates))
