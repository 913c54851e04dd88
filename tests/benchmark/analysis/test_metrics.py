"""Metrics against scikit-learn's, on scores with many ties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from eegboard.benchmark.analysis.metrics import (
    compute_class_metrics,
    compute_group_metrics,
    compute_weighted_balanced_accuracy,
)


def compute_reference_eer(positive, scores):
    false_positive_rates, true_positive_rates, _ = reference.roc_curve(positive, scores, drop_intermediate=False)
    return np.interp(0, false_positive_rates - (1 - true_positive_rates), false_positive_rates)


def generate_trials(seed, class_count, group_count, level_count):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(class_count, 40, group_count)
    y = np.concatenate(
        [np.r_[np.arange(class_count), rng.integers(0, class_count, size - class_count)] for size in sizes]
    )
    group, order = np.repeat(np.arange(group_count), sizes), rng.permutation(len(y))
    scores = (rng.integers(0, level_count, (len(y), class_count)) + 2 * np.eye(class_count)[y]).astype(np.float32)
    return y[order], scores[order], group[order]


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(1, 4), st.sampled_from([3, 10, 10**6]))
def test_group_metrics_match_scikit_learn(seed, class_count, group_count, level_count):
    y, scores, group = generate_trials(seed, class_count, group_count, level_count)
    actual = compute_group_metrics(y, scores, group)
    for group_index in range(group_count):
        group_y, group_scores = y[group == group_index], scores[group == group_index]
        columns = [1] if class_count == 2 else range(class_count)
        expected = {
            "accuracy": reference.accuracy_score(group_y, group_scores.argmax(1)),
            "balanced_accuracy": reference.balanced_accuracy_score(group_y, group_scores.argmax(1)),
            "f1": reference.f1_score(group_y, group_scores.argmax(1), average="macro"),
            "kappa": reference.cohen_kappa_score(group_y, group_scores.argmax(1)),
            "auc": np.mean([reference.roc_auc_score(group_y == column, group_scores[:, column]) for column in columns]),
        }
        assert {name: values[group_index] for name, values in actual.items()} == pytest.approx(expected)


@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([3, 10, 10**6]))
def test_class_metrics_match_scikit_learn(seed, class_count, level_count):
    y, scores, _ = generate_trials(seed, class_count, 1, level_count)
    actual = compute_class_metrics(y, scores, ["eer"])
    assert actual["accuracy"] == pytest.approx(reference.recall_score(y, scores.argmax(1), average=None))
    assert actual["f1"] == pytest.approx(reference.f1_score(y, scores.argmax(1), average=None))
    assert actual["auc"] == pytest.approx(
        [reference.roc_auc_score(y == index, scores[:, index]) for index in range(class_count)]
    )
    assert actual["eer"] == pytest.approx(
        [compute_reference_eer(y == index, scores[:, index]) for index in range(class_count)]
    )


def test_top5_matches_scikit_learn():
    rng = np.random.default_rng(0)
    y, scores = rng.integers(0, 20, 500), rng.normal(size=(500, 20))
    assert compute_group_metrics(y, scores, y * 0, ["top5"])["top5"][0] == reference.top_k_accuracy_score(
        y, scores, k=5
    )


def test_constant_scores_give_chance_level():
    y = np.arange(200) % 20
    values = compute_group_metrics(y, np.ones((200, 20)), y * 0, ["top5", "eer"])
    assert [values[name][0] for name in ("accuracy", "top5", "auc", "kappa", "eer")] == [0.05, 0.25, 0.5, 0, 0.5]


def test_group_with_one_class_has_no_auc():
    y, group = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    values = compute_group_metrics(y, np.eye(2)[y], group)
    assert np.isnan(values["auc"][0]) and values["auc"][1] == 1 and values["accuracy"].tolist() == [1, 1]


@given(st.integers(0, 10_000), st.integers(2, 4))
def test_weighted_balanced_accuracy_gives_classes_equal_weight(seed, class_count):
    rng = np.random.default_rng(seed)
    classes_by_group = [rng.permutation(class_count)[: rng.integers(1, class_count + 1)] for _ in range(12)]
    y = np.concatenate([np.repeat(classes, 4) for classes in classes_by_group])
    group_indices = np.repeat(np.arange(12), [4 * len(classes) for classes in classes_by_group])
    scores = rng.random((len(y), class_count))
    expected = reference.recall_score(y, scores.argmax(axis=1), labels=np.unique(y), average="macro")
    assert compute_weighted_balanced_accuracy(y, scores, group_indices).mean() == pytest.approx(expected)
