"""Train any torch module as a classifier of trials, with the shared trainer."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Names, Signals
from eegboard.methods.components.mirror_symmetry import find_mirror_permutations
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training import accelerated
from eegboard.methods.training.batches import BatchBuilder
from eegboard.methods.training.stage_cache import Arrays
from eegboard.methods.training.trainer import (
    Curves,
    LearningRateSchedule,
    OptimizerFactory,
    TrainingConfig,
    train_module,
)

PREDICTION_BATCH = 64
LONG_TRIAL_SAMPLES = 2000  # a module that cannot be built for this length has a fault unrelated to the trial length
Loss = Callable[[Any, Tensor], Tensor]  # the output of a module and the class indices -> mean loss
Augmentation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # a batch and its class indices -> the same
CheckpointMetric = Literal["accuracy", "loss"]  # the validation metric that selects the best epoch


@dataclass
class Network:
    """A trained module with the scaling of its input.

    Parameters
    ----------
    module : torch.nn.Module
        Maps scaled trials (batch, channel, time) to logits, or to a tuple that starts with them.
    classes_ : ndarray of shape (class,)
        The class name of each logit.
    scale : float
        The factor applied to trials before the module, in 1/µV.
    curves_ : dict of str to list of float
        Training and validation metrics for each epoch.
    device : str
        The device of `module`.
    """

    module: nn.Module
    classes_: Names
    scale: float
    curves_: Curves
    device: str = "cpu"

    @property
    def n_parameters_(self) -> int:
        """Number of parameters of the module."""
        return sum(parameter.numel() for parameter in self.module.parameters())

    @torch.no_grad()
    @accelerated.use_onednn_matmul()
    def apply(self, function: Callable[[Tensor], Tensor], X: Signals) -> Tensor:
        """Apply `function` to batches of scaled trials, without gradients.

        Parameters
        ----------
        function : callable
            Maps a tensor (batch, channel, time) to a tensor (batch, ...).
        X : ndarray of shape (trial, channel, time)
            Trials in µV.

        Returns
        -------
        Tensor of shape (trial, ...)
            The concatenated outputs, on `device`.
        """
        batches = torch.as_tensor(X, dtype=torch.float32).split(PREDICTION_BATCH)
        return torch.cat([function(batch.to(self.device) * self.scale) for batch in batches])

    def predict_proba(self, X: Signals) -> NDArray[np.float32]:
        """Predict class probabilities.

        Parameters
        ----------
        X : ndarray of shape (trial, channel, time)
            Trials in µV.

        Returns
        -------
        ndarray of shape (trial, class)
            Probabilities in the order of `classes_`.
        """
        logits = self.apply(lambda batch: _get_logits(self.module(batch)), X)
        return logits.softmax(dim=1).cpu().numpy()


def fit_network(
    build: Callable[..., nn.Module],
    train: TrainingSet,
    *,
    augment: bool | None = False,
    accelerate: bool = True,
    pieces: int = 8,
    loss: Loss = functional.cross_entropy,
    keep: CheckpointMetric = "accuracy",
    optimizer: OptimizerFactory | None = None,
    schedule: LearningRateSchedule | None = None,
    augmentation: Augmentation | None = None,
    **hyperparameters: Any,
) -> Network:
    """Build a torch module and train it.

    Parameters
    ----------
    build : callable
        Returns the module. It receives those of `n_chans`, `n_outputs`, `n_times` and `sfreq` (Hz) that it names. The
        module maps trials (batch, channel, time), scaled to a root mean square of 1, to logits (batch, class), or to a
        tuple that starts with them.
    train : TrainingSet
        The training and validation trials.
    augment : bool or None
        Append to each batch an equal number of trials that are recombined from segments of trials of the same class.
        With None, this is done if all training trials are one subject's.
    accelerate : bool
        Use faster implementations of recognized layers. On a GPU this requires EEGBOARD_GPU_ACCELERATION=1, and
        includes CUDA graphs.
    pieces : int
        Number of segments in a recombined trial.
    loss : callable
        Maps the output of the module and the class indices (batch,) to the mean loss.
    keep : {"accuracy", "loss"}
        What selects the best epoch on the validation trials. "accuracy" stands for the task's ranking metric.
    optimizer : callable, optional
        Replaces AdamW, for example `partial(torch.optim.SGD, momentum=0.9)`. It receives the list of parameters, and
        those of `lr` and `weight_decay` that it names and has not bound.
    schedule : callable, optional
        Maps the fraction of steps completed, from 0 to 1, to a factor on the learning rate. By default, a linear
        warm-up is followed by cosine decay.
    augmentation : callable, optional
        Maps a scaled training batch (batch, channel, time) and its class indices (batch,) to a new batch and the
        targets for `loss`, as the transforms of braindecode do. It is never applied to validation or test trials.
    **hyperparameters
        Fields of `TrainingConfig`, such as `epochs`, `batch_size`, `patience`, `lr`, `weight_decay` and `mirror`.
        If the task's classes are unbalanced, `balanced` is true by default.

    Returns
    -------
    Network
        The model, with the weights of its best epoch.

    Raises
    ------
    NotApplicable
        If the trials are too short for the module.
    """
    config = TrainingConfig(**{"cuda_graphs": accelerate, **hyperparameters})
    network = build_network(build, train, config, accelerate)
    network.curves_ = train_network(
        network,
        train,
        config,
        augment,
        pieces,
        loss,
        keep,
        optimizer=optimizer,
        schedule=schedule,
        augmentation=augmentation,
    )
    return network


def build_network(
    build: Callable[..., nn.Module], train: TrainingSet, config: TrainingConfig, accelerate: bool
) -> Network:
    """Build a seeded, untrained network for the shapes of `train`.

    Parameters
    ----------
    build, train, accelerate
        As in `fit_network`.
    config : TrainingConfig
        Determines the trials from which the input scale is computed.

    Returns
    -------
    Network
    """
    torch.manual_seed(train.seed)
    classes = np.unique(train.y)
    _, channel_count, sample_count = train.X.shape
    arguments = {"n_chans": channel_count, "n_outputs": len(classes), "n_times": sample_count, "sfreq": train.sfreq}
    try:
        module = _build_module(build, arguments)
    except (RuntimeError, ValueError) as error:
        # This call raises again if the trial length is not the cause.
        _build_module(build, arguments | {"n_times": max(2 * sample_count, LONG_TRIAL_SAMPLES)})
        raise NotApplicable(f"Trials of {sample_count} samples are too short for this network.") from error
    if accelerate and (train.device == "cpu" or accelerated.is_gpu_acceleration_enabled()):
        accelerated.accelerate_module(module, torch.ones(2, channel_count, sample_count))
    trial_energies = [np.vdot(train.X[index], train.X[index]) for index in config.get_training_indices(train)]
    mean_power = np.mean(trial_energies) / (channel_count * sample_count)
    return Network(module.to(train.device), classes, float(mean_power or 1) ** -0.5, {}, train.device)


def train_network(
    network: Network,
    train: TrainingSet,
    config: TrainingConfig,
    augment: bool | None = False,
    pieces: int = 8,
    loss: Loss = functional.cross_entropy,
    keep: CheckpointMetric = "accuracy",
    *,
    optimizer: OptimizerFactory | None = None,
    schedule: LearningRateSchedule | None = None,
    augmentation: Augmentation | None = None,
) -> Curves:
    """Train the module of `network` in place.

    Parameters
    ----------
    network : Network
    config : TrainingConfig
    train, augment, pieces, loss, keep, optimizer, schedule, augmentation
        As in `fit_network`.

    Returns
    -------
    dict of str to list of float
        Training and validation metrics for each epoch.
    """
    module = network.module
    recombines_segments = len(set(train.subject)) == 1 if augment is None else augment
    X = torch.as_tensor(train.X, dtype=torch.float32, device=train.device)
    y = torch.as_tensor(np.searchsorted(network.classes_, train.y), device=train.device)
    donor_indices = torch.as_tensor(config.get_training_indices(train), device=train.device)
    build_batch = BatchBuilder(
        X, y, network.scale, donor_indices, pieces, _find_mirror_tensors(train, network.classes_)
    )

    validation_logits = torch.zeros(len(y), len(network.classes_), device=train.device)

    def compute_loss(indices: Tensor) -> Tensor:
        batch, labels = build_batch(indices, recombines_segments, config.mirror)
        if augmentation is not None:
            batch, labels = augmentation(batch, labels)
        return loss(module(batch), labels)

    def compute_metrics(indices: Tensor) -> dict[str, Tensor]:
        batch, labels = build_batch(indices)
        output = module(batch)
        if keep == "loss":
            return {"loss": loss(output, labels)}
        logits = _get_logits(output)
        if train.metric != "accuracy":
            validation_logits.index_copy_(0, indices, logits.float())
        is_error = logits.argmax(dim=1) != labels
        return {"error": is_error.double().mean(), "loss": loss(output, labels)}

    def compute_ranking_error() -> dict[str, float]:
        if keep == "loss" or train.metric == "accuracy":
            return {}
        scores = validation_logits.softmax(dim=1).cpu().numpy()[train.validation]
        return _compute_ranking_error(y.cpu().numpy()[train.validation], scores, train.metric)

    return train_module(
        module,
        compute_loss,
        train,
        config,
        compute_metrics=compute_metrics,
        compute_epoch_metrics=compute_ranking_error,
        optimizer_factory=optimizer,
        schedule=schedule,
    )


def fit_cached_stage(
    module: nn.Module, train: TrainingSet, settings: Mapping[str, object], fit: Callable[[], Curves]
) -> Curves:
    """Train `module` by calling `fit`, or load the weights that the same call produced earlier.

    Parameters
    ----------
    module : torch.nn.Module
        Left in evaluation mode, with the trained weights.
    train : TrainingSet
        Provides the stage cache of the fold.
    settings : mapping
        Every value that affects the result of `fit`, other than the training set.
    fit : callable
        Trains `module` in place, and returns its curves.

    Returns
    -------
    dict of str to list of float
        The curves that `fit` returned.
    """

    @wraps(fit)
    def compute_arrays() -> Arrays:
        curves = {name: np.array(curve) for name, curve in fit().items()}
        return curves | {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}

    arrays = train.stages.get_or_compute_arrays(settings, compute_arrays)
    module.eval().load_state_dict({name: torch.from_numpy(arrays.pop(name)) for name in module.state_dict()})
    return {name: curve.tolist() for name, curve in arrays.items()}


def _find_mirror_tensors(train: TrainingSet, classes: Names) -> tuple[Tensor, Tensor] | None:
    """Return None unless the task is symmetric. One subject's head is not, so there must be several subjects."""
    channel_permutation, class_permutation = find_mirror_permutations(train.channels, classes.tolist())
    if len(set(train.subject)) < 2 or np.array_equal(class_permutation, np.arange(len(classes))):
        return None
    return torch.as_tensor(channel_permutation).to(train.device), torch.as_tensor(class_permutation).to(train.device)


def _compute_ranking_error(y: NDArray[np.intp], scores: NDArray[np.float32], metric: str) -> dict[str, float]:
    """Return 1 minus the balanced accuracy or the AUC as "error", or nothing if that is undefined."""
    from sklearn.metrics import roc_auc_score

    classes = np.unique(y)
    if len(classes) < 2 or not np.isfinite(scores).all():
        return {}
    if metric == "auc":
        values = [roc_auc_score(y == index, scores[:, index]) for index in classes]
    else:
        values = [np.mean(scores[y == index].argmax(axis=1) == index) for index in classes]
    return {"error": 1 - float(np.mean(values))}


def _build_module(build: Callable[..., nn.Module], arguments: Mapping[str, float]) -> nn.Module:
    accepted_names = inspect.signature(build).parameters
    with warnings.catch_warnings(action="ignore"):
        return build(**{name: value for name, value in arguments.items() if name in accepted_names})


def _get_logits(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    return output[0] if isinstance(output, tuple) else output
