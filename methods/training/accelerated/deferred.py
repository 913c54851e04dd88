"""Find stems in any `forward`, by deferring the first convolution until its output is used.

The first convolution returns a `DeferredTensor`. Batch norms, temporal convolutions and an ELU that are applied to it
are folded into its stem, and a spatial convolution computes the result. Any other operation computes the tensor and
proceeds as usual. It does not matter whether modules, subclasses or functions apply these operations.
"""

import copy
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from eegboard.methods.training.accelerated.convolution import expand_to_pair, get_time_padding
from eegboard.methods.training.accelerated.stems import SpatialStem, TemporalStem, get_bias_or_zeros

METADATA_FUNCTIONS: set[Any] = {
    Tensor.dim,
    Tensor.size,
    *(getattr(Tensor, name).__get__ for name in ("device", "dtype", "is_cpu", "is_cuda", "ndim", "shape")),
}


class DeferredTensor(Tensor):
    """The output of a stem, which is computed only if an operation cannot be folded into the stem.

    Attributes
    ----------
    stem : TemporalStem or SpatialStem
    is_transposed : bool
        Whether the last two axes are (time, channel) instead of (channel, time).
    usage_counts : Counter
        How often this tensor and those derived from it were "reordered" or "computed".
    """

    stem: TemporalStem | SpatialStem
    is_transposed: bool
    usage_counts: Counter[str]
    had_grad_enabled: bool
    value: Tensor | None = None

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in METADATA_FUNCTIONS:
            return super().__torch_function__(function, types, args, kwargs)  # type: ignore[no-untyped-call]
        fold_operation = FOLDED_OPERATIONS.get(function)
        if fold_operation and args and isinstance(args[0], cls) and args[0].can_fold():
            output = fold_operation(*args, **kwargs)
            if output is not None:
                return output
        return function(*_compute_arguments(args), **_compute_arguments(kwargs))

    def can_fold(self) -> bool:
        """Return whether the stem still represents this tensor, which may be modified once it has been computed."""
        return self.value is None and is_full_precision(self.stem.x)

    def compute_value(self) -> Tensor:
        """Return the tensor that the original layers would have returned."""
        if self.had_grad_enabled and not torch.is_grad_enabled():  # a custom autograd function would lose the gradient
            raise RuntimeError(
                "The output of a reordered layer was used with gradients disabled. Set accelerate=False."
            )
        if self.value is None:
            self.usage_counts["computed"] += 1
            output = self.stem.compute_output()
            self.value = output.mT.contiguous() if self.is_transposed else output
        return self.value


def find_stem_convolutions(module: nn.Module, example_input: Tensor) -> list[nn.Module]:
    """Return the convolutions of `module` that start a stem, in training mode and in evaluation mode.

    A copy of `module` is applied to `example_input`, so `module` and the generators of torch are unchanged.
    """
    candidates = {name: layer for name, layer in module.named_modules() if _is_candidate(layer)}
    if not candidates:
        return []
    usage_counts: dict[str, Counter[str]] = {name: Counter() for name in candidates}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            module_copy = copy.deepcopy(module)
            for name in candidates:
                layer = module_copy.get_submodule(name)
                layer.forward = partial(defer_convolution, layer, usage_counts=usage_counts[name])
            module_copy.train()(example_input.clone())
            module_copy.eval()(example_input.clone())
    except Exception:  # if the module itself is faulty, training raises the same error
        return []
    return [layer for name, layer in candidates.items() if usage_counts[name].keys() == {"reordered"}]


def defer_convolution(conv: Any, input: Tensor, usage_counts: Counter[str] | None = None) -> Tensor:
    """Return the output of `conv` for `input` as a `DeferredTensor` or, if that is unsupported, as a plain tensor."""
    if type(input) is Tensor and input.ndim == 4 and input.shape[1] == 1 and is_full_precision(input):
        weight = conv.weight.clone()  # the optimizer may update the weight before a hook reads the output
        bias = get_bias_or_zeros(conv.bias, weight) if conv.bias is None else conv.bias.clone()
        for is_transposed in (False, True):
            x = input.squeeze(1).mT if is_transposed else input.squeeze(1)
            if stem := _start_stem(x, *_orient_convolution(weight, conv.padding, is_transposed), bias):
                return _wrap_stem(stem, is_transposed, Counter() if usage_counts is None else usage_counts)
    return nn.Conv2d.forward(conv, input)


def is_full_precision(x: Tensor) -> bool:
    """Return whether `x` is a float32 tensor on a CPU or a CUDA device, with autocast disabled."""
    return (x.is_cpu or x.is_cuda) and x.dtype is torch.float32 and not torch.is_autocast_enabled(x.device.type)


def _is_candidate(layer: nn.Module) -> bool:
    if not isinstance(layer, nn.Conv2d) or type(layer).forward is not nn.Conv2d.forward or "forward" in vars(layer):
        return False
    is_one_dimensional = min(layer.kernel_size) == 1 < max(layer.kernel_size)
    is_dense = layer.stride == layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    return layer.in_channels == 1 and is_one_dimensional and is_dense


