"""EVA-Net: its losses against closed-form values, the parameters that each stage trains, and its priors."""

import copy
from dataclasses import replace
from math import e, log

import numpy as np
import pytest
import torch

from eegboard import InputError
from eegboard._utils.hashing import compute_file_hash
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.datasets.priors import Prior, write_prior
from eegboard.datasets.simulated.motor import build_sim_motor
from eegboard.methods.training.stage_cache import StageCache
from eegboard.methods.training.trainer import TrainingConfig
from eegboard.methods.zoo.conformer import conformer
from eegboard.methods.zoo.eva_net import eva_net, losses
from eegboard.methods.zoo.eva_net.priors import SHIPPED_CHECKSUMS, SHIPPED_DIRECTORY, SHIPPED_FILES, load_motor_prior
from eegboard.methods.zoo.eva_net.stages import EvaNetTrainer

X, Y = [1.0, 0.0], [0.0, 1.0]
EEG, VIDEO, LABELS = torch.tensor([X, X, Y]), torch.tensor([X, Y, Y]), torch.tensor([0, 0, 1])
TEMPERATURE = torch.tensor(0.5)
# Scores over a temperature of 0.5 have the rows (2, 0, 0), (2, 0, 0) and (0, 2, 2).
EEG_TO_VIDEO_LOSS = -2 * log((e**2 + 1) / (e**2 + 2)) - log(e**2 / (2 * e**2 + 1))
VIDEO_TO_EEG_LOSS = -log(2 * e**2 / (2 * e**2 + 1)) - log(2 / (e**2 + 2)) - log(e**2 / (e**2 + 2))
SUPERVISED_LOSS = -log(e**2 / (e**2 + 1))  # for the first two trials; the third has no positive
QUICK_SETTINGS = {"epochs": 1, "align_epochs": 2, "classify_epochs": 2}


def test_alignment_losses_match_closed_form():
    assert losses.compute_mil_nce_loss(EEG, VIDEO, LABELS, TEMPERATURE).item() == pytest.approx(
        (EEG_TO_VIDEO_LOSS + VIDEO_TO_EEG_LOSS) / 6
    )
    assert losses.compute_supervised_contrastive_loss(EEG, LABELS, TEMPERATURE).item() == pytest.approx(SUPERVISED_LOSS)
    assert losses.compute_alignment_loss(EEG, VIDEO, LABELS, TEMPERATURE).item() == pytest.approx(
        (EEG_TO_VIDEO_LOSS + VIDEO_TO_EEG_LOSS) / 6 + 0.15 * SUPERVISED_LOSS
    )


def test_batch_without_positives_has_finite_gradients():
    eeg = EEG[1:].clone().requires_grad_()
    losses.compute_alignment_loss(eeg, VIDEO[1:], LABELS[1:], TEMPERATURE).backward()
    assert eeg.grad.isfinite().all()


def test_prototype_logits_match_closed_form():
    prototypes = 3 * torch.tensor([[X, Y], [Y, [-1.0, 0.0]]])
    logits = losses.compute_prototype_logits(torch.tensor([X]), prototypes, TEMPERATURE)
    assert logits[0].tolist() == pytest.approx([2 * log(e + 1), 2 * log(1 + 1 / e)])


def test_classification_losses_match_closed_form():
    student, teacher, label = torch.tensor([[log(9), 0.0]]), torch.zeros(1, 2), torch.tensor([0])
    smoothed_loss = -0.975 * log(0.9) - 0.025 * log(0.1)
    distillation_loss = 4 * (0.5 * log(0.5 / 0.75) + 0.5 * log(0.5 / 0.25))
    assert losses.compute_distillation_loss(student, teacher).item() == pytest.approx(distillation_loss)
    assert losses.compute_classification_loss(student, label, None, None).item() == pytest.approx(smoothed_loss)
    total_loss = losses.compute_classification_loss(student, label, teacher, torch.zeros(1, 2))
    assert total_loss.item() == pytest.approx(smoothed_loss + 0.07 * distillation_loss + 0.15 * log(2))


@pytest.fixture(scope="module")
def train(training_set):
    return training_set(np.random.default_rng(0).normal(size=(20, 3, 128)), ["left_hand", "feet"] * 10)


