"""The filtering and resampling that a method declares. They are applied to each trial alone."""

from dataclasses import dataclass

import numpy as np

from eegboard.datasets.trials import Band, Signals


@dataclass(frozen=True)
class TrialPreprocessing:
    """A pass `band` and a sampling `rate`, both in Hz. None leaves either as the dataset has it.

    It needs no sample outside a trial, so a saved model reproduces it from the trials that `load_trials` gives.
    """

    band: Band | None = None
    rate: float | None = None

    def transform_trials(self, X: Signals, sfreq: float) -> Signals:
        """Return the trials `X`, of shape (n_trials, n_channels, n_times) and sampled at `sfreq`, preprocessed."""
        from eegboard.datasets.preprocessing.filtering import apply_bandpass, resample_signal

        filtered = apply_bandpass(X, sfreq, self.band).astype(np.float32, copy=False)
        return resample_signal(filtered, sfreq, self.rate or sfreq)
