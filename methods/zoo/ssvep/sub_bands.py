"""The filter bank that FBCCA and TRCA share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals

FILTER_ORDER = 4
CUTOFF_MARGIN_HZ = 2.0


@dataclass(frozen=True)
class HarmonicFilterBank:
    """Zero-phase high-pass filters, of which the n-th passes the n-th and higher harmonics of every stimulus.

    The dataset's band is the upper edge of every sub-band. Sub-bands above the Nyquist limit are omitted.

    Attributes
    ----------
    sfreq : float
        The sampling rate in Hz.
    lowest_stimulus_hz : float
    band_count : int
    """

    sfreq: float
    lowest_stimulus_hz: float
    band_count: int

    def iterate_sub_bands(self, X: Signals) -> Iterator[tuple[float, NDArray[np.float64]]]:
        """Filter trials into each sub-band.

        Parameters
        ----------
        X : ndarray, shape (n_trials, n_channels, n_times)

        Yields
        ------
        weight : float
            The weight ``n ** -1.25 + 0.25`` of the n-th sub-band, from Chen et al. 2015.
        filtered : ndarray, shape (n_trials, n_channels, n_times)
        """
        from scipy.signal import butter, sosfiltfilt

        padding_length = min(X.shape[-1] - 1, round(self.sfreq / 4))
        for harmonic in range(1, self.band_count + 1):
            harmonic_hz = harmonic * self.lowest_stimulus_hz
            if harmonic_hz >= self.sfreq / 2:
                return
            sections = butter(FILTER_ORDER, harmonic_hz - CUTOFF_MARGIN_HZ, "highpass", fs=self.sfreq, output="sos")
            yield harmonic**-1.25 + 0.25, sosfiltfilt(sections, X, padlen=padding_length)
