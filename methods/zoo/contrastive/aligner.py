"""An EEG encoder and a projection of image features, trained with a contrastive loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from eegboard.methods.components.stimuli import Features, IsotropicScaler, RetrievalModel, compute_image_directions
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.trainer import TrainingConfig, train_module

DROPOUT = 0.3
INITIAL_TEMPERATURE = 0.07


class Aligner(nn.Module):
    """Maps flattened trials (batch, eeg_size) to unit-norm embeddings (batch, embedding_size).

    Parameters
    ----------
    eeg_size, image_size, embedding_size : int
        The dimensions of a flattened trial, of the image features and of the shared space.
    """

    def __init__(self, eeg_size: int, image_size: int, embedding_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(eeg_size, embedding_size)
        self.residual = nn.Sequential(nn.GELU(), nn.Linear(embedding_size, embedding_size), nn.Dropout(DROPOUT))
        self.norm = nn.LayerNorm(embedding_size)
        self.image_projection = nn.Linear(image_size, embedding_size, bias=False)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(INITIAL_TEMPERATURE)))

    def forward(self, eeg: Tensor) -> Tensor:
        hidden = self.linear(eeg)
        return functional.normalize(self.norm(hidden + self.residual(hidden)))

    def compute_loss(self, eeg: Tensor, images: Tensor) -> Tensor:
        """Compute the symmetric InfoNCE loss of paired trials (batch, eeg_size) and images (batch, image_size)."""
        scaled_embeddings = self.log_scale.exp() * self(eeg)
        logits: Tensor = scaled_embeddings @ functional.normalize(self.image_projection(images)).T
        log_probabilities = logits.log_softmax(dim=0) + logits.log_softmax(dim=1)
        return -log_probabilities.diagonal().mean() / 2

    def project_features(self, eeg: Features) -> Features:
        """Apply the frozen encoder to a NumPy array of shape (n_trials, eeg_size)."""
        embeddings: Tensor = self(torch.as_tensor(eeg, device=self.log_scale.device))
        return embeddings.cpu().numpy()


def fit_aligner(train: TrainingSet, config: TrainingConfig, embedding_size: int, augment: bool) -> RetrievalModel:
    """Train an `Aligner` on pairs of trials and image features.

    Parameters
    ----------
    train : TrainingSet
    config : TrainingConfig
    embedding_size : int
    augment : bool
        Whether to add white noise with the signal's variance to each training batch.

    Returns
    -------
    RetrievalModel
    """
    torch.manual_seed(train.seed)
    scaler = IsotropicScaler.fit(train.X[config.get_training_indices(train)])
    trial_directions, candidate_directions = compute_image_directions(train)
    eeg = torch.as_tensor(scaler.transform(train.X), device=train.device)
    images = torch.as_tensor(trial_directions, device=train.device)
    module = Aligner(eeg.shape[1], images.shape[1], embedding_size).to(train.device)

    def compute_batch_loss(indices: Tensor) -> Tensor:
        batch = eeg[indices]
        if augment and module.training:
            batch = batch + torch.randn_like(batch)
        return module.compute_loss(batch, images[indices])

    curves = train_module(module, compute_batch_loss, train, config)
    module.requires_grad_(False)
    parameter_count = sum(parameter.numel() for parameter in module.parameters())
    class_embeddings = module.image_projection(torch.as_tensor(candidate_directions, device=train.device)).cpu().numpy()
    return RetrievalModel(train.candidates, class_embeddings, scaler, module.project_features, parameter_count, curves)
