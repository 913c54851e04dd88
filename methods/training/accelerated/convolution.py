"""Temporal convolutions from every input channel to every output, as matrix products of short spectra."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

Padding = tuple[int, int]  # samples before and after the signal
MAX_DIRECT_TAPS = 128  # channels × kernel length up to which the direct sum is faster
WINDOW_LENGTH_IN_KERNELS = 3  # longer windows overlap less, but their transform costs more


def correlate_channels(x: Tensor, weight: Tensor, bias: Tensor | None = None, padding: Padding = (0, 0)) -> Tensor:
    """Compute `conv1d` by the overlap-save method.

    Parameters
    ----------
    x : Tensor of shape (batch, channel, time)
    weight : Tensor of shape (output, channel, tap)
    bias : Tensor of shape (output,), optional
    padding : tuple of int
        Zeros added before and after each signal, in samples.

    Returns
    -------
    Tensor of shape (batch, output, time + sum(padding) - tap + 1)
    """
    output_count, channel_count, tap_count = weight.shape
    if channel_count * tap_count <= MAX_DIRECT_TAPS:
        return functional.conv1d(functional.pad(x, padding), weight, bias)
    output_length = x.shape[-1] + sum(padding) - tap_count + 1
    window_count = math.ceil(output_length / (WINDOW_LENGTH_IN_KERNELS * tap_count - tap_count + 1))
    window_length = 2 * math.ceil((output_length / window_count + tap_count - 1) / 2)
    hop_length = window_length - tap_count + 1
    basis = _build_fourier_basis(window_length, x.device)

    padded = functional.pad(x, (padding[0], padding[1] + window_count * hop_length - output_length))
    windows = padded.unfold(2, window_length, hop_length).transpose(0, 1).reshape(-1, window_length)
    spectra = (basis @ windows.T).view(window_length // 2, 2 * channel_count, -1)
    kernel_spectra = basis[:, :tap_count] @ weight.flatten(0, 1).T
    cosine, sine = kernel_spectra.view(-1, 2, output_count, channel_count).unbind(1)
    response = torch.cat([torch.cat([cosine, sine], 2), torch.cat([-sine, cosine], 2)], 1)
    output = (response @ spectra).view(window_length, -1).T @ (basis[:, :hop_length] * (2 / window_length))
    output = output.view(output_count, len(x), -1)[..., :output_length].transpose(0, 1).contiguous()
    return output if bias is None else output.add_(bias[:, None])


def expand_to_pair(size: int | Sequence[int]) -> tuple[int, ...]:
    """Return the size, stride or padding of a 2D layer with one value for each axis."""
    sizes = (size,) if isinstance(size, int) else tuple(size)
    return sizes * 2 if len(sizes) == 1 else sizes


def get_time_padding(kernel_size: Sequence[int], padding: Sequence[int] | str) -> Padding | None:
    """Return the padding of a 2D convolution whose kernel spans only the last axis, or None for any other."""
    row_count, tap_count = kernel_size
    if row_count != 1:
        return None
    if isinstance(padding, str):
        return ((tap_count - 1) // 2, tap_count // 2) if padding == "same" else (0, 0)
    row_padding, time_padding = padding
    return (time_padding, time_padding) if row_padding == 0 and time_padding < tap_count else None


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # the cached tensor is also used in training
def _build_fourier_basis(length: int, device: torch.device) -> Tensor:
    """Return a cosine and a sine row for each frequency, shifted by half a bin to exclude zero and Nyquist."""
    angles = torch.outer(torch.arange(length // 2) + 0.5, torch.arange(length)).double() * (2 * torch.pi / length)
    return torch.stack([angles.cos(), angles.sin()], 1).flatten(0, 1).float().to(device)
