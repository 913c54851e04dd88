"""The mean and variance of filtered signals, computed without filtering them.

The energy of a full convolution with the kernel w is w'Rw, where R is the Toeplitz matrix of the lag sums of the
signals. The outputs that a shorter padding omits depend only on the ends of the signals, and are subtracted.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from eegboard._utils.private_api import get_tensor_version
from eegboard.methods.training.accelerated.convolution import Padding
from eegboard.methods.training.accelerated.depthwise import get_fft_length

SHARED_LAG_COUNT = 128  # kernels up to this length share the lag sums of a batch
TRIALS_PER_CHUNK = 8  # so that a chunk of spectra stays in the processor cache
MAX_GRAM_SAMPLES = 4096  # on a GPU; the cost of the Gram matrix is quadratic in the trial length


def compute_lag_sums(X: Tensor, lag_count: int = SHARED_LAG_COUNT) -> Tensor:
    """Compute the first and second moments of each trial, summed over its channels.

    Parameters
    ----------
    X : Tensor of shape (trial, channel, time)
    lag_count : int
        Number of lags, starting at zero.

    Returns
    -------
    Tensor of shape (trial, 1 + lag_count)
        The sum of x[t], followed by the sum of x[t] x[t + lag] for each lag, in float64.
    """
    fft_length = get_fft_length(X.shape[-1] + lag_count)
    chunks = []
    for trials in X.split(TRIALS_PER_CHUNK):
        spectra = torch.view_as_real(torch.fft.rfft(trials, fft_length))
        sample_sums = spectra[:, :, 0, 0].sum(1, keepdim=True)
        power = spectra.square_().sum(1).double().sum(-1)
        chunks.append(torch.cat([sample_sums, torch.fft.irfft(power, fft_length)[:, :lag_count]], dim=1))
    return torch.cat(chunks)


@dataclass
class _RegisteredBatch:
    """A batch whose lag sums are computed at most once, for all branches of a network."""

    tensor: "weakref.ref[Tensor]"
    version: int
    compute_sums: Callable[[], Tensor]
    sums: Tensor | None = None

    def matches_tensor(self, x: Tensor) -> bool:
        batch = self.tensor()
        return batch is not None and get_tensor_version(batch) == self.version and x.is_set_to(batch)


_registered_batch: _RegisteredBatch | None = None


def register_lag_sums(batch: Tensor, compute_sums: Callable[[], Tensor]) -> None:
    """Register a cheap way to obtain the lag sums of the current batch.

    Parameters
    ----------
    batch : Tensor of shape (trial, channel, time)
        The registration expires when this tensor is modified, or another is registered.
    compute_sums : callable
        Returns `compute_lag_sums(batch).sum(0)`. It is called only if a layer needs the result.
    """
    global _registered_batch
    _registered_batch = _RegisteredBatch(weakref.ref(batch), get_tensor_version(batch), compute_sums)


def sum_filtered_outputs(x: Tensor, weight: Tensor, padding: Padding) -> tuple[Tensor, Tensor]:
    """Sum the outputs of a temporal convolution, and their squares, over trials, channels and time.

    Parameters
    ----------
    x : Tensor of shape (batch, channel, time)
        The input of the convolution. No gradient is propagated to it.
    weight : Tensor of shape (filter, tap)
    padding : tuple of int
        Zeros added before and after each signal, in samples. Both are less than the number of taps.

    Returns
    -------
    total, energy : Tensor of shape (filter,)
        The sums of the outputs and of their squares, in float64.
    """
    if not x.is_cpu and x.shape[2] <= MAX_GRAM_SAMPLES:
        return _sum_outputs_by_gram_matrix(x, weight.double(), padding)
    return _sum_outputs_by_lags(x, weight.double(), padding)


def _sum_outputs_by_gram_matrix(x: Tensor, weight: Tensor, padding: Padding) -> tuple[Tensor, Tensor]:
    """Return the sums of the outputs and of their squares, with few kernel launches."""
    tap_count = weight.shape[1]
    signals = functional.pad(x.flatten(0, 1), padding)
    padded_length = signals.shape[1]
    output_length = padded_length - tap_count + 1
    gram_matrix = signals.T @ signals
    diagonals = gram_matrix.as_strided((tap_count, tap_count, output_length), (padded_length, 1, padded_length + 1))
    window_products = diagonals.sum(2, dtype=torch.float64)
    window_sums = signals.sum(0).unfold(0, output_length, 1).sum(1, dtype=torch.float64)
    return weight @ window_sums, (weight @ window_products * weight).sum(1)


def _sum_outputs_by_lags(x: Tensor, weight: Tensor, padding: Padding) -> tuple[Tensor, Tensor]:
    """Return the sums of the outputs and of their squares, with few arithmetic operations."""
    tap_count = weight.shape[1]
    lag_sums = _get_batch_lag_sums(x, tap_count)
    tap_indices = torch.arange(tap_count, device=x.device)
    lags = (tap_indices[:, None] - tap_indices).abs()
    total = weight.sum(1) * lag_sums[0]
    energy = (weight @ lag_sums[1:][lags] * weight).sum(1)

    signals = x.flatten(0, 1)
    omitted_before = tap_count - 1 - padding[0]
    omitted_after = tap_count - 1 - padding[1]
    for omitted_count, edge_samples, kernel in (
        (omitted_before, signals[:, :omitted_before], weight),
        (omitted_after, signals[:, -omitted_after:].flip(1), weight.flip(1)),
    ):
        if omitted_count:
            padded_kernel = functional.pad(kernel[:, -omitted_count:], (0, omitted_count - 1))
            edge_response = padded_kernel.unfold(1, omitted_count, 1)[..., : edge_samples.shape[1]]
            total = total - edge_response.sum(1) @ edge_samples.sum(0).double()
            energy = energy - (edge_response @ (edge_samples.T @ edge_samples).double() * edge_response).sum((1, 2))
    return total, energy


def _get_batch_lag_sums(x: Tensor, lag_count: int) -> Tensor:
    batch = _registered_batch
    if lag_count > SHARED_LAG_COUNT or batch is None or not batch.matches_tensor(x):
        return compute_lag_sums(x, lag_count).sum(0)
    if batch.sums is None:
        batch.sums = batch.compute_sums()
    return batch.sums
