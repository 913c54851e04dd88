"""Dropout, ELU, batch norm and pooling, built from the kernels that torch vectorizes on every CPU."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from eegboard.methods.training.accelerated.convolution import expand_to_pair

LOG2_E = math.log2(math.e)
# A pooling matrix costs one multiplication for each input sample and output.
MIN_BLOCKED_POOL_OUTPUTS = 32
MAX_DENSE_POOL_OUTPUTS = 512
POOL_BLOCKS_PER_ROW = 8
MIN_MASK_TABLE_BITS = 20


def sample_dropout_mask(x: Tensor, probability: float) -> Tensor:
    """Return independent draws of 0 or 1 / (1 - `probability`), with the shape and dtype of `x`.

    The mask is a view, at a random offset, of a cached table of such draws. It must not be modified.
    """
    element_count = x.numel()
    table = _build_mask_table(probability, max(MIN_MASK_TABLE_BITS, (2 * element_count).bit_length()), x.dtype)
    offset = int(torch.randint(len(table) - element_count, ()))
    return table[offset : offset + element_count].view(x.shape)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # the cached tensor is also used in training
def _build_mask_table(probability: float, size_bits: int, dtype: torch.dtype) -> Tensor:
    uniform_draws = torch.rand(2**size_bits, generator=torch.Generator().manual_seed(size_bits))
    return uniform_draws.ge_(probability).div_(1 - probability).to(dtype)


def apply_dropout(layer: nn.Dropout, x: Tensor) -> Tensor | None:
    """Apply dropout in training mode, or return None if unsupported."""
    if not layer.training or layer.inplace or not 0 < layer.p < 1:
        return None
    return x * sample_dropout_mask(x, layer.p)


def apply_square(layer: nn.Module, x: Tensor) -> Tensor:
    """Return the elementwise square of `x`."""
    return _Square.apply(x)


def apply_elu(layer: nn.ELU, x: Tensor) -> Tensor | None:
    """Apply an ELU with alpha=1, or return None if unsupported."""
    return _Elu.apply(x) if layer.alpha == 1 and not layer.inplace else None


def apply_batch_norm(layer: nn.BatchNorm2d, x: Tensor) -> Tensor | None:
    """Normalize `x` (batch, map, height, width) in training mode, or return None if unsupported."""
    if not (layer.training and _is_standard_batch_norm(layer)):
        return None
    if x.ndim != 4 or not x.is_contiguous() or x.numel() <= x.shape[1]:
        return None
    return _BatchNorm.apply(x, layer.weight, layer.bias, layer)


def _is_standard_batch_norm(norm: nn.BatchNorm2d) -> bool:
    """Return whether `norm` has a weight, a bias and an exponential moving average of its statistics."""
    return norm.weight is not None and norm.bias is not None and norm.track_running_stats and norm.momentum is not None


@torch.no_grad()
def _update_running_statistics(norm: Any, mean: Tensor, variance: Tensor, sample_count: int) -> None:
    """Update the buffers of `norm` with the `mean` and biased `variance` (map,) of `sample_count` values."""
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * (sample_count / (sample_count - 1)), norm.momentum)
    norm.num_batches_tracked += 1


def apply_average_pool(layer: Any, x: Tensor) -> Tensor | None:
    """Pool `x` (batch, map, 1, time) or (batch, map, time, 1) by matrix products, or return None if unsupported."""
    if x.ndim != 4 or layer.padding not in (0, (0, 0)) or layer.ceil_mode or layer.divisor_override:
        return None
    time_axis, unit_axis = (-1, -2) if x.shape[2] == 1 else (-2, -1)
    kernel_size = expand_to_pair(layer.kernel_size)
    strides = expand_to_pair(layer.stride)
    if x.shape[unit_axis] != 1 or kernel_size[unit_axis] != 1:
        return None
    width = kernel_size[time_axis]
    stride = strides[time_axis]
    output_length = (x.shape[time_axis] - width) // stride + 1
    # Every window is a union of blocks of this length, so the blocks are averaged first.
    block_length = math.gcd(width, stride) if output_length > MIN_BLOCKED_POOL_OUTPUTS else 1
    is_single_stage = block_length == width == stride
    if output_length < 1 or (output_length > MAX_DENSE_POOL_OUTPUTS and not is_single_stage):
        return None
    signals = x.flatten(2)
    if block_length > 1:
        pooled_samples = signals[..., : (output_length - 1) * stride + width]
        row_length = block_length * math.gcd(pooled_samples.numel() // block_length, POOL_BLOCKS_PER_ROW)
        signals = pooled_samples.reshape(-1, row_length) @ _build_pooling_matrix(row_length, block_length, block_length)
        signals = signals.view(*x.shape[:2], -1)
    if not is_single_stage:
        signals = signals @ _build_pooling_matrix(signals.shape[-1], width // block_length, stride // block_length)
    return signals.unsqueeze(unit_axis)


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # the cached tensor is also used in training
def _build_pooling_matrix(sample_count: int, width: int, stride: int) -> Tensor:
    """Return the weights (sample, output) of average pooling."""
    offsets = torch.arange(sample_count)[:, None] - torch.arange(0, sample_count - width + 1, stride)
    return ((offsets >= 0) & (offsets < width)) / width


class _Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> Tensor:
        return torch.addcmul(output_gradient.new_zeros(()), output_gradient, *ctx.saved_tensors, value=2)


class _Elu(torch.autograd.Function):
    """ELU that saves its exponential, which is also its derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        derivative = x.clamp_max(0).mul_(LOG2_E).exp2_()
        ctx.save_for_backward(derivative)
        output = derivative - 1
        return output.clamp_min_(x)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> Tensor:
        return output_gradient * ctx.saved_tensors[0]


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: nn.BatchNorm2d) -> Tensor:
        sample_count = x.numel() // x.shape[1]
        mean = x.flatten(2).sum(2).sum(0) / sample_count
        centered = x - mean[:, None, None]
        variance = torch.linalg.vector_norm(centered.flatten(2), dim=2).square_().sum(0) / sample_count
        _update_running_statistics(layer, mean, variance, sample_count)
        inverse_std = (variance + layer.eps).rsqrt()
        ctx.save_for_backward(x, weight, mean, inverse_std)
        return centered.mul_((weight * inverse_std)[:, None, None]).add_(bias[:, None, None])

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, inverse_std = ctx.saved_tensors
        gradients = torch.ops.aten.native_batch_norm_backward(
            output_gradient.contiguous(), x, weight, None, None, mean, inverse_std, True, 0.0, [True] * 3
        )
        return *gradients, None
