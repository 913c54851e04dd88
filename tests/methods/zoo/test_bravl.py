from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.svm import SVC

from eegboard import InputError, NotApplicable
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.priors import Prior
from eegboard.datasets.sim_things import sim_things
from eegboard.methods.zoo.bravl import bravl_audio, bravl_text, objective
from eegboard.methods.zoo.bravl.model import Autoencoder, multiply_experts
from eegboard.methods.zoo.bravl.svm import BatchedSvm
from eegboard.methods.zoo.bravl.training import Schedule, Trainer
from tests.helpers import bravl_equations as equations

FEATURE_COUNTS = {"eeg": 9, "image": 5, "text": 7}
EXACT_SCHEDULE = Schedule(1, 1024, 0, augment=False, accelerate=False, lr=1e-4, intra=1e-3, inter=1e-3)


class RecordedDraws:
    """Records the random numbers that the product draws, and replays them to the reference implementation."""

    def __init__(self, monkeypatch):
        self.noises = []
        self.permutations = []
        self.importance_noise = None
        randn_like, randperm, compute_upper_bound = torch.randn_like, torch.randperm, objective.compute_upper_bound

        def record_noise(template):
            self.noises.append(randn_like(template))
            return self.noises[-1]

        def record_permutation(row_count):
            self.permutations.append(randperm(row_count))
            return self.permutations[-1]

        def record_importance_noise(*arguments):
            self.importance_noise = arguments[-1]
            return compute_upper_bound(*arguments)

        monkeypatch.setattr(torch, "randn_like", record_noise)
        monkeypatch.setattr(torch, "randperm", record_permutation)
        monkeypatch.setattr(objective, "compute_upper_bound", record_importance_noise)

    def draw_noise(self, row_count):
        return self.noises.pop(0)

    def draw_permutation(self, row_count):
        return self.permutations.pop(0)

    def draw_importance_noise(self, row_count):
        noise = self.importance_noise[:, :row_count]
        self.importance_noise = self.importance_noise[:, row_count:]
        return noise


def build_model_and_batch(modalities, row_count):
    """Build a model and a batch with repeated stimuli, so that some shuffled rows are not negatives."""
    torch.manual_seed(0)
    batch = {name: torch.randn(row_count, FEATURE_COUNTS[name], dtype=torch.float64) for name in modalities}
    batch |= {name: batch[name][torch.arange(row_count) % 4] for name in modalities if name != "eeg"}
    return Autoencoder(FEATURE_COUNTS).double(), batch


def compute_loss(model, batch, schedule, beta=0.3):
    experts = model.encode_experts(batch)
    return Trainer(model, schedule).compute_loss(batch, experts, multiply_experts(experts), beta)


def compute_gradient(loss, model):
    gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("weight", [1e-3, 1.0])
@pytest.mark.parametrize(
    ("modalities", "row_count"),
    [("eeg image text", 23), ("eeg image text", 6), ("image text", 23), ("eeg image", 8), ("image", 5)],
)
def test_loss_and_gradients_match_reference(monkeypatch, modalities, row_count, weight):
    model, batch = build_model_and_batch(modalities.split(), row_count)
    draws = RecordedDraws(monkeypatch)
    actual_loss = compute_loss(model, batch, replace(EXACT_SCHEDULE, intra=weight, inter=2 * weight))
    expected_loss = sum(equations.iterate_loss_terms(model, batch, 0.3, draws, weight, 2 * weight))
    torch.testing.assert_close(actual_loss, expected_loss, rtol=1e-10, atol=0)
    torch.testing.assert_close(
        compute_gradient(actual_loss, model), compute_gradient(expected_loss, model), rtol=1e-8, atol=1e-11
    )


def test_optimizer_steps_match_reference(monkeypatch):
    model, seen = build_model_and_batch(FEATURE_COUNTS, 15)
    reference_model, draws = deepcopy(model), RecordedDraws(monkeypatch)
    trainer, optimizers = Trainer(model, EXACT_SCHEDULE), equations.build_optimizers(reference_model, EXACT_SCHEDULE.lr)
    for batch in (seen, {name: seen[name] for name in ("image", "text")}, seen):
        assert trainer.train_step(batch, 0.5).item() == pytest.approx(
            equations.train_step(reference_model, optimizers, batch, 0.5, draws)
        )
    torch.testing.assert_close(model.state_dict(), reference_model.state_dict(), rtol=0, atol=1e-9)


def test_subsampled_negatives_give_unbiased_gradient(monkeypatch):
    """The mean over draws in which every negative is chosen equally often is the expectation."""
    model, batch = build_model_and_batch(FEATURE_COUNTS, 8)
    negatives = objective.find_negatives(batch, objective.draw_permutations(3, 8))
    noise = torch.randn(30, len(negatives), 32, dtype=torch.float64)
    exact_bound = objective.compute_upper_bound(model, batch, model.encode_experts(batch), negatives, noise)
    subsampled_bounds = []
    for shift in range(len(negatives)):
        order = torch.arange(len(negatives)).roll(shift)
        monkeypatch.setattr(torch, "randperm", lambda n, order=order: order)
        subsampled_bounds.append(
            objective.compute_upper_bound(
                model, batch, model.encode_experts(batch), negatives.draw_subsample(3), noise[:, order[:3]]
            )
        )
    assert torch.stack(subsampled_bounds).std() > 0.1
    torch.testing.assert_close(
        compute_gradient(torch.stack(subsampled_bounds).mean(), model), compute_gradient(exact_bound, model)
    )


