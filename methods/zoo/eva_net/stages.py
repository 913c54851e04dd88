"""EVA-Net's two training stages: alignment with the prior, then classification by its prototypes."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn import functional

from eegboard.datasets.priors import Prior
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.accelerated import use_onednn_matmul
from eegboard.methods.training.network import PREDICTION_BATCH, Network, fit_cached_stage
from eegboard.methods.training.trainer import Curves, TrainingConfig, train_module
from eegboard.methods.zoo.eva_net import losses
from eegboard.methods.zoo.eva_net.modules import EMBEDDING_SIZE, EvaNetwork, PrototypeHead, VideoHead, extract_encoder

PROTOTYPES_PER_CLASS = 2
WARMUP_FRACTION = 0.125  # the paper's 5 of 40 epochs
EMA_DECAY = 0.997
# Indices into the encoder, whose last element is its dense layer.
PENULTIMATE_BLOCK_INDEX = -3
LAST_BLOCK_INDEX = -2


class EvaNetTrainer:
    """Trains the encoder of a pretrained Conformer in place, through both stages.

    Parameters
    ----------
    conformer : Network
        The Conformer that was trained on `train`.
    train : TrainingSet
    prior : Prior
        Features for exactly the classes of `conformer`.
    config : TrainingConfig
        The settings that both stages share.
    accelerate : bool
        Whether to compute the output of the frozen layers once, instead of in every epoch.
    """

    def __init__(
        self, conformer: Network, train: TrainingSet, prior: Prior, config: TrainingConfig, accelerate: bool
    ) -> None:
        self.conformer = conformer
        self.train = train
        self.config = config
        self.accelerate = accelerate
        self.encoder = extract_encoder(conformer.module).eval()
        self.curves = {f"pretrain_{name}": curve for name, curve in conformer.curves_.items()}
        self.labels = torch.as_tensor(np.searchsorted(conformer.classes_, train.y), device=train.device)
        clip_order = np.argsort(prior.label, kind="stable")
        centred_features = prior.features[clip_order] - prior.features.mean(axis=0)
        self.clips = torch.as_tensor(centred_features / (centred_features.std() or 1), device=train.device)
        self.clip_counts = torch.as_tensor(np.unique(prior.label, return_counts=True)[1], device=train.device)
        self.cached_tokens: tuple[int, Tensor] | None = None  # an index into the encoder, and that layer's input
        torch.manual_seed(train.seed)
        self.video_head = VideoHead(self.clips.shape[1]).to(train.device)

    def train_alignment(self, epochs: int | None, balanced: bool) -> None:
        """Train the last two blocks, the dense layer, the video head and the temperature.

        Parameters
        ----------
        epochs : int or None
        balanced : bool
            Whether to sample all classes equally often.
        """
        trainable_layers = self.encoder[PENULTIMATE_BLOCK_INDEX:]
        video_head = self.video_head
        module = nn.ModuleList([trainable_layers, video_head])
        config = replace(self.config, epochs=epochs, balanced=balanced, warmup=WARMUP_FRACTION)

        def fit_stage() -> Curves:
            get_tokens = self._freeze_layers(PENULTIMATE_BLOCK_INDEX)

            def compute_batch_loss(indices: Tensor) -> Tensor:
                eeg = functional.normalize(trainable_layers(get_tokens(indices)), dim=1)
                video = video_head(self.clips[self._select_clip_indices(indices, module.training)])
                return losses.compute_alignment_loss(eeg, video, self.labels[indices], video_head.log_temperature.exp())

            learning_rates = [
                (list(video_head.layers.parameters()), 2e-3),
                (list(trainable_layers.parameters()), 1e-3),
                ([video_head.log_temperature], 1e-4),
            ]
            return train_module(module, compute_batch_loss, self.train, config, learning_rates)

        initial_state = [*self.encoder.state_dict().values(), self.clips, self.clip_counts]
        checksum = hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in initial_state)).hexdigest()
        settings = vars(config) | {"initial_state": checksum, "accelerate": self.accelerate}
        curves = fit_cached_stage(module, self.train, settings, fit_stage)
        self.curves |= {f"align_{name}": curve for name, curve in curves.items()}

    def train_classifier(
        self, epochs: int | None, prototype_head: bool, prototype_loss: bool, distillation: bool
    ) -> EvaNetwork:
        """Train the last block and the classification head, with the frozen video head as the teacher.

        Parameters
        ----------
        epochs : int or None
        prototype_head : bool
            Whether the head is a `PrototypeHead` or a linear layer.
        prototype_loss, distillation : bool
            Whether the loss includes that term.

        Returns
        -------
        EvaNetwork
        """
        torch.manual_seed(self.train.seed)
        clip_embeddings = self.video_head.requires_grad_(False)(self.clips)
        embeddings_by_class = clip_embeddings.split(self.clip_counts.tolist())
        prototypes = torch.stack([_fit_prototypes(embeddings, self.train.seed) for embeddings in embeddings_by_class])
        frozen_head = PrototypeHead(prototypes, self.video_head.log_temperature).requires_grad_(False)
        clip_logits = frozen_head(clip_embeddings)
        head: nn.Module
        if prototype_head:
            head = PrototypeHead(prototypes, self.video_head.log_temperature)
        else:
            head = nn.Linear(EMBEDDING_SIZE, len(embeddings_by_class))
        get_tokens = self._freeze_layers(LAST_BLOCK_INDEX)
        last_block = self.encoder[LAST_BLOCK_INDEX]
        dense_layer = self.encoder[-1].requires_grad_(False)
        module = nn.ModuleList([last_block, dense_layer, head.to(self.train.device)])

        def compute_batch_loss(indices: Tensor) -> Tensor:
            features = dense_layer(last_block(get_tokens(indices)))
            teacher_logits = clip_logits[self._select_clip_indices(indices, module.training)] if distillation else None
            logits = head(features)
            prototype_logits = frozen_head(features) if prototype_loss else None
            return losses.compute_classification_loss(logits, self.labels[indices], teacher_logits, prototype_logits)

        config = replace(self.config, epochs=epochs, warmup=0, ema=EMA_DECAY)
        learning_rates = [(list(head.parameters()), 8e-4), (list(last_block.parameters()), 2e-4)]
        curves = train_module(module, compute_batch_loss, self.train, config, learning_rates)
        anchors = torch.stack([embeddings.mean(dim=0) for embeddings in embeddings_by_class]).cpu().numpy()
        classifier = nn.Sequential(self.encoder, head).eval()
        conformer = self.conformer
        return EvaNetwork(
            classifier, conformer.classes_, conformer.scale, self.curves | curves, conformer.device, anchors_=anchors
        )

    @use_onednn_matmul()  # as in `Network.apply`, so that a cached stage and a computed stage round identically
    def _freeze_layers(self, stop_index: int) -> Callable[[Tensor], Tensor]:
        """Freeze ``encoder[:stop_index]``, and return a function from trial indices to those layers' output."""
        frozen_layers = self.encoder[:stop_index].requires_grad_(False)
        if not self.accelerate:
            return lambda indices: self.conformer.apply(frozen_layers, self.train.X[indices.cpu().numpy()])
        if self.cached_tokens:
            start_index, input_tokens = self.cached_tokens
            remaining_layers = self.encoder[start_index:stop_index]
            tokens = torch.cat([remaining_layers(batch) for batch in input_tokens.split(PREDICTION_BATCH)])
        else:
            tokens = self.conformer.apply(frozen_layers, self.train.X)
        self.cached_tokens = stop_index, tokens
        return lambda indices: tokens[indices]

    def _select_clip_indices(self, trial_indices: Tensor, is_training: bool) -> Tensor:
        """Select a clip of each trial's class, at random in training and deterministically in validation."""
        labels = self.labels[trial_indices]
        offsets = trial_indices
        if is_training:
            offsets = torch.randint(2**30, trial_indices.shape, device=trial_indices.device)
        class_starts = self.clip_counts.cumsum(0) - self.clip_counts
        return class_starts[labels] + offsets % self.clip_counts[labels]


def _fit_prototypes(embeddings: Tensor, seed: int) -> Tensor:
    unique_embeddings = embeddings.unique(dim=0)
    if len(unique_embeddings) < PROTOTYPES_PER_CLASS:
        return unique_embeddings.expand(PROTOTYPES_PER_CLASS, -1)
    kmeans = KMeans(PROTOTYPES_PER_CLASS, n_init=10, random_state=seed).fit(embeddings.cpu().numpy())
    return torch.as_tensor(kmeans.cluster_centers_, device=embeddings.device)
