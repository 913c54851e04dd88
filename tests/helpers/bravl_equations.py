"""A reference implementation of BraVL's loss in float64, which loops over subsets and encodes every negative again.

It uses only the weights of the product's model. Random numbers come from an object with the methods of `Draws`.
"""

import math
from itertools import combinations

import torch
from torch.distributions import Normal, kl_divergence

IMPORTANCE_SAMPLE_COUNT = 30
LIKELIHOOD_SD = 0.75
LATENT_SIZE = 32


class Draws:
    def draw_noise(self, row_count):
        return torch.randn(row_count, LATENT_SIZE, dtype=torch.float64)

    def draw_permutation(self, row_count):
        return torch.randperm(row_count)

    def draw_importance_noise(self, row_count):
        return torch.randn(IMPORTANCE_SAMPLE_COUNT, row_count, LATENT_SIZE, dtype=torch.float64)


def list_subsets(names):
    return [subset for size in range(1, len(names) + 1) for subset in combinations(names, size)]


def compute_posteriors(model, batch):
    """Compute the product of experts for each subset of the modalities."""
    experts = {name: model.encoders[name](batch[name]).split(LATENT_SIZE, dim=1) for name in batch}
    posteriors = []
    for subset in list_subsets(list(batch)):
        members = [experts[name] for name in subset]
        if len(subset) == 3:
            members.append((torch.zeros_like(members[0][0]), torch.zeros_like(members[0][1])))
        precisions = [1 / (torch.exp(log_variance) + 1e-8) for _, log_variance in members]
        weighted_sum = sum(mean * precision for (mean, _), precision in zip(members, precisions, strict=True))
        posteriors.append(Normal(weighted_sum / sum(precisions), torch.sqrt(1 / sum(precisions))))
    return posteriors


def mix_posteriors(posteriors):
    """Take an equal contiguous block of rows from each posterior, and the remainder from the last."""
    row_count = len(posteriors[0].loc)
    boundaries = [index * (row_count // len(posteriors)) for index in range(len(posteriors))] + [row_count]
    means, scales = [], []
    for index, posterior in enumerate(posteriors):
        block = slice(boundaries[index], boundaries[index + 1])
        means.append(posterior.loc[block])
        scales.append(posterior.scale[block])
    return Normal(torch.cat(means), torch.cat(scales))


def compute_log_likelihood(model, batch, latents):
    return sum(Normal(model.decoders[name](latents), LIKELIHOOD_SD).log_prob(batch[name]).sum(dim=-1) for name in batch)


def compute_intra_loss(model, batch, latents):
    recovered_latents = [model.auxiliaries[name](model.decoders[name](latents)) for name in batch]
    return -sum(Normal(mean, LIKELIHOOD_SD).log_prob(latents).sum(dim=-1).mean() for mean in recovered_latents)


def compute_cubo(model, batch, draws):
    posterior = mix_posteriors(compute_posteriors(model, batch))
    latents = posterior.loc + posterior.scale * draws.draw_importance_noise(len(posterior.loc))
    log_joint = Normal(0.0, 1.0).log_prob(latents).sum(dim=-1) + compute_log_likelihood(model, batch, latents)
    log_weights = log_joint - posterior.log_prob(latents).sum(dim=-1)
    return (0.5 * (torch.logsumexp(2 * log_weights, dim=0) - math.log(IMPORTANCE_SAMPLE_COUNT))).mean()


def iterate_loss_terms(model, batch, beta, draws, intra_weight=0.001, inter_weight=0.001):
    """Yield the summands of L_elbo + λ1 L_intra + λ2 L_inter, where L_inter = L_elbo + the mean CUBO of the negatives.

    They are yielded separately, because their graphs together take several GB at the real shapes.
    """
    row_count = len(batch["image"])
    posteriors = compute_posteriors(model, batch)
    mixture = mix_posteriors(posteriors)
    latents = mixture.loc + mixture.scale * draws.draw_noise(row_count)
    divergences = [kl_divergence(posterior, Normal(0.0, 1.0)).sum(dim=-1).mean() for posterior in posteriors]
    negative_elbo = -compute_log_likelihood(model, batch, latents).mean() + beta * sum(divergences) / len(posteriors)
    yield negative_elbo + intra_weight * compute_intra_loss(model, batch, latents) + inter_weight * negative_elbo
    proper_subsets = list_subsets(list(batch))[:-1]
    for subset in proper_subsets:
        shuffled = batch | {name: batch[name][draws.draw_permutation(row_count)] for name in subset}
        changed_masks = [shuffled[name].mean(dim=1) != batch[name].mean(dim=1) for name in subset]
        changed_mask = torch.stack(changed_masks).any(dim=0)
        negatives = {name: shuffled[name][changed_mask] for name in batch}
        yield inter_weight * compute_cubo(model, negatives, draws) / len(proper_subsets)


def build_optimizers(model, lr):
    autoencoder_parameters = [*model.encoders.parameters(), *model.decoders.parameters()]
    return torch.optim.Adam(autoencoder_parameters, lr), torch.optim.Adam(model.auxiliaries.parameters(), lr)


def train_step(model, optimizers, batch, beta, draws):
    """Update the auxiliary networks, then the autoencoder on a second forward pass, and return the loss."""
    autoencoder_optimizer, auxiliary_optimizer = optimizers
    with torch.no_grad():
        mixture = mix_posteriors(compute_posteriors(model, batch))
        latents = mixture.loc + mixture.scale * draws.draw_noise(len(mixture.loc))
    auxiliary_optimizer.zero_grad()
    compute_intra_loss(model, batch, latents).backward()
    auxiliary_optimizer.step()
    autoencoder_optimizer.zero_grad()
    total_loss = 0.0
    for term in iterate_loss_terms(model, batch, beta, draws):
        term.backward()
        total_loss += term.item()
    autoencoder_optimizer.step()
    return total_loss
