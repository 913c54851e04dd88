"""Preprocessing of trials into the view matrix, and the definition of its three views."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d
from scipy.signal.windows import gaussian

from eegboard.datasets.trials import Rows, Signals

FloatArray = NDArray[np.float32]
AxisOrder = tuple[int, int, int, int]

TRIAL, CHANNEL, TIME, WINDOW = range(4)  # the axes of the view matrix
# Each view is a stack of frames: (trial, frame, row, column).
VIEWS: tuple[AxisOrder, ...] = (
    (TRIAL, WINDOW, CHANNEL, TIME),
    (TRIAL, TIME, CHANNEL, WINDOW),
    (TRIAL, CHANNEL, WINDOW, TIME),
)
BATCH_SIZE = 256


@dataclass(frozen=True)
class ViewPreprocessor:
    """The steps between the band-pass filter, which the harness applies to each trial, and the views.

    Attributes
    ----------
    sfreq : float
        The sampling rate in Hz.
    mains_hz : float
        The frequency of the notch filter. 0 disables it.
    sigma_ms : float
        The standard deviation of the Laplacian of Gaussian.
    window_count : int
    overlap : float
        The fraction of a window that it shares with the next.
    """

    sfreq: float
    mains_hz: float = 60.0
    sigma_ms: float = 10.0
    window_count: int = 32
    overlap: float = 0.5

    def filter_trials(self, X: Signals) -> Signals:
        """Apply the notch filter and the Laplacian of Gaussian to trials (n_trials, n_channels, n_times)."""
        sigma_samples = self.sigma_ms / 1000 * self.sfreq

        def filter_batch(batch: Signals) -> Signals:
            return apply_laplacian_of_gaussian(remove_line_noise(batch, self.sfreq, self.mains_hz), sigma_samples)

        return apply_in_batches(filter_batch, X)

    def compute_sample_indices(self, sample_count: int) -> Rows:
        """Compute the indices (window_length, window_count) of windows spread evenly over `sample_count` samples."""
        exact_length = sample_count / ((1 - self.overlap) * self.window_count)
        window_length = min(sample_count, math.ceil(round(exact_length, 6)))
        window_starts = np.linspace(0, sample_count - window_length, self.window_count).round().astype(np.intp)
        return np.arange(window_length)[:, None] + window_starts

    def build_view_matrix(self, X: Signals) -> FloatArray:
        """Map trials (n_trials, n_channels, n_times) to (n_trials, n_channels, window_length, window_count)."""
        return X.take(self.compute_sample_indices(X.shape[-1]), axis=-1)


def remove_line_noise(X: Signals, sfreq: float, mains_hz: float) -> Signals:
    """Subtract the least-squares sinusoid at the mains frequency. An IIR notch would ring for a whole segment.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    sfreq, mains_hz : float
        In Hz. `X` is returned unchanged unless ``0 < mains_hz < sfreq / 2``.

    Returns
    -------
    ndarray, shape (n_trials, n_channels, n_times)
    """
    if not 0 < mains_hz < sfreq / 2:
        return X
    phase = 2 * np.pi * mains_hz / sfreq * np.arange(X.shape[-1])
    basis = np.linalg.qr(np.stack([np.sin(phase), np.cos(phase)], axis=1)).Q.astype(np.float32)
    return np.asarray(X - X @ basis @ basis.T)


def apply_laplacian_of_gaussian(X: Signals, sigma_samples: float) -> Signals:
    """Compute the second difference along time after Gaussian smoothing, with odd reflection at the edges.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    sigma_samples : float
        The standard deviation of the Gaussian.

    Returns
    -------
    ndarray, shape (n_trials, n_channels, n_times)
    """
    smoothing_kernel = gaussian(2 * math.ceil(4 * sigma_samples) + 1, sigma_samples)
    kernel = np.convolve(smoothing_kernel / smoothing_kernel.sum(), [1, -2, 1])
    radius = len(kernel) // 2
    padded = np.pad(X, ((0, 0), (0, 0), (radius, radius)), mode="reflect", reflect_type="odd")
    return np.asarray(correlate1d(padded, kernel)[..., radius:-radius])


def apply_in_batches(function: Callable[[FloatArray], FloatArray], X: FloatArray) -> FloatArray:
    """Apply `function` to batches along the first axis of `X`, which bounds the size of its temporary arrays."""
    return np.concatenate([function(X[start : start + BATCH_SIZE]) for start in range(0, len(X), BATCH_SIZE)])
