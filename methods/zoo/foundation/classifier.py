"""A linear head on a pretrained encoder: fitted on frozen features, or trained together with the encoder."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from eegboard.methods.adapters.module_wrapper import EmbeddingNetwork
from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.accelerated import accelerate_module, is_gpu_acceleration_enabled
from eegboard.methods.training.network import train_network
from eegboard.methods.training.trainer import TrainingConfig

MAX_PROBE_ITERATIONS = 1000


class EncoderClassifier(nn.Module):
    """Maps trials (batch, channel, time) in µV to logits (batch, class).

    Parameters
    ----------
    encoder : Encoder
    pooling : {"flatten", "mean"}
        Whether the head gets all tokens, or their mean.
    example : Tensor of shape (1, channel, time)
        A trial, from which the number of features is determined.
    class_count : int
    """

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, encoder: nn.Module, pooling: str, example: Tensor, class_count: int) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        self.pooling = pooling
        with torch.no_grad():
            feature_count = self.compute_features(example).shape[1]
        self.register_buffer("feature_mean", torch.zeros(feature_count))
        self.register_buffer("feature_scale", torch.ones(feature_count))
        self.head = nn.Linear(feature_count, class_count)

    def compute_features(self, X: Tensor) -> Tensor:
        """Return the pooled tokens (batch, feature) of `X`."""
        return self.encoder(X).flatten(1) if self.pooling == "flatten" else self.embed(X)

    def embed(self, X: Tensor) -> Tensor:
        """Return the mean token (batch, feature) of `X`."""
        return self.encoder(X).mean(dim=1)

    def forward(self, X: Tensor) -> Tensor:
        """Return the logits of `X`."""
        return self.head((self.compute_features(X) - self.feature_mean) / self.feature_scale)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. A frozen encoder stays in evaluation mode."""
        super().train(mode)
        if not any(parameter.requires_grad for parameter in self.encoder.parameters()):
            self.encoder.eval()
        return self


def fit_linear_probe(encoder: nn.Module, pooling: str, train: TrainingSet, probe_alpha: float) -> EmbeddingNetwork:
    """Fit a logistic regression on the standardized features of the frozen `encoder`.

    Parameters
    ----------
    encoder : Encoder
    pooling : {"flatten", "mean"}
    train : TrainingSet
    probe_alpha : float
        The strength of the L2 penalty.

    Returns
    -------
    EmbeddingNetwork
    """
    classifier, network = _build_network(encoder.requires_grad_(False), pooling, train)
    features = network.apply(lambda batch: classifier.compute_features(batch).cpu(), train.X).numpy()
    scaler = StandardScaler(copy=False).fit(features)
    class_weight = "balanced" if requires_balanced_classes(train) else None
    regression = LogisticRegression(alpha=probe_alpha, class_weight=class_weight, max_iter=MAX_PROBE_ITERATIONS)
    regression.fit(scaler.transform(features), train.y)
    row_count = len(regression.coef_)  # for two classes there is one row, and the first class has the logit 0
    with torch.no_grad():
        classifier.feature_mean.copy_(torch.from_numpy(scaler.mean_))
        classifier.feature_scale.copy_(torch.from_numpy(scaler.scale_))
        classifier.head.weight.zero_()[-row_count:].copy_(torch.from_numpy(regression.coef_))
        classifier.head.bias.zero_()[-row_count:].copy_(torch.from_numpy(regression.intercept_))
    return network


def finetune_encoder(
    encoder: nn.Module, pooling: str, train: TrainingSet, augment: bool, accelerate: bool, **hyperparameters: Any
) -> EmbeddingNetwork:
    """Train `encoder` and a new linear head on the shared trainer.

    Parameters
    ----------
    encoder : Encoder
    pooling : {"flatten", "mean"}
    train, augment, accelerate, **hyperparameters
        As in `fit_network`.

    Returns
    -------
    EmbeddingNetwork
    """
    classifier, network = _build_network(encoder, pooling, train)
    if accelerate and (train.device == "cpu" or is_gpu_acceleration_enabled()):
        accelerate_module(classifier)
    config = TrainingConfig(cuda_graphs=False, **hyperparameters)
    network.curves_ = train_network(network, train, config, augment)
    return network


def _build_network(encoder: nn.Module, pooling: str, train: TrainingSet) -> tuple[EncoderClassifier, EmbeddingNetwork]:
    """The network's scale is 1, since the encoder scales its input as its weights expect."""
    torch.manual_seed(train.seed)
    classes = np.unique(train.y)
    classifier = EncoderClassifier(encoder, pooling, torch.tensor(train.X[:1]), len(classes))
    return classifier, EmbeddingNetwork(classifier.to(train.device).eval(), classes, 1.0, {}, train.device)
