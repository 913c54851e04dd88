"""BraVL's loss: an annealed ELBO, with intra-modality and inter-modality mutual information terms.

The inter-modality term is a mean over mismatched rows, each decoded 30 times, and dominates the cost. Encoders process
rows independently, so the experts are permuted and no input is encoded twice. A reweighted random subsample of the
mismatched rows has the same expected gradient as all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from eegboard.methods.zoo.bravl.model import (
    Autoencoder,
    Batch,
    Gaussian,
    assign_components,
    list_subsets,
    multiply_experts,
    select_mixture_components,
)

LIKELIHOOD_SD = 0.75
IMPORTANCE_SAMPLE_COUNT = 30
LOG_WEIGHT_RANGE = 40.0  # log weights are clamped this far below their maximum, to avoid slow subnormal gradients


@dataclass(frozen=True)
class Negatives:
    """Rows whose modalities come from different stimuli.

    Attributes
    ----------
    row_indices : Tensor, shape (n_modalities, n_negatives)
        The row of the batch that supplies each modality.
    component_indices : Tensor, shape (n_negatives,)
        The mixture component of each negative.
    weights : Tensor, shape (n_negatives,)
        The weight of each negative in the loss.
    """

    row_indices: Tensor
    component_indices: Tensor
    weights: Tensor

    def __len__(self) -> int:
        return len(self.weights)

    def draw_subsample(self, max_count: int) -> "Negatives":
        """Draw at most `max_count` negatives, reweighted so that a weighted sum stays unbiased."""
        indices = torch.randperm(len(self))[:max_count]
        weights = self.weights[indices] * len(self) / max(1, len(indices))
        return Negatives(self.row_indices[:, indices], self.component_indices[indices], weights)


def draw_permutations(modality_count: int, row_count: int) -> list[Tensor]:
    """Draw row orders that shuffle each nonempty proper subset of the modalities.

    Parameters
    ----------
    modality_count, row_count : int

    Returns
    -------
    list of Tensor, each of shape (modality_count, row_count)
    """
    permutations = []
    for shuffled_modalities in list_subsets(modality_count)[:-1]:
        orders = [
            torch.randperm(row_count) if index in shuffled_modalities else torch.arange(row_count)
            for index in range(modality_count)
        ]
        permutations.append(torch.stack(orders))
    return permutations


def find_negatives(batch: Batch, permutations: Sequence[Tensor]) -> Negatives:
    """Find the rows that each permutation changes. Every permutation has the same total weight.

    Parameters
    ----------
    batch : Batch
    permutations : sequence of Tensor, each of shape (n_modalities, n_rows)

    Returns
    -------
    Negatives
    """
    row_means = torch.stack([features.mean(dim=1) for features in batch.values()]).cpu()
    component_count = len(list_subsets(len(batch)))
    row_indices, component_indices, weights = [], [], []
    for permutation in permutations:
        changed_mask = (row_means.gather(1, permutation) != row_means).any(dim=0)
        changed_count = int(changed_mask.sum())
        row_indices.append(permutation[:, changed_mask])
        component_indices.append(assign_components(changed_count, component_count))
        weights.append(row_means.new_ones(changed_count) / (changed_count * len(permutations)))
    return Negatives(torch.cat(row_indices, dim=1), torch.cat(component_indices), torch.cat(weights))


def compute_positive_losses(
    model: Autoencoder, batch: Batch, posteriors: Gaussian, noise: Tensor, beta: float
) -> tuple[Tensor, Tensor]:
    """Compute the loss terms of matched rows.

    Parameters
    ----------
    model : Autoencoder
    batch : Batch
    posteriors : Gaussian, shape (n_subsets, n_rows, LATENT_SIZE)
    noise : Tensor, shape (n_rows, LATENT_SIZE)
        Standard normal noise.
    beta : float
        The weight of the KL divergence.

    Returns
    -------
    negative_elbo, intra_loss : Tensor
        Scalars.
    """
    latents = select_mixture_components(posteriors).draw_sample(noise)
    decodings = {modality: model.decoders[modality](latents) for modality in batch}
    log_densities = [_compute_log_density(batch[modality], decodings[modality]) for modality in batch]
    log_likelihood = torch.stack(log_densities).sum(dim=0).mean()
    mean, precision = posteriors
    kl_divergence = (mean.square() + 1 / precision + precision.log() - 1).sum(dim=-1).mean() / 2
    return beta * kl_divergence - log_likelihood, compute_intra_loss(model, latents, decodings)


def compute_intra_loss(model: Autoencoder, latents: Tensor, decodings: Batch) -> Tensor:
    """Compute the negative log likelihood of the latents under the auxiliary networks.

    Parameters
    ----------
    model : Autoencoder
    latents : Tensor, shape (n_rows, LATENT_SIZE)
    decodings : Batch
        The decoders' outputs for `latents`.

    Returns
    -------
    Tensor
        A scalar.
    """
    log_densities = [
        _compute_log_density(latents, model.auxiliaries[modality](decoding)).mean()
        for modality, decoding in decodings.items()
    ]
    return -torch.stack(log_densities).sum()


def compute_upper_bound(
    model: Autoencoder, batch: Batch, experts: Gaussian, negatives: Negatives, noise: Tensor
) -> Tensor:
    """Compute the weighted mean of the χ² upper bound on the negatives' log likelihood.

    Parameters
    ----------
    model : Autoencoder
    batch : Batch
    experts : Gaussian, shape (n_modalities, n_rows, LATENT_SIZE)
    negatives : Negatives
    noise : Tensor, shape (n_samples, n_negatives, LATENT_SIZE)
        Standard normal noise for importance sampling.

    Returns
    -------
    Tensor
        A scalar.
    """
    permuted_experts = experts.select_rows(torch.arange(len(batch))[:, None], negatives.row_indices)
    posterior = multiply_experts(permuted_experts).select_rows(
        negatives.component_indices, torch.arange(len(negatives))
    )
    latents = posterior.draw_sample(noise)
    log_weights = (noise.square() - latents.square() - posterior.precision.log()).sum(dim=-1) / 2
    for (modality, features), indices in zip(batch.items(), negatives.row_indices, strict=True):
        log_weights = log_weights + _compute_log_density(features[indices], model.decoders[modality](latents))
    lower_limit = 2 * log_weights.detach().amax(dim=0) - LOG_WEIGHT_RANGE
    log_squared_weights = (2 * log_weights).clamp(min=lower_limit)
    bounds = (log_squared_weights.logsumexp(dim=0) - math.log(len(noise))) / 2
    return bounds @ negatives.weights.to(latents)


def _compute_log_density(values: Tensor, mean: Tensor) -> Tensor:
    log_normalizer = values.shape[-1] * math.log(LIKELIHOOD_SD * math.sqrt(2 * math.pi))
    return (values - mean).square().sum(dim=-1) / (-2 * LIKELIHOOD_SD**2) - log_normalizer
