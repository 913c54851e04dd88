"""`fit_network`, the shared settings, and the built-in networks that use them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from braindecode.augmentation import SignFlip
from torch import nn

from eegboard import NotApplicable, fit_network
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.simulated.motor import build_sim_motor
from eegboard.methods.registry import find_methods, get_builtin_methods
from eegboard.methods.training.shared_settings import declare_network_method
from eegboard.methods.zoo.eegcct.network import EEGCCT
from eegboard.methods.zoo.msvtnet import compute_joint_loss

NETWORKS = ["eegnet", "shallow-convnet", "conformer", "msvtnet", "eegcct", "eva-net"]


def build_linear_classifier(n_chans, n_outputs, n_times):
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(n_chans * n_times), nn.Linear(n_chans * n_times, n_outputs))


class ConstantLogits(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.ones(2))

    def forward(self, x):
        return self.logits.expand(len(x), 2)


def fit_constant_logit(train, **options):
    """Return the first logit after four steps in which its gradient is 1."""
    network = fit_network(
        ConstantLogits, train, epochs=4, batch_size=40, patience=0, loss=lambda output, labels: output[0, 0], **options
    )
    return network.module.logits[0].item()


def test_validation_trials_do_not_affect_gradients_scaling_or_augmentation(train):
    modified_train = replace(train, X=np.where(train.validation[:, None, None], 1000 * train.X, train.X))
    expected_scores = fit_network(build_linear_classifier, train, epochs=1, augment=True).predict_proba(train.X)
    scores = fit_network(build_linear_classifier, modified_train, epochs=1, augment=True).predict_proba(train.X)
    np.testing.assert_array_equal(scores, expected_scores)


@pytest.mark.parametrize(("keep", "curve_name"), [("accuracy", "validation_error"), ("loss", "validation_loss")])
def test_fitted_network_has_best_validation_metric(train, keep, curve_name):
    network = fit_network(build_linear_classifier, train, epochs=12, lr=0.01, keep=keep)
    scores = network.predict_proba(train.X[train.validation])
    labels = np.searchsorted(network.classes_, train.y[train.validation])
    trial_metrics = {"accuracy": scores.argmax(axis=1) != labels, "loss": -np.log(scores[range(len(labels)), labels])}
    assert trial_metrics[keep].mean() == pytest.approx(min(network.curves_[curve_name]), rel=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "expected_logit"),
    [
        (torch.optim.SGD, 1 - 4 * 0.1),
        (partial(torch.optim.SGD, lr=0.2), 1 - 4 * 0.2),
        (lambda parameters: torch.optim.SGD(parameters, lr=0.3), 1 - 4 * 0.3),
    ],
)
def test_custom_optimizer_receives_only_unbound_settings(train, optimizer, expected_logit):
    logit = fit_constant_logit(train, optimizer=optimizer, lr=0.1, weight_decay=0, schedule=lambda progress: 1)
    assert logit == pytest.approx(expected_logit)


def test_custom_schedule_scales_learning_rate(train):
    options = {"optimizer": torch.optim.SGD, "lr": 0.1, "weight_decay": 0}
    logit = fit_constant_logit(train, schedule=lambda progress: progress**2, **options)
    assert logit == pytest.approx(1 - 0.1 * (1 + 9 + 25 + 49) / 64)


def test_weight_decay_reaches_optimizer(train):
    logit = fit_constant_logit(train, optimizer=torch.optim.SGD, lr=0.5, weight_decay=1, schedule=lambda progress: 1)
    assert logit == pytest.approx(-1 + 2 * 0.5**4)


def test_custom_augmentation_receives_only_training_trials(train):
    received_trials = []

    def swap_labels(batch, labels):
        received_trials.extend(batch)
        return batch, 1 - labels

    network = fit_network(build_linear_classifier, train, epochs=1, lr=0.1, warmup=0, augmentation=swap_labels)
    is_training = ~train.validation
    expected_samples = np.sort(train.X[is_training, 0, 0]) * network.scale
    np.testing.assert_allclose(sorted(trial[0, 0] for trial in received_trials), expected_samples, rtol=1e-6)
    predicted = network.classes_[network.predict_proba(train.X[is_training]).argmax(axis=1)]
    assert np.mean(predicted == train.y[is_training]) < 0.1


def test_braindecode_transform_is_applied_as_augmentation(train):
    network = fit_network(build_linear_classifier, train, epochs=2, patience=0, augmentation=SignFlip(probability=1))
    expected_network = fit_network(build_linear_classifier, replace(train, X=-train.X), epochs=2, patience=0)
    np.testing.assert_allclose(network.predict_proba(train.X), expected_network.predict_proba(train.X), atol=1e-5)


def test_nonfinite_loss_raises(train):
    with pytest.raises(FloatingPointError, match="epoch 1"):
        fit_network(build_linear_classifier, train, loss=lambda output, labels: output.sum() * torch.nan)


def test_short_trials_are_distinguished_from_invalid_network(train):
    with pytest.raises(NotApplicable, match="20 samples are too short"):
        get_builtin_methods()["msvtnet"](replace(train, X=train.X[..., :20]))
    with pytest.raises(RuntimeError, match="negative dimension"):
        fit_network(lambda: nn.Linear(-1, 2), train)


@pytest.mark.parametrize("name", NETWORKS)
def test_builtin_network_has_shared_settings(name):
    assert {"epochs", "batch_size", "augment", "accelerate", "patience"} <= set(get_builtin_methods()[name].parameters)


def test_shared_settings_precede_specific_settings_and_have_defaults(train):
    @declare_network_method(patience=3, augment=True, lr=0.5, weight_decay=0.0)
    def return_settings(train, epochs, width=7, **shared):
        return {"epochs": epochs, **shared, "width": width}

    expected_defaults = {
        "epochs": 100,
        "batch_size": 32,
        "patience": 3,
        "augment": True,
        "mirror": False,
        "accelerate": True,
        "lr": 0.5,
        "weight_decay": 0.0,
        "width": 7,
    }
    defaults = [(name, parameter.default) for name, parameter in return_settings.parameters.items()]
    assert defaults == list(expected_defaults.items())
    assert return_settings(train, batch_size=8) == expected_defaults | {"batch_size": 8}


@pytest.mark.parametrize("name", ["EEGITNet", "DGCNN"])
def test_braindecode_network_predicts_probabilities(train, name):
    (method,) = find_methods(f"braindecode:{name}")
    X = np.tile(train.X, (1, 2, 1))
    model = method(replace(train, channels=("C3", "Cz", "C4", "Fz", "Pz", "Oz"), X=X), epochs=1)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(np.ones(40), abs=1e-5)


def test_msvtnet_loss_weights_main_and_branch_outputs():
    main_logits = torch.tensor([[0.0, np.log(3)]])
    branch_logits = torch.zeros(4, 1, 2)
    loss = compute_joint_loss((main_logits, branch_logits), torch.tensor([1]))
    assert loss.item() == pytest.approx(0.6 * np.log(4 / 3) + 1.6 * np.log(2))


@pytest.mark.parametrize(("block_count", "expected_count"), [(3, 193_795), (6, 268_483)])
def test_eegcct_has_published_parameter_count(block_count, expected_count):
    assert sum(parameter.numel() for parameter in EEGCCT(22, 2, 321, block_count).parameters()) == expected_count


@pytest.mark.parametrize("protocol", ["cross-session", "loso", "pooled"])
@pytest.mark.parametrize("name", ["eegcct", "eva-net"])
def test_network_predicts_probabilities_under_each_protocol(name, protocol):
    settings = {key: 1 for key in get_builtin_methods()[name].parameters if key.endswith("epochs")}
    (experiment,) = build_experiments([build_sim_motor(3, 2, 8)], [protocol], [name], settings=settings)
    scores = run_fold(experiment.build_job(0)).scores
    assert scores.sum(axis=1) == pytest.approx(np.ones(len(experiment.prepared.folds[0].test)), abs=1e-5)
