"""The first layers of a network, which filter in time and mix channels. Both are linear, so they can be reordered.

A stem holds its input and the combined weights of the layers that have been applied so far. Its output, which has a
feature map for every channel and filter, is never computed if the next layer reduces it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eegboard.methods.training.accelerated.convolution import Padding, correlate_channels
from eegboard.methods.training.accelerated.depthwise import mix_and_filter_channels
from eegboard.methods.training.accelerated.moments import sum_filtered_outputs

TOEPLITZ_BLOCK_SAMPLES = 32  # outputs for each row of the Toeplitz product; longer blocks multiply more zeros
CHUNK_ELEMENTS = 2**18  # of activations, so that a chunk of trials stays in the processor cache


@dataclass(frozen=True)
class TemporalStem:
    """Temporal convolutions and batch norms, optionally followed by an ELU, applied to each channel separately.

    Parameters
    ----------
    x : Tensor of shape (batch, channel, time)
    kernels : Tensor of shape (filter, tap)
    bias : Tensor of shape (filter,)
    padding : tuple of int
        Zeros added before and after each signal, in samples.
    edges : tuple of two Tensors of shape (input + 1, filter, output), optional
        Affine maps from the first and last samples to further outputs, before and after those of `kernels`. The last
        row is the constant term. They represent the zero padding of a second convolution.
    has_elu : bool
    """

    x: Tensor
    kernels: Tensor
    bias: Tensor
    padding: Padding
    edges: tuple[Tensor, Tensor] | None = None
    has_elu: bool = False

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the output: (batch, filter, channel, time)."""
        output_length = self.x.shape[2] + sum(self.padding) - self.kernels.shape[1] + 1
        edge_length = sum(edge.shape[2] for edge in self.edges or ())
        return len(self.x), len(self.kernels), self.x.shape[1], output_length + edge_length

    def compute_output(self) -> Tensor:
        """Return the output (batch, filter, channel, time)."""
        padded = functional.pad(self.x, self.padding).unsqueeze(1)
        output = functional.conv2d(padded, self.kernels[:, None, None], self.bias)
        if self.edges:
            first, last = (torch.einsum("bci,ifo->bfco", samples, edge) for samples, edge in self._pair_edges(self.x))
            output = torch.cat([first, output, last], dim=3)
        return functional.elu(output) if self.has_elu else output

    def compute_moments(self) -> tuple[Tensor, Tensor, int]:
        """Return the mean and biased variance (filter,) of the output before any ELU, and its count for each filter."""
        total, energy = sum_filtered_outputs(self.x, self.kernels, self.padding)
        batch_size, _, channel_count, output_length = self.shape
        sample_count = batch_size * channel_count * output_length
        for samples, edge in self._pair_edges(self.x.flatten(0, 1)):
            unbiased_edge = torch.cat([edge[:-1], edge[-1:] - self.bias[:, None]]).double()
            gram_matrix = (samples.T @ samples).double()
            products = torch.einsum("ij,jfo->ifo", gram_matrix, unbiased_edge)
            total = total + products[-1].sum(1)
            energy = energy + (products * unbiased_edge).sum((0, 2))
        mean = total / sample_count
        variance = (energy / sample_count - mean.square()).clamp_min(0)
        return mean.float() + self.bias, variance.float(), sample_count

    def scale_output(self, gain: Tensor, shift: Tensor) -> "TemporalStem":
        """Return the stem whose output is `gain * output + shift`, for a `gain` and `shift` of shape (filter,)."""
        stem = replace(self, kernels=gain[:, None] * self.kernels, bias=torch.addcmul(shift, gain, self.bias))
        if not self.edges:
            return stem
        first, last = (_add_edge_constant(edge * gain[:, None], shift) for edge in self.edges)
        return replace(stem, edges=(first, last))

    def append_convolution(self, weight: Tensor, bias: Tensor, padding: Padding) -> "TemporalStem | None":
        """Return this stem followed by a temporal `weight` (output, filter, tap), or None if unsupported."""
        first_tap_count = self.kernels.shape[1]
        overlap = first_tap_count + weight.shape[2] - 2
        if self.edges or self.has_elu or self.x.shape[2] <= overlap:
            return None
        padded_weight = functional.pad(weight, (first_tap_count - 1, first_tap_count - 1))
        kernels = functional.conv1d(padded_weight, self.kernels.flip(1)[None]).squeeze(1)
        stem = TemporalStem(self.x, kernels, weight.sum(2) @ self.bias + bias, self.padding)
        if not any(padding):
            return stem
        if not all(padding):
            return None

        def build_edge(first_padding: Padding, second_padding: Padding) -> Tensor:
            impulses = torch.eye(overlap - sum(first_padding), device=weight.device)
            responses = functional.conv1d(functional.pad(impulses, first_padding)[:, None], self.kernels[:, None])
            responses = torch.cat([responses, self.bias[None, :, None].expand(1, -1, responses.shape[2])])
            return _add_edge_constant(functional.conv1d(functional.pad(responses, second_padding), weight), bias)

        edges = build_edge((self.padding[0], 0), (padding[0], 0)), build_edge((0, self.padding[1]), (0, padding[1]))
        return replace(stem, edges=edges)

    def mix_depthwise(self, mixing: Tensor) -> Tensor | None:
        """Apply a depthwise spatial weight (filter × depth, channel). Return (batch, filter × depth, time), or None."""
        if self.has_elu:
            is_supported = self.x.is_cpu and not self.edges and not self.x.requires_grad
            return self._mix_after_elu(mixing) if is_supported else None
        depth = len(mixing) // len(self.kernels)
        bias = self.bias.repeat_interleave(depth) * mixing.sum(1)
        output = mix_and_filter_channels(self.x, mixing, self.kernels.repeat_interleave(depth, 0), bias, self.padding)
        if not self.edges:
            return output
        first, last = (
            torch.einsum("bmi,imo->bmo", mixing @ samples, edge.repeat_interleave(depth, 1))
            for samples, edge in self._pair_edges(self.x)
        )
        return torch.cat([first, output, last], dim=2)

    def mix_dense(self, mixing: Tensor, bias: Tensor) -> Tensor | None:
        """Apply a spatial weight (output, filter, channel) and `bias`. Return (batch, output, time), or None."""
        if self.edges or self.has_elu:
            return None
        return correlate_channels(self.x, mixing.mT @ self.kernels, mixing.sum(2) @ self.bias + bias, self.padding)

    def _pair_edges(self, signals: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each edge map with its inputs: the first or last samples of `signals`, followed by 1."""
        if not self.edges:
            return []
        first, last = self.edges
        constant_column = signals.new_ones(*signals.shape[:-1], 1)
        first_samples = torch.cat([signals[..., : len(first) - 1], constant_column], dim=-1)
        last_samples = torch.cat([signals[..., signals.shape[-1] - len(last) + 1 :], constant_column], dim=-1)
        return [(first_samples, first), (last_samples, last)]

    def _mix_after_elu(self, mixing: Tensor) -> Tensor:
        """Filter by a Toeplitz product, apply the ELU and mix, for a few trials at a time."""
        batch_size, filter_count, channel_count, output_length = self.shape
        block_length = TOEPLITZ_BLOCK_SAMPLES
        block_count = math.ceil(output_length / block_length)
        window_length = block_length + self.kernels.shape[1] - 1
        padded_kernels = functional.pad(self.kernels, (block_length - 1, block_length - 1))
        toeplitz = padded_kernels.unfold(1, block_length, 1).flip(2)
        toeplitz = torch.cat([toeplitz, self.bias[:, None, None].expand(-1, 1, block_length)], dim=1)
        padded = functional.pad(self.x, (self.padding[0], self.padding[1] + block_count * block_length - output_length))
        windows = padded.unfold(2, window_length, block_length)
        trials_per_chunk = max(1, CHUNK_ELEMENTS // (filter_count * channel_count * output_length))
        output = _FilterEluMix.apply(windows, toeplitz, mixing.view(filter_count, -1, channel_count), trials_per_chunk)
        return output.view(len(mixing), batch_size, -1)[..., :output_length].transpose(0, 1).contiguous()


@dataclass(frozen=True)
class SpatialStem:
    """A convolution across all channels.

    Parameters
    ----------
    x : Tensor of shape (batch, channel, time)
    mixing : Tensor of shape (filter, channel)
    bias : Tensor of shape (filter,)
    """

    x: Tensor
    mixing: Tensor
    bias: Tensor

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the output: (batch, filter, 1, time)."""
        return len(self.x), len(self.mixing), 1, self.x.shape[2]

    def compute_output(self) -> Tensor:
        """Return the output (batch, filter, 1, time)."""
        return (self.mixing @ self.x + self.bias[:, None]).unsqueeze(2)

    def filter_dense(self, weight: Tensor, bias: Tensor) -> Tensor:
        """Apply an unpadded temporal `weight` (output, filter, tap) and `bias`. Return (batch, output, time)."""
        return correlate_channels(self.x, self.mixing.T @ weight, weight.sum(2) @ self.bias + bias)


def apply_combined_convolution(layer: Any, x: Tensor) -> Tensor | None:
    """Apply braindecode's `CombinedConv` to `x` (batch, 1, time, channel), or return None if unsupported."""
    kernels = layer.conv_time.weight.flatten(1)
    mixing = layer.conv_spat.weight.flatten(2)
    if x.ndim != 4 or x.shape[1] != 1 or x.shape[2] < kernels.shape[1] or x.shape[3] != mixing.shape[2]:
        return None
    stem = TemporalStem(x.squeeze(1).mT, kernels, get_bias_or_zeros(layer.conv_time.bias, kernels), (0, 0))
    output = stem.mix_dense(mixing, get_bias_or_zeros(layer.conv_spat.bias, mixing))
    return None if output is None else output.unsqueeze(3)


def get_bias_or_zeros(bias: Tensor | None, weight: Tensor) -> Tensor:
    """Return `bias`, or a zero for each output of `weight` if it is None."""
    return weight.new_zeros(len(weight)) if bias is None else bias


def _add_edge_constant(edge: Tensor, constant: Tensor) -> Tensor:
    return torch.cat([edge[:-1], edge[-1:] + constant[:, None]])


class _FilterEluMix(torch.autograd.Function):
    """Maps windows (batch, channel, block, sample), Toeplitz matrices (filter, sample + 1, output) and a mixing
    (filter, depth, channel) to (filter, depth, batch × block × output). The last Toeplitz row is the bias."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, toeplitz: Tensor, mixing: Tensor, trials_per_chunk: int) -> Tensor:
        filter_count, _, channel_count = mixing.shape
        ctx.activations = []
        outputs = []
        for chunk in windows.split(trials_per_chunk):
            filtered = torch.bmm(_gather_rows(chunk).expand(filter_count, -1, -1), toeplitz)
            negative_part = filtered.clamp_max(0).mul_(math.log2(math.e)).exp2_().sub_(1)
            activations = filtered.clamp_min_(negative_part).view(filter_count, channel_count, -1)
            ctx.activations.append(activations)
            outputs.append(torch.bmm(mixing, activations))
        ctx.trials_per_chunk = trials_per_chunk
        ctx.save_for_backward(windows, toeplitz, mixing)
        return torch.cat(outputs, dim=2)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[None, Tensor, Tensor, None]:
        windows, toeplitz, mixing = ctx.saved_tensors
        toeplitz_gradient = torch.zeros_like(toeplitz)
        mixing_gradient = torch.zeros_like(mixing)
        chunks = windows.split(ctx.trials_per_chunk)
        chunk_gradients = output_gradient.split(ctx.activations[0].shape[2], dim=2)
        for chunk, activations, gradient in zip(chunks, ctx.activations, chunk_gradients, strict=True):
            gradient = gradient.contiguous()
            mixing_gradient.baddbmm_(gradient, activations.mT)
            filtered_gradient = torch.bmm(mixing.mT, gradient)
            filtered_gradient.addcmul_(filtered_gradient, activations.clamp_max(0))  # the derivative is min(y, 0) + 1
            rows = _gather_rows(chunk)
            toeplitz_gradient.baddbmm_(
                rows.T.expand(len(mixing), -1, -1), filtered_gradient.view(len(mixing), len(rows), -1)
            )
        return None, toeplitz_gradient, mixing_gradient, None


def _gather_rows(windows: Tensor) -> Tensor:
    """Return the windows (batch, channel, block, sample) as rows (channel × batch × block, sample + 1), ending in 1."""
    return functional.pad(windows.transpose(0, 1), (0, 1), value=1.0).flatten(0, 2)
