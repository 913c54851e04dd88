"""The shared training loop, with early stopping on the validation trials."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from eegboard._utils.private_api import copy_tensors, interpolate_tensors
from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.accelerated import is_gpu_acceleration_enabled, use_onednn_matmul
from eegboard.methods.training.cuda_graphs import GraphedStep

Curves = dict[str, list[float]]  # metric name -> one value for each epoch
ParameterGroups = Sequence[tuple[Sequence[nn.Parameter], float]]  # parameters with their peak learning rate
ValidationCallback = Callable[[Tensor], dict[str, Tensor]]  # trial indices -> mean metrics, for which lower is better
OptimizerFactory = Callable[..., torch.optim.Optimizer]
LearningRateSchedule = Callable[[float], float]  # fraction of steps completed -> fraction of the peak learning rate

MAX_AUTOMATIC_EPOCHS = 100
METRIC_DECIMALS = 10  # validation metrics are rounded, so that equal error rates compare as equal
HOST_STATE_CHECK_EPOCHS = (1, 2)  # not every epoch, because a check can take longer than an epoch


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """Hyperparameters of `train_module`.

    Parameters
    ----------
    epochs : int or None
        Maximum number of epochs. With None, it is the number that gives `target_steps`, up to `MAX_AUTOMATIC_EPOCHS`.
    target_steps : int
        Used only if `epochs` is None.
    batch_size : int
        Maximum number of trials in a batch, before augmentation.
    patience : int
        Epochs without improvement after which training stops. With 0, there is no early stopping, and the validation
        trials are trained on.
    lr : float
        Peak learning rate.
    weight_decay : float
        Weight decay of the optimizer.
    betas : tuple of float
        Decay rates of the moment estimates of the default optimizer, AdamW.
    warmup : float
        Fraction of the steps during which the learning rate rises linearly.
    cosine : bool
        Decay the learning rate to zero after the warm-up.
    min_steps : int
        Steps before which training does not stop early. On a small training set, `patience` epochs are too few.
    min_gain : float
        Decrease of the validation metric that counts as an improvement.
    balanced : bool or None
        Sample each class equally often. With None, this is done for P300 and for a task ranked by balanced accuracy.
    mirror : bool
        Reflect half of the training trials from left to right, with their classes, if the montage and the classes are
        symmetric and there are several subjects. `train_network` applies it.
    ema : float
        Decay of an exponential moving average of the weights, which is validated and returned. 0 disables it.
    mixed_precision : bool
        Compute the training loss under bfloat16 autocast, on a GPU.
    cuda_graphs : bool
        Replay steps as CUDA graphs, on a GPU with EEGBOARD_GPU_ACCELERATION=1.
    """

    epochs: int | None = 100
    target_steps: int = 3000
    batch_size: int = 32
    patience: int = 20
    lr: float = 1e-3
    weight_decay: float = 0.01
    betas: tuple[float, float] = (0.9, 0.999)
    warmup: float = 0.1
    cosine: bool = True
    min_steps: int = 300
    min_gain: float = 0.0
    balanced: bool | None = None
    mirror: bool = False
    ema: float = 0.0
    mixed_precision: bool = False
    cuda_graphs: bool = True

    def get_training_indices(self, train: TrainingSet) -> NDArray[np.intp]:
        """Return the indices of the trials of `train` from which gradients are computed."""
        return np.flatnonzero(~train.validation) if self.patience else np.arange(len(train.y))

    def compute_epoch_count(self, trial_count: int) -> int:
        """Return the maximum number of epochs for `trial_count` training trials."""
        return self.epochs or min(MAX_AUTOMATIC_EPOCHS, math.ceil(self.target_steps * self.batch_size / trial_count))

    def compute_lr_factor(self, progress: float) -> float:
        """Return the fraction of the peak learning rate after the fraction `progress` of all steps."""
        if progress < self.warmup:
            return progress / self.warmup
        if not self.cosine:
            return 1.0
        return (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2


@use_onednn_matmul()
def train_module(
    module: nn.Module,
    compute_loss: Callable[[Tensor], Tensor],
    train: TrainingSet,
    config: TrainingConfig,
    parameter_groups: ParameterGroups = (),
    compute_metrics: ValidationCallback | None = None,
    *,
    optimizer_factory: OptimizerFactory | None = None,
    schedule: LearningRateSchedule | None = None,
    compute_epoch_metrics: Callable[[], dict[str, float]] = dict,
) -> Curves:
    """Train `module`, and leave it in evaluation mode with the weights of its best epoch.

    Random numbers come from the global generators of torch.

    Parameters
    ----------
    module : torch.nn.Module
        The module to train, on `train.device`.
    compute_loss : callable
        Maps trial indices (batch,) to their mean loss. `module.training` is False during validation.
    train : TrainingSet
        Provides the labels, the validation mask and the device.
    config : TrainingConfig
    parameter_groups : sequence of (parameters, float), optional
        The parameters to train, with their peak learning rates. By default, all that require a gradient.
    compute_metrics : callable, optional
        Maps validation indices (batch,) to mean metrics by name. The best epoch has the lowest first metric, and later
        metrics break ties. By default, the only metric is the loss.
    optimizer_factory : callable, optional
        Replaces AdamW. It receives the parameters, and those of `lr` and `weight_decay` that it leaves unbound.
    schedule : callable, optional
        Replaces `config.compute_lr_factor`.
    compute_epoch_metrics : callable, optional
        Called after each validation pass. It returns values that are not means over batches, such as an AUC, to
        replace those of `compute_metrics`.

    Returns
    -------
    dict of str to list of float
        `train_loss`, and `validation_<metric>` if training can stop early, for each epoch.

    Raises
    ------
    FloatingPointError
        If the training loss of an epoch is not finite.
    """
    optimizer = _build_optimizer(module, config, parameter_groups, optimizer_factory)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    schedule = schedule or config.compute_lr_factor

    def compute_gradients(indices: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        with _select_precision(config, train.device):
            loss = compute_loss(indices)
        optimizer.zero_grad()
        loss.backward()
        return loss.detach(), [parameter.grad for parameter in parameters]

    def compute_loss_metric(indices: Tensor) -> dict[str, Tensor]:
        return {"loss": compute_loss(indices)}

    use_graphs = config.cuda_graphs and train.device != "cpu" and is_gpu_acceleration_enabled()
    training_step = GraphedStep(compute_gradients, (module, compute_loss), use_graphs)
    validation_step = GraphedStep(
        compute_metrics or compute_loss_metric, (module, compute_metrics or compute_loss), use_graphs
    )
    training_indices = torch.from_numpy(config.get_training_indices(train))
    validation_indices = torch.from_numpy(np.flatnonzero(train.validation)).to(train.device)
    class_indices = torch.from_numpy(np.unique(train.y[training_indices.numpy()], return_inverse=True)[1])
    is_balanced = requires_balanced_classes(train) if config.balanced is None else config.balanced
    # Batch sizes differ by at most one trial, and no batch is a single trial, which batch norm rejects.
    batch_count = max(1, min(math.ceil(len(training_indices) / config.batch_size), len(training_indices) // 2))
    epoch_count = config.compute_epoch_count(len(training_indices))
    weights = [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
    averaged_weights = _clone_tensors(weights) if config.ema else weights
    best_weights = averaged_weights
    best_metrics = [math.inf]
    best_epoch = 0
    step_count = 0
    curves: Curves = {"train_loss": []}

    for epoch in range(epoch_count):
        module.train()
        if epoch in HOST_STATE_CHECK_EPOCHS:
            training_step.check_host_state()
        order = _sample_balanced_order(class_indices) if is_balanced else torch.randperm(len(training_indices))
        losses = []
        for batch_indices in training_indices[order].to(train.device).tensor_split(batch_count):
            lr_factor = schedule((step_count + 0.5) / (epoch_count * batch_count))
            for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak_rate * lr_factor
            loss, gradients = training_step(batch_indices)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient  # each CUDA graph writes to separate tensors
            optimizer.step()
            losses.append(loss.clone())
            step_count += 1
            if config.ema:  # the decay starts low, because the average would otherwise barely move in a short run
                decay = min(config.ema, (1 + step_count) / (10 + step_count))
                interpolate_tensors(averaged_weights, weights, 1 - decay)
        epoch_loss = torch.stack(losses).mean().item()
        if not math.isfinite(epoch_loss):
            raise FloatingPointError(f"The training loss is not finite in epoch {epoch + 1}: {epoch_loss}.")
        curves["train_loss"].append(epoch_loss)
        if not (config.patience and len(validation_indices)):
            continue

        module.eval()
        if epoch in HOST_STATE_CHECK_EPOCHS:
            validation_step.check_host_state()
        _swap_tensors(weights, averaged_weights)
        metrics = _compute_validation_metrics(validation_step, validation_indices, config.batch_size)
        metrics |= compute_epoch_metrics()
        _swap_tensors(weights, averaged_weights)
        for name, value in metrics.items():
            curves.setdefault(f"validation_{name}", []).append(value)
        if [value + config.min_gain for value in metrics.values()] < best_metrics:
            best_weights = _clone_tensors(averaged_weights)
            best_metrics = list(metrics.values())
            best_epoch = epoch
        elif epoch - best_epoch >= config.patience and step_count >= config.min_steps:
            break

    copy_tensors(weights, best_weights)
    optimizer.zero_grad()
    module.eval()
    return curves


def _build_optimizer(
    module: nn.Module, config: TrainingConfig, parameter_groups: ParameterGroups, factory: OptimizerFactory | None
) -> torch.optim.Optimizer:
    parameters: list[Any] = [{"params": list(group), "lr": lr} for group, lr in parameter_groups]
    if not parameters:
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    factory = factory or partial(torch.optim.AdamW, betas=config.betas, fused=True)
    bound_names = factory.keywords if isinstance(factory, partial) else {}
    accepted_names = inspect.signature(factory).parameters.keys() - bound_names.keys()
    settings = {"lr": config.lr, "weight_decay": config.weight_decay}
    return factory(parameters, **{name: value for name, value in settings.items() if name in accepted_names})


def _sample_balanced_order(class_indices: Tensor) -> Tensor:
    """Return an order of trials in which the classes alternate, and each cycles through a permutation of its trials."""
    class_members = [(class_indices == class_index).nonzero()[:, 0] for class_index in class_indices.unique()]
    positions = torch.arange(math.ceil(len(class_indices) / len(class_members)))
    class_orders = [members[torch.randperm(len(members))][positions % len(members)] for members in class_members]
    return torch.stack(class_orders, dim=1).flatten()


def _select_precision(config: TrainingConfig, device: str) -> AbstractContextManager[object]:
    if config.mixed_precision and device != "cpu":
        return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)  # a CUDA graph cannot use the cache
    return nullcontext()


def _clone_tensors(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _swap_tensors(first: list[Tensor], second: list[Tensor]) -> None:
    if first is not second:
        previous_first = _clone_tensors(first)
        copy_tensors(first, second)
        copy_tensors(second, previous_first)


@torch.no_grad()
def _compute_validation_metrics(
    compute_metrics: ValidationCallback, indices: Tensor, batch_size: int
) -> dict[str, float]:
    batches = indices.tensor_split(math.ceil(len(indices) / max(batch_size, 2)))
    batch_means: defaultdict[str, list[Tensor]] = defaultdict(list)
    for batch_indices in batches:
        for name, mean in compute_metrics(batch_indices).items():
            batch_means[name].append(mean.reshape(()).clone())
    metrics = {}
    for name, means in batch_means.items():
        total = 0.0
        for batch_indices, batch_mean in zip(batches, torch.stack(means).tolist(), strict=True):
            total += batch_mean * len(batch_indices)
        metrics[name] = round(total / len(indices), METRIC_DECIMALS)
    return metrics
