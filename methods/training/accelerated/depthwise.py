"""Temporal convolutions that filter each feature map separately, through the FFT."""

import math
from functools import lru_cache
from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn

from eegboard.methods.training.accelerated.convolution import Padding, get_time_padding


def filter_feature_maps(x: Tensor, weight: Tensor, bias: Tensor | None, padding: Padding) -> Tensor:
    """Compute a depthwise `conv1d`.

    Parameters
    ----------
    x : Tensor of shape (batch, map, time)
    weight : Tensor of shape (map, tap)
    bias : Tensor of shape (map,) or None
    padding : tuple of int
        Zeros added before and after each signal, in samples.

    Returns
    -------
    Tensor of shape (batch, map, time + sum(padding) - tap + 1)
    """
    output = _CircularConvolution.apply(x, weight, padding)
    return output.contiguous() if bias is None else output + bias[:, None]


def mix_and_filter_channels(x: Tensor, mixing: Tensor, weight: Tensor, bias: Tensor, padding: Padding) -> Tensor:
    """Compute `filter_feature_maps(mixing @ x, weight, bias, padding)`, for `mixing` of shape (map, channel).

    With fewer channels than maps, the channels are mixed after their FFT, which halves the number of transforms.
    """
    if x.shape[1] < len(mixing) and not x.requires_grad:
        return _MixedCircularConvolution.apply(x, mixing, weight, padding) + bias[:, None]
    return filter_feature_maps(torch.bmm(mixing.expand(len(x), -1, -1), x), weight, bias, padding)


def apply_depthwise_convolution(conv: nn.Conv2d, x: Tensor) -> Tensor | None:
    """Apply a depthwise temporal `conv` to `x` (batch, map, 1, time), or return None if unsupported."""
    if not (conv.groups == conv.in_channels == conv.out_channels > 1 and x.ndim == 4 and x.shape[2] == 1):
        return None
    if conv.stride != (1, 1) or conv.dilation != (1, 1) or conv.padding_mode != "zeros":
        return None
    padding = get_time_padding(conv.kernel_size, conv.padding)
    if padding is None or x.shape[3] + sum(padding) < conv.kernel_size[1]:
        return None
    return filter_feature_maps(x.squeeze(2), conv.weight.flatten(1), conv.bias, padding).unsqueeze(2)


def get_fft_length(min_length: int) -> int:
    """Return an even length of at least `min_length` samples for which the FFT is fast."""
    return 2 * int(next_fast_len(math.ceil(min_length / 2), real=True))


class _CircularConvolution(torch.autograd.Function):
    """Circular convolution with enough padding to prevent wrap-around. Autograd's FFT gradients cost twice as much."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, padding: Padding) -> Tensor:
        tap_count = weight.shape[1]
        ctx.input_length = x.shape[-1]
        ctx.fft_length = get_fft_length(ctx.input_length + max(padding))
        basis, ctx.inverse_basis = _build_dft_bases(ctx.fft_length, tap_count, padding[0], x.device)
        spectrum = torch.fft.rfft(x, ctx.fft_length)
        response = weight.to(basis.dtype) @ basis.T
        ctx.save_for_backward(spectrum, response)
        output_length = ctx.input_length + sum(padding) - tap_count + 1
        return torch.fft.irfft(spectrum * response, ctx.fft_length)[..., :output_length]

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        spectrum, response = ctx.saved_tensors
        gradient_spectrum = torch.fft.rfft(output_gradient, ctx.fft_length)
        input_gradient = torch.fft.irfft(gradient_spectrum * response.conj(), ctx.fft_length)[..., : ctx.input_length]
        cross_spectrum = gradient_spectrum.conj_physical_().mul_(spectrum).sum(0)
        return input_gradient, (cross_spectrum @ ctx.inverse_basis).real, None


class _MixedCircularConvolution(torch.autograd.Function):
    """`_CircularConvolution` of `mixing @ x`, without a gradient for `x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mixing: Tensor, weight: Tensor, padding: Padding) -> Tensor:
        tap_count = weight.shape[1]
        ctx.fft_length = get_fft_length(x.shape[-1] + max(padding))
        basis, ctx.inverse_basis = _build_dft_bases(ctx.fft_length, tap_count, padding[0], x.device)
        channel_spectra = torch.view_as_real(torch.fft.rfft(x, ctx.fft_length)).flatten(2)
        mixed_spectra = torch.bmm(mixing.expand(len(x), -1, -1), channel_spectra)
        spectrum = torch.view_as_complex(mixed_spectra.unflatten(2, (-1, 2)))
        response = weight.to(basis.dtype) @ basis.T
        ctx.save_for_backward(channel_spectra, spectrum, weight)
        return torch.fft.irfft(spectrum * response, ctx.fft_length)[..., : x.shape[-1] + sum(padding) - tap_count + 1]

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[None, Tensor, Tensor, None]:
        channel_spectra, spectrum, weight = ctx.saved_tensors
        gradient_spectrum = torch.fft.rfft(output_gradient, ctx.fft_length)
        # By Parseval's theorem, the sum over time of gradient × input is a weighted sum over frequencies.
        weighted_response = (weight.to(spectrum.dtype) @ ctx.inverse_basis.T).conj_physical_()
        spectrum_gradient = torch.view_as_real(gradient_spectrum * weighted_response).flatten(2)
        mixing_gradient = torch.bmm(channel_spectra, spectrum_gradient.mT).sum(0).T
        cross_spectrum = gradient_spectrum.conj_physical_().mul_(spectrum).sum(0)
        return None, mixing_gradient, (cross_spectrum @ ctx.inverse_basis).real, None


@lru_cache(maxsize=32)
def _build_dft_bases(fft_length: int, tap_count: int, shift: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return two matrices (frequency, tap): from taps to their response, and from a one-sided spectrum to taps."""
    cycles = torch.outer(torch.arange(fft_length // 2 + 1), torch.arange(tap_count) - shift).double() / fft_length
    basis = torch.exp(2j * torch.pi * cycles).to(torch.complex64)
    inverse_basis = basis / fft_length
    inverse_basis[1:-1] *= 2
    return basis.to(device), inverse_basis.to(device)
