"""BraVL's training loop. It has two optimizers, and each epoch processes the unseen stimuli before the trials."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from eegboard.methods.training.accelerated import use_onednn_matmul
from eegboard.methods.training.trainer import Curves
from eegboard.methods.zoo.bravl import objective
from eegboard.methods.zoo.bravl.model import (
    LATENT_SIZE,
    Autoencoder,
    Batch,
    Gaussian,
    multiply_experts,
    select_mixture_components,
)

ANNEALING_EPOCHS = 100
REPETITION_COUNT = 80  # of each test image in THINGS-EEG2, and therefore of each unseen stimulus in an epoch
ROWS_PER_NEGATIVE = 64  # with accelerate=True


@dataclass(frozen=True)
class Schedule:
    """BraVL's training settings.

    Attributes
    ----------
    epochs, batch_size : int
    patience : int
        The number of epochs without a lower validation loss after which training stops. 0 disables early stopping.
    augment : bool
        Whether to add white noise with the signal's variance to the EEG of each batch.
    accelerate : bool
        Whether to subsample the negatives of the inter-modality loss.
    lr : float
    intra, inter : float
        The weights of the intra-modality and inter-modality losses.
    """

    epochs: int
    batch_size: int
    patience: int
    augment: bool
    accelerate: bool
    lr: float
    intra: float
    inter: float


class Trainer:
    """Trains an autoencoder in place, drawing from torch's global random generator.

    Parameters
    ----------
    model : Autoencoder
    schedule : Schedule
    """

    def __init__(self, model: Autoencoder, schedule: Schedule) -> None:
        self.model = model
        self.schedule = schedule
        autoencoder_parameters = [*model.encoders.parameters(), *model.decoders.parameters()]
        self.optimizer = torch.optim.Adam(autoencoder_parameters, schedule.lr, fused=True)
        self.auxiliary_optimizer = torch.optim.Adam(model.auxiliaries.parameters(), schedule.lr, fused=True)

    def fit(self, trials: Batch, unseen_stimuli: Batch, validation_trials: Batch) -> Curves:
        """Train the model, and restore the weights with the best validation ELBO if there are validation trials.

        Parameters
        ----------
        trials, validation_trials : Batch
            All modalities.
        unseen_stimuli : Batch
            The modalities other than EEG, for the classes without training trials.

        Returns
        -------
        dict of str to list of float
            The losses of each epoch.
        """
        curves: Curves = {"train_loss": []}
        best_state = None
        best_loss = math.inf
        best_epoch = 0
        for epoch in range(self.schedule.epochs):
            train_loss = self.train_epoch(trials, unseen_stimuli, beta=min(1, epoch / ANNEALING_EPOCHS))
            if not math.isfinite(train_loss):
                raise FloatingPointError(f"The training loss is not finite in epoch {epoch + 1}.")
            curves["train_loss"].append(train_loss)
            if not _count_rows(validation_trials):
                continue
            validation_loss = self._compute_validation_loss(validation_trials)
            curves.setdefault("validation_loss", []).append(validation_loss)
            if validation_loss < best_loss:
                best_state = deepcopy(self.model.state_dict())
                best_loss = validation_loss
                best_epoch = epoch
            elif epoch - best_epoch >= self.schedule.patience:
                break
        if best_state:
            self.model.load_state_dict(best_state)
        return curves

    @use_onednn_matmul()
    def train_epoch(self, trials: Batch, unseen_stimuli: Batch, beta: float) -> float:
        """Train for one epoch with KL weight `beta`, and return the mean loss of the batches of `trials`."""
        if _count_rows(unseen_stimuli):
            size_ratio = max(1, _count_rows(trials) // _count_rows(unseen_stimuli))
            for batch in self._iterate_batches(unseen_stimuli, min(REPETITION_COUNT, size_ratio)):
                self.train_step(batch, beta)
        losses = [self.train_step(batch, beta) for batch in self._iterate_batches(trials, 1)]
        return torch.stack(losses).mean().item()

    def train_step(self, batch: Batch, beta: float) -> Tensor:
        """Update the auxiliary networks and then the autoencoder, and return the autoencoder's loss."""
        model = self.model
        experts = model.encode_experts(batch)
        posteriors = multiply_experts(experts)
        with torch.no_grad():
            latents = select_mixture_components(posteriors).draw_sample(torch.randn_like(experts.mean[0]))
            decodings = {modality: model.decoders[modality](latents) for modality in batch}
        model.auxiliaries.requires_grad_(True)
        _apply_gradient_step(self.auxiliary_optimizer, objective.compute_intra_loss(model, latents, decodings))
        model.auxiliaries.requires_grad_(False)
        return _apply_gradient_step(self.optimizer, self.compute_loss(batch, experts, posteriors, beta))

    def compute_loss(self, batch: Batch, experts: Gaussian, posteriors: Gaussian, beta: float) -> Tensor:
        """Compute the autoencoder's scalar loss from a batch, its experts and their products."""
        schedule = self.schedule
        noise = torch.randn_like(experts.mean[0])
        negative_elbo, intra_loss = objective.compute_positive_losses(self.model, batch, posteriors, noise, beta)
        loss = (1 + schedule.inter) * negative_elbo + schedule.intra * intra_loss
        if len(batch) == 1 or not schedule.inter:
            return loss
        row_count = _count_rows(batch)
        negatives = objective.find_negatives(batch, objective.draw_permutations(len(batch), row_count))
        if schedule.accelerate:
            negatives = negatives.draw_subsample(math.ceil(row_count / ROWS_PER_NEGATIVE))
        importance_noise = noise.new_empty(len(negatives), objective.IMPORTANCE_SAMPLE_COUNT, LATENT_SIZE).normal_()
        bound = objective.compute_upper_bound(self.model, batch, experts, negatives, importance_noise.transpose(0, 1))
        return loss + schedule.inter * bound

    def _iterate_batches(self, rows: Batch, repetition_count: int) -> Iterator[Batch]:
        """Yield shuffled batches of equal size, dropping the remainder."""
        order = torch.randperm(_count_rows(rows) * repetition_count) % _count_rows(rows)
        batch_size = min(self.schedule.batch_size, len(order))
        for indices in order.unfold(0, batch_size, batch_size):
            batch = {modality: features[indices] for modality, features in rows.items()}
            if self.schedule.augment and "eeg" in batch:
                batch["eeg"] += torch.randn_like(batch["eeg"])
            yield batch

    @torch.no_grad()
    def _compute_validation_loss(self, trials: Batch) -> float:
        """Compute the negative ELBO with beta=1 and fixed noise, so that epochs are comparable."""
        posteriors = multiply_experts(self.model.encode_experts(trials))
        generator = torch.Generator().manual_seed(0)
        noise = torch.randn(_count_rows(trials), LATENT_SIZE, generator=generator).to(posteriors.mean)
        negative_elbo, _ = objective.compute_positive_losses(self.model, trials, posteriors, noise, 1)
        return negative_elbo.item()


def _count_rows(batch: Batch) -> int:
    return len(batch["image"])


def _apply_gradient_step(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()
