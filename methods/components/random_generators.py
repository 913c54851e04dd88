"""Random numbers for prediction, where a trial's scores must not depend on the other trials of its batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals

FINGERPRINT_BIT_COUNT = 128


def compute_trial_fingerprints(X: Signals) -> NDArray[np.uint8]:
    """Compute the sign of each trial's slope at evenly spaced samples, packed into bytes.

    Unlike a checksum, it almost never changes with the rounding errors by which libraries and processors differ.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)

    Returns
    -------
    ndarray of uint8, shape (n_trials, n_bytes)
    """
    samples = X.reshape(len(X), -1)
    indices = np.linspace(0, samples.shape[1] - 1, FINGERPRINT_BIT_COUNT, endpoint=False, dtype=int)
    next_indices = np.minimum(indices + 1, samples.shape[1] - 1)
    return np.packbits(samples[:, next_indices] > samples[:, indices], axis=1)


def create_trial_generators(fingerprints: NDArray[Any], seed: int) -> list[np.random.Generator]:
    """Create one random generator per trial, seeded by `seed` and that trial's fingerprint.

    Parameters
    ----------
    fingerprints : ndarray, shape (n_trials, n_bytes)
        The output of `compute_trial_fingerprints`, in any numeric dtype.
    seed : int

    Returns
    -------
    list of numpy.random.Generator
    """
    return [np.random.default_rng([seed, *fingerprint]) for fingerprint in fingerprints.astype(np.uint8).tolist()]
