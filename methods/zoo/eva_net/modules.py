"""The modules that EVA-Net adds to a trained Conformer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from eegboard.datasets.trials import Signals
from eegboard.methods.training.network import Network
from eegboard.methods.zoo.eva_net.losses import compute_prototype_logits

EMBEDDING_SIZE = 256
DROPOUT = 0.3
INITIAL_TEMPERATURE = 0.05


def extract_encoder(conformer: Any) -> nn.Sequential:
    """Extract the layers of a Conformer that map trials to embeddings. The parameters are shared, not copied.

    Parameters
    ----------
    conformer : braindecode.models.EEGConformer

    Returns
    -------
    torch.nn.Sequential
        The tokenizer, the six transformer blocks, and the first dense layer with its ELU and dropout.
    """
    tokenizer = nn.Sequential(nn.Unflatten(1, (1, -1)), conformer.patch_embedding)
    dense_layer = nn.Sequential(nn.Flatten(), *conformer.fc.fc[:3])
    return nn.Sequential(tokenizer, *conformer.transformer, dense_layer)


class VideoHead(nn.Module):
    """Projects a prior's features to unit-norm embeddings, and stores the temperature of the alignment.

    Parameters
    ----------
    feature_count : int
        The dimension of the prior's features.
    """

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(feature_count, EMBEDDING_SIZE),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
        )
        self.log_temperature = nn.Parameter(torch.tensor(math.log(INITIAL_TEMPERATURE)))

    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(self.layers(features), dim=1)


class PrototypeHead(nn.Module):
    """Maps embeddings to class logits by their similarity to trainable prototypes.

    Parameters
    ----------
    prototypes : Tensor, shape (n_classes, n_prototypes, EMBEDDING_SIZE)
    log_temperature : Tensor
        A scalar. Both parameters are copied.
    """

    def __init__(self, prototypes: Tensor, log_temperature: Tensor) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(prototypes.detach().clone())
        self.log_temperature = nn.Parameter(log_temperature.detach().clone())

    def forward(self, features: Tensor) -> Tensor:
        embeddings = functional.normalize(features, dim=1)
        return compute_prototype_logits(embeddings, self.prototypes, self.log_temperature.exp())


@dataclass(kw_only=True)
class EvaNetwork(Network):
    """A fitted EVA-Net, whose module is an encoder followed by a head. Prediction uses only EEG.

    Attributes
    ----------
    anchors_ : ndarray, shape (n_classes, EMBEDDING_SIZE)
        The mean embedding of each class's clips.
    """

    anchors_: NDArray[np.float32]

    def embed(self, X: Signals) -> NDArray[np.float32]:
        """Map trials (n_trials, n_channels, n_times) in µV to unit-norm embeddings (n_trials, EMBEDDING_SIZE)."""
        encoder = self.module.get_submodule("0")
        return functional.normalize(self.apply(encoder, X), dim=1).cpu().numpy()