def _start_stem(x: Tensor, weight: Tensor, padding: Any, bias: Tensor) -> TemporalStem | SpatialStem | None:
    """Interpret `weight` (filter, 1, height, width) as a spatial or temporal layer on `x` (batch, channel, time)."""
    if _is_spatial(weight, padding, x.shape[1]):
        return SpatialStem(x, weight.flatten(1), bias)
    time_padding = get_time_padding(weight.shape[2:], padding)
    if time_padding is None or x.shape[2] + sum(time_padding) <= weight.shape[3]:
        return None
    return TemporalStem(x, weight.flatten(1), bias, time_padding)


def _wrap_stem(stem: TemporalStem | SpatialStem, is_transposed: bool, usage_counts: Counter[str]) -> DeferredTensor:
    # NaN makes the result invalid, instead of wrong, if native code reads the memory of the tensor.
    placeholder = stem.x.new_full((), torch.nan).expand(stem.shape)
    tensor = (placeholder.mT if is_transposed else placeholder).as_subclass(DeferredTensor)
    tensor.stem = stem
    tensor.is_transposed = is_transposed
    tensor.usage_counts = usage_counts
    tensor.had_grad_enabled = torch.is_grad_enabled()
    return tensor


def _compute_arguments(value: Any) -> Any:
    if isinstance(value, DeferredTensor):
        return value.compute_value()
    if type(value) in (tuple, list):
        return type(value)(_compute_arguments(item) for item in value)
    if type(value) is dict:
        return {name: _compute_arguments(item) for name, item in value.items()}
    return value


def _orient_convolution(weight: Tensor, padding: Any, is_transposed: bool) -> tuple[Tensor, Any]:
    """Return `weight` and `padding` with time as their last axis."""
    if not isinstance(padding, str):
        padding = expand_to_pair(padding)[::-1] if is_transposed else expand_to_pair(padding)
    return weight.mT if is_transposed else weight, padding


def _is_spatial(weight: Tensor, padding: Any, channel_count: int) -> bool:
    return weight.shape[2:] == (channel_count, 1) and padding in ((0, 0), "valid")


def _fold_convolution(
    input: DeferredTensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    stem = input.stem
    _, filter_count, channel_count, sample_count = stem.shape
    if not expand_to_pair(stride) == expand_to_pair(dilation) == (1, 1):
        return None
    if weight.shape[1] * groups != filter_count or len(weight) % groups or groups not in (1, filter_count):
        return None
    weight, padding = _orient_convolution(weight, padding, input.is_transposed)
    time_padding = get_time_padding(weight.shape[2:], padding)
    output = None
    if isinstance(stem, SpatialStem):
        if groups == 1 and time_padding == (0, 0) and weight.shape[3] <= sample_count:
            output = stem.filter_dense(weight.flatten(2), get_bias_or_zeros(bias, weight))
    elif _is_spatial(weight, padding, channel_count) and groups == 1:
        output = stem.mix_dense(weight.flatten(2), get_bias_or_zeros(bias, weight))
    elif _is_spatial(weight, padding, channel_count):
        output = stem.mix_depthwise(weight.flatten(1))
        if output is not None and bias is not None:
            output = output + bias[:, None]
    elif groups == 1 and time_padding is not None:
        extended_stem = stem.append_convolution(weight.flatten(2), get_bias_or_zeros(bias, weight), time_padding)
        return _wrap_stem(extended_stem, input.is_transposed, input.usage_counts) if extended_stem else None
    if output is None:
        return None
    input.usage_counts["reordered"] += 1
    return output.unsqueeze(3 if input.is_transposed else 2)


def _fold_batch_norm(
    input: DeferredTensor,
    running_mean: Any,
    running_var: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    stem = input.stem
    if not isinstance(stem, TemporalStem) or stem.has_elu or (training and stem.x.requires_grad):
        return None
    mean, variance = running_mean, running_var
    if training:
        mean, variance, sample_count = stem.compute_moments()
        if running_mean is not None:
            with torch.no_grad():
                running_mean.lerp_(mean, momentum)
                running_var.lerp_(variance * (sample_count / (sample_count - 1)), momentum)
    gain = (variance + eps).rsqrt()
    if weight is not None:
        gain = gain * weight
    shift = -gain * mean if bias is None else bias - gain * mean
    return _wrap_stem(stem.scale_output(gain, shift), input.is_transposed, input.usage_counts)


def _fold_elu(input: DeferredTensor, alpha: float = 1.0, inplace: bool = False) -> Tensor | None:
    stem = input.stem
    if not isinstance(stem, TemporalStem) or stem.has_elu or alpha != 1 or inplace:
        return None
    return _wrap_stem(replace(stem, has_elu=True), input.is_transposed, input.usage_counts)


# Each function has the signature of the operation, and returns None if it does not support the arguments.
FOLDED_OPERATIONS: dict[Any, Callable[..., Tensor | None]] = {
    functional.conv2d: _fold_convolution,
    functional.batch_norm: _fold_batch_norm,
    functional.elu: _fold_elu,
}
