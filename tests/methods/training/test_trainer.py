"""Batching, early stopping and weight averaging in the shared training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from eegboard.methods.training.batches import BatchBuilder
from eegboard.methods.training.trainer import TrainingConfig, train_module


def record_training_batches(train, **hyperparameters):
    module = nn.Linear(1, 1)
    batches = []

    def compute_loss(indices):
        if module.training:
            batches.append(indices.tolist())
        return module.weight.sum() * 0

    train_module(module, compute_loss, train, TrainingConfig(**hyperparameters))
    return batches


def test_zero_patience_trains_on_every_trial_in_every_epoch(train):
    batches = record_training_batches(train, epochs=3, patience=0, batch_size=16)
    assert np.bincount(np.concatenate(batches)).tolist() == [3] * 40


@pytest.mark.parametrize(("batch_size", "expected_sizes"), [(128, [40]), (39, [20, 20]), (13, [10] * 4), (1, [2] * 20)])
def test_every_batch_has_at_least_two_trials(train, batch_size, expected_sizes):
    batches = record_training_batches(train, epochs=1, patience=0, batch_size=batch_size)
    assert [len(batch) for batch in batches] == expected_sizes


@pytest.mark.parametrize(
    ("fields", "settings"),
    [({}, {"balanced": True}), ({"metric": "balanced_accuracy"}, {}), ({"paradigm": "p300"}, {})],
)
def test_balanced_batches_have_equal_class_counts(train, fields, settings):
    imbalanced_train = replace(train, y=np.array(["a"] * 36 + ["b"] * 4), **fields)
    for batch in record_training_batches(imbalanced_train, epochs=2, patience=0, batch_size=10, **settings):
        assert (imbalanced_train.y[batch] == "b").sum() == 5


@pytest.mark.parametrize(("min_steps", "expected_epochs"), [(0, 5), (8, 8)])
def test_early_stopping_restores_best_epoch(train, min_steps, expected_epochs):
    module = nn.Linear(1, 1)
    epoch_weights = []
    validation_losses = iter([3.0, 1.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0])

    def compute_loss(indices):
        if module.training:
            return module.weight.sum()
        epoch_weights.append(module.weight.item())
        return torch.tensor(next(validation_losses))

    curves = train_module(module, compute_loss, train, TrainingConfig(epochs=20, patience=3, min_steps=min_steps))
    assert len(curves["validation_loss"]) == expected_epochs
    assert module.weight.item() == epoch_weights[1] != epoch_weights[-1]


def test_first_metric_selects_epoch_and_second_breaks_ties(train):
    module = nn.Linear(1, 1)
    epoch_weights = []
    epoch_metrics = iter([(0.5, 0.1), (0.2, 0.9), (0.2, 0.8), (0.2, 0.85), (0.3, 0.0)])

    def compute_metrics(indices):
        epoch_weights.append(module.weight.item())
        return dict(zip(["error", "loss"], torch.tensor(next(epoch_metrics)), strict=True))

    config = TrainingConfig(epochs=5)
    curves = train_module(module, lambda indices: module.weight.sum(), train, config, compute_metrics=compute_metrics)
    assert curves["validation_error"] == pytest.approx([0.5, 0.2, 0.2, 0.2, 0.3])
    assert module.weight.item() == epoch_weights[2]


def test_weight_average_tracks_short_run(train):
    module = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(module.weight)
    config = TrainingConfig(
        epochs=40, batch_size=40, patience=0, lr=0.1, weight_decay=0, warmup=0, cosine=False, ema=0.997
    )
    train_module(module, lambda indices: -module.weight.sum(), train, config)
    assert 3.4 < module.weight.item() < 3.8  # the weight ends at 4; a constant decay of 0.997 would give 0.24


def test_recombined_segments_preserve_time_span_and_class():
    X = (100.0 * torch.arange(12)[:, None, None] + torch.arange(11)).expand(-1, 2, -1)
    build_batch = BatchBuilder(X, torch.arange(12) % 3, 1.0, torch.arange(9), segment_count=4)
    batch, labels = build_batch(torch.arange(9), augment=True)
    donor_indices = (batch[9:] // 100).long()
    assert torch.equal(batch[:9], X[:9]) and torch.equal(labels[9:], labels[:9])
    assert (batch[9:] % 100 == torch.arange(11)).all()  # includes the last samples, although 4 does not divide 11
    assert (donor_indices % 3 == labels[9:, None, None]).all() and donor_indices.max() < 9
    assert len(donor_indices[:, 0].unique(dim=1).T) == 4


def test_mirrored_batch_swaps_channels_together_with_class():
    X = torch.arange(40 * 3 * 5.0).reshape(40, 3, 5)
    y = torch.arange(40) % 2
    build_batch = BatchBuilder(X, y, 1.0, torch.arange(40), 1, (torch.tensor([2, 1, 0]), torch.tensor([1, 0])))
    torch.manual_seed(0)
    batch, labels = build_batch(torch.arange(40), mirror=True)
    is_mirrored = labels != y
    assert 10 < is_mirrored.sum() < 30
    assert torch.equal(batch, torch.where(is_mirrored[:, None, None], X.flip(1), X))
    assert torch.equal(build_batch(torch.arange(40))[0], X)


@pytest.mark.parametrize(("epochs", "trial_count", "expected"), [(None, 3600, 27), (None, 36, 100), (300, 3600, 300)])
def test_epoch_count_follows_target_steps_unless_it_is_set(epochs, trial_count, expected):
    assert TrainingConfig(epochs=epochs, target_steps=3000).compute_epoch_count(trial_count) == expected