@pytest.mark.parametrize("accelerate", [True, False])
def test_stages_modify_only_trainable_layers(train, accelerate):
    network = conformer(train, epochs=1, accelerate=accelerate)
    trainer = EvaNetTrainer(
        network, train, load_motor_prior("video", network.classes_), TrainingConfig(batch_size=8), accelerate
    )
    parts = dict(zip(["tokenizer", *"123456", "dense"], trainer.encoder, strict=True)) | {"video": trainer.video_head}

    def find_modified_parts(train_stage):
        initial_states = {name: copy.deepcopy(part.state_dict()) for name, part in parts.items()}
        train_stage()
        modified_names = set()
        for name, part in parts.items():
            if any(not torch.equal(value, initial_states[name][key]) for key, value in part.state_dict().items()):
                modified_names.add(name)
        return modified_names

    assert find_modified_parts(lambda: trainer.train_alignment(2, True)) == {"5", "6", "dense", "video"}
    assert find_modified_parts(lambda: trainer.train_classifier(2, True, True, True)) == {"6"}


def test_frozen_layers_process_each_trial_once(train):
    network = conformer(train, epochs=1)
    trainer = EvaNetTrainer(
        network, train, load_motor_prior("text", network.classes_), TrainingConfig(batch_size=8), True
    )
    batch_sizes = []
    trainer.encoder[4].register_forward_hook(lambda block, tokens, output: batch_sizes.append(len(output)))
    trainer.train_alignment(3, True)
    trainer.train_classifier(3, True, True, True)
    assert sum(batch_sizes) == len(train.y)


def test_ablations_reuse_cached_stages_without_changing_scores(train, tmp_path):
    def fit_and_score(directory, **settings):
        stages = StageCache(directory)
        model = eva_net(replace(train, stages=stages), **QUICK_SETTINGS, **settings)
        return model.predict_proba(train.X), len(stages.reused)

    default_scores, reused_count = fit_and_score(tmp_path)
    assert reused_count == 0
    for settings, expected_count in [
        ({"prior": "text"}, 1),
        ({"prior": "random"}, 1),
        ({"balanced": False}, 1),
        ({"prototype_head": False}, 2),
        ({"prototype_loss": False}, 2),
        ({"distillation": False}, 2),
    ]:
        ablated_scores, reused_count = fit_and_score(tmp_path, **settings)
        assert reused_count == expected_count
        assert not np.array_equal(ablated_scores, default_scores)
    np.testing.assert_array_equal(ablated_scores, fit_and_score(None, distillation=False)[0])


def test_custom_prior_with_single_clip_per_class_is_accepted(train, tmp_path):
    labels = np.array(["Left Hand", "FEET", "tongue"])
    write_prior(Prior(np.eye(3, dtype=np.float32), labels, labels), tmp_path / "custom.npz")
    model = eva_net(train, prior=str(tmp_path / "custom.npz"), **QUICK_SETTINGS)
    assert model.embed(train.X).shape == (20, 256) and model.anchors_.shape == (2, 256)


def test_invalid_prior_error_names_cause():
    with pytest.raises(InputError, match="no features for the classes elbow"):
        load_motor_prior("video", ["feet", "elbow"])
    with pytest.raises(InputError, match="got 'vidoe'"):
        load_motor_prior("vidoe", ["feet"])


def test_shipped_priors_match_checksums():
    for name, file_name in SHIPPED_FILES.items():
        assert compute_file_hash(SHIPPED_DIRECTORY / file_name)[:16] == SHIPPED_CHECKSUMS[name]


def test_workers_reuse_conformer_pretraining(tmp_path):
    experiments = build_experiments(
        [build_sim_motor(2, 1, 8)], ["loso"], ["conformer", "eva-net"], settings=QUICK_SETTINGS
    )
    assert [output.result.status for output in run_experiments(experiments, tmp_path, jobs=1)] == ["ok", "ok"]
    stages_by_fold = [len(list(directory.glob("*.npz"))) for directory in (tmp_path / "stages").iterdir()]
    assert stages_by_fold == [2, 2]  # one pretraining and one alignment
