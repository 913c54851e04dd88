"""Feature extraction from a view: by flattening, or by the encoder of a trained CNN or autoencoder."""

import math
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from eegboard.datasets.trials import Rows, Signals
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.network import Network, build_network, fit_cached_stage, train_network
from eegboard.methods.training.trainer import Curves, TrainingConfig
from eegboard.methods.zoo.view_model.matrix import CHANNEL, AxisOrder, FloatArray, ViewPreprocessor

FILTER_COUNTS = (32, 64)
LEARNING_RATE = 3e-3


@dataclass(frozen=True)
class BaseLearnerConfig:
    """The training settings of a base learner; see `fit_network`."""

    epochs: int
    batch_size: int
    patience: int
    augment: bool
    accelerate: bool


class ViewEncoder(nn.Module):
    """Two strided convolutions over a view's frames. The view is built for one batch at a time.

    Parameters
    ----------
    sample_indices : ndarray of int, shape (window_length, window_count)
    view : tuple of int
        An element of `VIEWS`.
    n_chans : int
    """

    sample_indices: Tensor

    def __init__(self, sample_indices: Rows, view: AxisOrder, n_chans: int) -> None:
        super().__init__()
        self.register_buffer("sample_indices", torch.as_tensor(sample_indices), persistent=False)
        self.view = view
        matrix_shape = (1, n_chans, *sample_indices.shape)
        self.frame_count = matrix_shape[view[1]]
        self.layers = nn.Sequential()
        for input_count, output_count in pairwise((self.frame_count, *FILTER_COUNTS)):
            convolution = nn.Conv2d(input_count, output_count, 3, stride=2, padding=1, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True)])
        self.feature_count = FILTER_COUNTS[-1]
        if view[2] == CHANNEL:
            self.feature_count *= math.ceil(n_chans / 2 ** len(FILTER_COUNTS))

    def build_frames(self, X: Tensor) -> Tensor:
        """Map trials (batch, n_chans, n_times) to the view (batch, frame, row, column)."""
        samples = X.flatten(0, 1).index_select(1, self.sample_indices.flatten())
        matrix = samples.view(*X.shape[:2], *self.sample_indices.shape)
        return matrix.permute(self.view).contiguous(memory_format=torch.channels_last)

    def forward(self, X: Tensor) -> Tensor:
        """Average the feature maps over time and windows, because a segment starts at an arbitrary phase."""
        feature_maps: Tensor = self.layers(self.build_frames(X))
        return feature_maps.mean(dim=3 if self.view[2] == CHANNEL else (2, 3)).flatten(1)


class ViewCnn(nn.Module):
    """A `ViewEncoder`, whose parameters it takes, with a linear head for `n_outputs` classes."""

    compute_loss = staticmethod(functional.cross_entropy)

    def __init__(self, sample_indices: Rows, view: AxisOrder, n_chans: int, n_outputs: int) -> None:
        super().__init__()
        self.encoder = ViewEncoder(sample_indices, view, n_chans)
        self.head = nn.Linear(self.encoder.feature_count, n_outputs)

    def forward(self, X: Tensor) -> Tensor:
        return self.head(self.encoder(X))


class ViewAutoencoder(nn.Module):
    """A `ViewEncoder`, whose parameters it takes, with a decoder of two transposed convolutions."""

    def __init__(self, sample_indices: Rows, view: AxisOrder, n_chans: int) -> None:
        super().__init__()
        self.encoder = ViewEncoder(sample_indices, view, n_chans)
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(FILTER_COUNTS[1], FILTER_COUNTS[0], 2, stride=2),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(FILTER_COUNTS[0], self.encoder.frame_count, 2, stride=2),
        )

    def forward(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reconstructed view and the original view."""
        frames = self.encoder.build_frames(X)
        reconstruction = self.decoder(self.encoder.layers(frames))
        return reconstruction[..., : frames.shape[2], : frames.shape[3]], frames

    @staticmethod
    def compute_loss(output: tuple[Tensor, Tensor], labels: Tensor) -> Tensor:
        """Compute the mean squared reconstruction error from the output of `forward`."""
        return functional.mse_loss(*output)


@dataclass(frozen=True)
class FlatteningExtractor:
    """Uses the flattened view as the features."""

    preprocessor: ViewPreprocessor
    view: AxisOrder
    curves: Curves = field(default_factory=dict)
    parameter_count: int = 0

    def extract_features(self, X: Signals) -> FloatArray:
        """Map filtered trials (n_trials, n_channels, n_times) to features (n_trials, n_features)."""
        return self.preprocessor.build_view_matrix(X).transpose(self.view).reshape(len(X), -1)


@dataclass(frozen=True)
class EncoderExtractor:
    """Uses the output of a trained network's `ViewEncoder` as the features."""

    network: Network
    curves: Curves

    @property
    def encoder(self) -> nn.Module:
        return self.network.module.get_submodule("encoder")

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.encoder.parameters())

    def extract_features(self, X: Signals) -> FloatArray:
        """Map filtered trials (n_trials, n_channels, n_times) to features (n_trials, n_features)."""
        return self.network.apply(self.encoder, X).cpu().numpy()


FeatureExtractor = FlatteningExtractor | EncoderExtractor


def fit_feature_extractor(
    base: str, train: TrainingSet, preprocessor: ViewPreprocessor, view: AxisOrder, config: BaseLearnerConfig
) -> FeatureExtractor:
    """Fit the feature extractor of one view. A base learner's weights are cached and shared by all classifiers.

    Parameters
    ----------
    base : {"none", "cnn", "autoencoder"}
    train : TrainingSet
        Its trials have passed ``preprocessor.filter_trials``.
    preprocessor : ViewPreprocessor
    view : tuple of int
        An element of `VIEWS`.
    config : BaseLearnerConfig

    Returns
    -------
    FlatteningExtractor or EncoderExtractor
    """
    if base == "none":
        return FlatteningExtractor(preprocessor, view)
    module_class: type[ViewCnn | ViewAutoencoder] = ViewCnn if base == "cnn" else ViewAutoencoder
    build_module = partial(module_class, preprocessor.compute_sample_indices(train.X.shape[-1]), view)
    training_config = TrainingConfig(
        epochs=config.epochs,
        batch_size=config.batch_size,
        patience=config.patience,
        lr=LEARNING_RATE,
        balanced=False,  # the classifiers of its features are unweighted too
        cuda_graphs=config.accelerate,
    )
    network = build_network(build_module, train, training_config, config.accelerate)

    def fit_stage() -> Curves:
        return train_network(
            network, train, training_config, config.augment, loss=module_class.compute_loss, keep="loss"
        )

    settings = {"base": base, "view": view, **asdict(preprocessor), **asdict(config)}
    return EncoderExtractor(network, fit_cached_stage(network.module, train, settings, fit_stage))
