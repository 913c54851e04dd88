"""BraVL's networks, and the mixture of products of experts that combines the modalities."""

from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

LATENT_SIZE = 32
HIDDEN_SIZE = 256
AUXILIARY_HIDDEN_SIZE = 512
EPSILON = 1e-8

Batch = Mapping[str, Tensor]  # modality -> (row, feature), in the order EEG, image, language


class Gaussian(NamedTuple):
    """Diagonal Gaussian distributions.

    Attributes
    ----------
    mean, precision : Tensor, shape (..., LATENT_SIZE)
    """

    mean: Tensor
    precision: Tensor

    def select_rows(self, *indices: Tensor) -> "Gaussian":
        """Index the leading axes, with one index tensor for each."""
        return Gaussian(self.mean[indices], self.precision[indices])

    def draw_sample(self, noise: Tensor) -> Tensor:
        """Transform standard normal noise of shape (..., LATENT_SIZE) into samples."""
        return self.mean + noise * self.precision.rsqrt()


class Autoencoder(nn.Module):
    """For each modality an encoder, a decoder, and an auxiliary network that recovers the latent from a decoding.

    Parameters
    ----------
    feature_counts : mapping of str to int
        The dimension of each modality.
    """

    def __init__(self, feature_counts: Mapping[str, int]) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict()
        self.decoders = nn.ModuleDict()
        self.auxiliaries = nn.ModuleDict()
        for modality, feature_count in feature_counts.items():
            self.encoders[modality] = _build_mlp(feature_count, HIDDEN_SIZE, HIDDEN_SIZE, 2 * LATENT_SIZE)
        for modality, feature_count in feature_counts.items():
            self.decoders[modality] = _build_mlp(LATENT_SIZE, HIDDEN_SIZE, HIDDEN_SIZE, feature_count)
        for modality, feature_count in feature_counts.items():
            self.auxiliaries[modality] = _build_mlp(feature_count, AUXILIARY_HIDDEN_SIZE, LATENT_SIZE)

    def encode_experts(self, batch: Batch) -> Gaussian:
        """Encode each modality of a batch, giving shape (n_modalities, n_rows, LATENT_SIZE)."""
        encodings = torch.stack([self.encoders[modality](features) for modality, features in batch.items()])
        mean, log_variance = encodings.chunk(2, dim=-1)
        return Gaussian(mean, 1 / (log_variance.exp() + EPSILON))

    def infer_posterior(self, batch: Batch) -> Gaussian:
        """Infer the joint posterior of a batch, giving shape (n_rows, LATENT_SIZE)."""
        return select_mixture_components(multiply_experts(self.encode_experts(batch)))


def list_subsets(modality_count: int) -> list[tuple[int, ...]]:
    """List the nonempty subsets of ``range(modality_count)`` in order of size."""
    subsets: list[tuple[int, ...]] = []
    for size in range(1, modality_count + 1):
        subsets.extend(combinations(range(modality_count), size))
    return subsets


def multiply_experts(experts: Gaussian) -> Gaussian:
    """Compute the product of experts for each nonempty subset of the modalities.

    The standard normal prior is an additional expert only in the subset of three modalities.

    Parameters
    ----------
    experts : Gaussian, shape (n_modalities, n_rows, LATENT_SIZE)

    Returns
    -------
    Gaussian, shape (n_subsets, n_rows, LATENT_SIZE)
    """
    modality_count = len(experts.mean)
    membership = experts.mean.new_tensor(
        [[index in subset for index in range(modality_count)] for subset in list_subsets(modality_count)]
    )
    has_prior = membership.sum(dim=1) == 3
    prior_precision = has_prior.to(membership)[:, None, None] / (1 + EPSILON)
    precision = torch.tensordot(membership, experts.precision, 1) + prior_precision
    mean = torch.tensordot(membership, experts.mean * experts.precision, 1) / precision
    return Gaussian(mean, precision)


def assign_components(row_count: int, component_count: int) -> Tensor:
    """Assign equal contiguous blocks of rows to the mixture components, and the remainder to the last.

    Parameters
    ----------
    row_count, component_count : int

    Returns
    -------
    Tensor, shape (row_count,)
        Component indices.
    """
    boundaries = torch.arange(1, component_count) * (row_count // component_count)
    return torch.bucketize(torch.arange(row_count), boundaries, right=True)


def select_mixture_components(posteriors: Gaussian) -> Gaussian:
    """Select each row's component, as assigned by `assign_components`.

    Parameters
    ----------
    posteriors : Gaussian, shape (n_subsets, n_rows, LATENT_SIZE)

    Returns
    -------
    Gaussian, shape (n_rows, LATENT_SIZE)
    """
    component_count, row_count, _ = posteriors.mean.shape
    return posteriors.select_rows(assign_components(row_count, component_count), torch.arange(row_count))


def _build_mlp(*layer_sizes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise(layer_sizes):
        layers += [nn.Linear(input_size, output_size), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
