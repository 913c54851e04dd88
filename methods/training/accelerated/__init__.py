"""Faster implementations of common layers.

`accelerate_module` replaces the `forward` of the layers, and sequences of layers, that it recognizes. Modules,
parameters and state-dict keys are unchanged, and so is the computed function, up to rounding. On a CPU, dropout keeps
its distribution but draws different masks. A layer that is unknown, or receives an unsupported input, runs its original
`forward`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from eegboard.methods.training.accelerated import attention, deferred, depthwise, pointwise, stems

# Each function takes the layer and the arguments of its `forward`, and returns None if it does not support them.
LAYER_IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {
    "torch.nn.modules.activation.ELU": pointwise.apply_elu,
    "torch.nn.modules.activation.MultiheadAttention": attention.apply_torch_attention,
    "torch.nn.modules.batchnorm.BatchNorm2d": pointwise.apply_batch_norm,
    "torch.nn.modules.conv.Conv2d": depthwise.apply_depthwise_convolution,
    "torch.nn.modules.dropout.Dropout": pointwise.apply_dropout,
    "torch.nn.modules.pooling.AvgPool2d": pointwise.apply_average_pool,
    "braindecode.modules.activation.Square": pointwise.apply_square,
    "braindecode.modules.attention.MultiHeadAttention": attention.apply_braindecode_attention,
    "braindecode.modules.convolution.CombinedConv": stems.apply_combined_convolution,
}
BFLOAT16_IMPLEMENTATIONS = (pointwise.apply_dropout, attention.apply_torch_attention)
CUDA_IMPLEMENTATIONS = (stems.apply_combined_convolution,)


def accelerate_module(module: nn.Module, example_input: Tensor | None = None) -> nn.Module:
    """Replace the `forward` of each recognized layer of `module`, in place.

    Parameters
    ----------
    module : torch.nn.Module
        The network to accelerate.
    example_input : Tensor, optional
        A batch of at least two trials, to which a copy of `module` is applied to find its stems. Without it, only
        single layers are replaced.

    Returns
    -------
    torch.nn.Module
        The same object as `module`.
    """
    if example_input is not None:
        for layer in deferred.find_stem_convolutions(module, example_input):
            layer.forward = partial(deferred.defer_convolution, layer)
    for layer in module.modules():
        layer_type = type(layer)
        if "forward" in vars(layer):
            continue
        if implementation := LAYER_IMPLEMENTATIONS.get(f"{layer_type.__module__}.{layer_type.__name__}"):
            layer.forward = partial(_forward_layer, implementation, layer)
    return module


def is_gpu_acceleration_enabled() -> bool:
    """Return whether EEGBOARD_GPU_ACCELERATION=1 is set, which enables reordered stems and CUDA graphs on a GPU."""
    return os.environ.get("EEGBOARD_GPU_ACCELERATION") == "1"


def has_bfloat16() -> bool:
    """Return whether this CPU multiplies bfloat16 matrices in hardware."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def use_onednn_matmul() -> Iterator[None]:
    """Multiply float32 matrices with oneDNN, which on AMD processors takes half as long as MKL.

    Torch selects oneDNN only if bfloat16 precision is allowed. oneDNN lowers the precision only on a CPU with AMX, so
    nothing is changed on such a CPU.
    """
    matmul_settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    previous_precision = matmul_settings.fp32_precision
    if has_bfloat16() and not torch.cpu.get_capabilities().get("amx_tile"):
        matmul_settings.fp32_precision = "bf16"
    try:
        yield
    finally:
        matmul_settings.fp32_precision = previous_precision


def _is_supported(implementation: Callable[..., Any], x: object) -> bool:
    if type(x) is not Tensor:
        return False
    if not x.is_cpu:
        return implementation in CUDA_IMPLEMENTATIONS and deferred.is_full_precision(x)
    if x.dtype is torch.bfloat16:
        return implementation in BFLOAT16_IMPLEMENTATIONS
    return deferred.is_full_precision(x)


def _forward_layer(implementation: Callable[..., Any], layer: nn.Module, *args: Any, **kwargs: Any) -> Any:
    if args and _is_supported(implementation, args[0]):
        output = implementation(layer, *args, **kwargs)
        if output is not None:
            return output
    return type(layer).forward(layer, *args, **kwargs)