def test_accelerated_gradient_is_within_one_percent_of_exact():
    model, batch = build_model_and_batch(FEATURE_COUNTS, 32)
    gradients = []
    for accelerate in (False, True):
        torch.manual_seed(1)
        gradients.append(
            compute_gradient(compute_loss(model, batch, replace(EXACT_SCHEDULE, accelerate=accelerate)), model)
        )
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.01 * gradients[0].norm()


def test_default_schedule_matches_paper(monkeypatch):
    for variant in (bravl_text, bravl_audio):
        defaults = {name: parameter.default for name, parameter in variant.parameters.items()}
        assert Schedule(*list(defaults.values())[:8]) == replace(EXACT_SCHEDULE, epochs=500, accelerate=True)
    steps = []

    def record_step(trainer, batch, beta):
        steps.append((len(batch), len(batch["image"]), beta))
        return torch.ones(())

    monkeypatch.setattr(Trainer, "train_step", record_step)
    model, seen = build_model_and_batch(FEATURE_COUNTS, 16540)
    unseen, validation_trials = ({name: seen[name][:row_count] for name in ("image", "text")} for row_count in (200, 0))
    Trainer(model, replace(EXACT_SCHEDULE, epochs=102)).fit(seen, unseen, validation_trials)
    assert steps[:31] == [(2, 1024, 0)] * 15 + [(3, 1024, 0)] * 16
    assert [steps[31 * epoch][2] for epoch in (1, 50, 100, 101)] == [0.01, 0.5, 1, 1]


@pytest.mark.parametrize("class_count", [2, 7])
def test_svm_matches_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(class_count, size=150)
    latents, test_latents = rng.normal(5 * labels[:, None], 15, (150, 4)), rng.normal(10, 15, (40, 4))
    svc, scores = SVC(gamma=1e-3).fit(latents, labels), BatchedSvm(latents, labels).decision_function(test_latents)
    if class_count == 2:
        np.testing.assert_array_equal(scores.argmax(axis=1), svc.predict(test_latents))
    else:
        np.testing.assert_allclose(scores, svc.decision_function(test_latents), atol=1e-9)


@pytest.fixture
def train(training_set):
    rng = np.random.default_rng(0)
    labels = np.array([f"c{index:02}" for index in range(24)])
    priors = {name: Prior(rng.normal(size=(24, 6)).astype(np.float32), labels, labels) for name in ("image", "text")}
    training_fields = {"sfreq": 100.0, "candidates": labels[20:], "stimulus": labels[:20], "priors": priors}
    return training_set(rng.normal(size=(20, 2, 50)), labels[:20], **training_fields)


def fit_and_score(train, X=None, **settings):
    return bravl_text(train, **{"epochs": 2} | settings).decision_function(train.X if X is None else X)


def replace_text_features(train, features):
    return replace(train, priors=train.priors | {"text": replace(train.priors["text"], features=features)})


def test_scores_are_invariant_to_modality_scale(train):
    rescaled = replace_text_features(train, 64 * train.priors["text"].features)
    np.testing.assert_array_equal(fit_and_score(rescaled), fit_and_score(train))


def test_language_controls_remove_or_shuffle_features(train, monkeypatch):
    reversed_text = replace_text_features(train, train.priors["text"].features[::-1])
    np.testing.assert_array_equal(fit_and_score(reversed_text, language="none"), fit_and_score(train, language="none"))
    training_batches = []
    monkeypatch.setattr(Trainer, "fit", lambda _, seen, unseen, validation_trials: training_batches.append(seen))
    for language in ("paired", "shuffled"):
        bravl_text(train, language=language)
    paired, shuffled = training_batches
    assert torch.equal(paired["image"], shuffled["image"])
    assert (paired["text"] != shuffled["text"]).any(dim=1).sum() > 15
    torch.testing.assert_close(paired["text"].sort(dim=0).values, shuffled["text"].sort(dim=0).values)
    assert [features.var(dim=0, correction=0).sum() for features in paired.values()] == pytest.approx([2 * 33] * 3)


def test_samples_outside_window_are_ignored(train):
    masked_X = train.X.copy()
    masked_X[..., :7] = masked_X[..., 40:] = 0
    np.testing.assert_array_equal(
        fit_and_score(replace(train, X=masked_X), sample=False), fit_and_score(train, sample=False)
    )


@pytest.mark.parametrize("setting", [{"augment": True}, {"sample": False}, {"inter": 0}, {"batch_size": 1}])
def test_setting_changes_scores(train, setting):
    assert not np.array_equal(fit_and_score(train, **setting), fit_and_score(train))


def test_early_stopping_uses_validation_loss(train):
    losses = bravl_text(train, epochs=200, patience=2, lr=3e-3).curves_["validation_loss"]
    assert len(losses) == np.argmin(losses) + 3 < 200


def test_error_names_candidate_without_features(train):
    with pytest.raises(InputError, match="no image features: zebra"):
        bravl_text(replace(train, candidates=np.array(["c23", "zebra"])))


@pytest.mark.parametrize(("window", "error"), [("[0,0.8]", NotApplicable), ("[0.3,0.1]", InputError)])
def test_invalid_window_is_rejected_before_training(window, error):
    with pytest.raises(error, match="window"):
        build_experiments([sim_things(1, 10, 50, 1, 1)], methods=["bravl-text"], settings={"window": window})
