import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torch import nn

from eegboard import fit_network


@pytest.mark.parametrize(("paradigm", "metric"), [("p300", "auc"), ("continuous", "balanced_accuracy")])
def test_network_learns_rare_class_and_selects_epoch_by_ranking_metric(paradigm, metric, training_set):
    y = np.arange(1100) % 11 == 0
    X = np.random.default_rng(0).normal(size=(len(y), 1, 4)) + 0.6 * y[:, None, None]
    train = training_set(X, y, paradigm=paradigm, metric=metric)
    network = fit_network(lambda: nn.Sequential(nn.Flatten(), nn.Linear(4, 2)), train, epochs=8, lr=0.05)
    scores, expected_y = network.predict_proba(train.X[train.validation])[:, 1], y[train.validation]
    assert (scores[expected_y] > 0.5).mean() > 0.5
    score = roc_auc_score(expected_y, scores) if metric == "auc" else balanced_accuracy_score(expected_y, scores > 0.5)
    assert min(network.curves_["validation_error"]) == pytest.approx(1 - score)
