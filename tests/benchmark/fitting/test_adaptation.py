from dataclasses import dataclass

import numpy as np
import pytest
import torch

from eegboard import InputError, fit_network, method
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from tests.helpers.runner import make_dataset

TRAINING_SIZES = []


@dataclass
class CountingModel:
    """Its score is the number of trials that it has learnt from."""

    trial_count: int
    classes_: tuple = ("a", "b")

    def decision_function(self, X):
        return np.full(len(X), self.trial_count)


def fit_counter(train):
    TRAINING_SIZES.append(len(train.y))
    return CountingModel(len(train.y))


def add_calibration(model, calibration):
    model.trial_count += 1000 * len(calibration.y)


class PowerNet(torch.nn.Linear):
    def forward(self, X):
        return super().forward(X.square().mean(dim=-1).log())


def fit_power_net(train):
    TRAINING_SIZES.append(len(train.y))
    return fit_network(lambda: PowerNet(3, 2), train, epochs=2)


def run_first_folds(fit, stage_directory, dataset=None, shots=(0, 2, 5)):
    TRAINING_SIZES.clear()
    experiments = build_experiments([dataset or make_dataset(subjects=6)], [], [fit], shots=shots)
    assert [experiment.shots for experiment in experiments] == list(shots)
    assert len({experiment.prepared.info.version for experiment in experiments}) == 1
    return [run_fold(experiment.build_job(0, stage_directory)) for experiment in experiments]


def test_method_is_refitted_with_calibration_trials_of_each_subject(tmp_path):
    folds = run_first_folds(fit_counter, tmp_path)
    assert [set(fold.scores[:, 1]) for fold in folds] == [{160}, {164}, {170}]
    assert TRAINING_SIZES == [160, 164, 164, 170, 170]
    assert all(fold.test.tolist() == [*range(10, 40), *range(210, 240)] for fold in folds)


def test_declared_adapt_model_gets_a_copy_for_each_subject(tmp_path):
    folds = run_first_folds(method(fit_counter, adapt_model=add_calibration), tmp_path)
    assert [set(fold.scores[:, 1]) for fold in folds] == [{160}, {4160}, {10160}] and TRAINING_SIZES == [160]


def test_network_is_trained_once_and_fine_tuned(tmp_path):
    folds = run_first_folds(fit_power_net, tmp_path)
    assert TRAINING_SIZES == [160] and len({fold.scores.tobytes() for fold in folds}) == 3
    np.testing.assert_array_equal(run_first_folds(fit_power_net, None)[2].scores, folds[2].scores)


def test_labels_of_test_trials_change_no_score():
    dataset = make_dataset(subjects=6, relabel=lambda subject, y: np.r_[y[:10], y[10:][::-1]] if subject in "16" else y)
    scores = [run_first_folds(fit_power_net, None, data, [5])[0].scores for data in (None, dataset)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("protocols", "shots", "message"),
    [([], [0, 20], "Lower --shots"), (["loso"], [5], "is for the protocol"), ([], [-1], ">= 0")],
)
def test_impossible_shots_are_refused(protocols, shots, message):
    with pytest.raises(InputError, match=message):
        build_experiments([make_dataset()], protocols, ["chance"], shots=shots)
