"""The chance-level control."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Names, Signals
from eegboard.methods.components.random_generators import compute_trial_fingerprints, create_trial_generators
from eegboard.methods.contract import Model, TrainingSet, method


@dataclass
class RandomClassifier:
    """Draws each trial's class probabilities from a flat Dirichlet distribution.

    Attributes
    ----------
    classes_ : ndarray of str, shape (n_classes,)
    seed : int
    """

    classes_: Names
    seed: int

    def predict_proba(self, fingerprints: NDArray[np.float32]) -> NDArray[np.float64]:
        """Map fingerprints (n_trials, n_bytes) to random probabilities (n_trials, n_classes)."""
        concentration = np.ones(len(self.classes_))
        return np.array([rng.dirichlet(concentration) for rng in create_trial_generators(fingerprints, self.seed)])


def _extract_fingerprints(X: Signals, sfreq: float, channels: tuple[str, ...]) -> NDArray[np.uint8]:
    return compute_trial_fingerprints(X)


@method(control=True, zero_shot=True, transform=_extract_fingerprints, version=2)
def chance(train: TrainingSet) -> Model:
    """Control: random scores.

    Parameters
    ----------
    train : TrainingSet
        Only its candidate classes and its seed are used.

    Returns
    -------
    RandomClassifier
    """
    return RandomClassifier(train.candidates, train.seed)
