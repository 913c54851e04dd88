"""A control that measures how much of a task can be decoded from eye movements."""

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import NotApplicable
from eegboard.datasets.trials import Signals
from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.contract import InputSpec, Model, Settings, TrainingSet, method

PERIOCULAR_CHANNELS = ("Fp1", "Fp2", "AF7", "AF8", "F7", "F8")
BIN_SECONDS = 0.2
L2_PENALTY = 100.0


def _check_channels(input_spec: InputSpec, settings: Settings) -> None:
    if not set(PERIOCULAR_CHANNELS) & set(input_spec.channels):
        raise NotApplicable(f"The data has none of the periocular channels {', '.join(PERIOCULAR_CHANNELS)}.")


def compute_bin_means(X: Signals, sfreq: float, bin_seconds: float = BIN_SECONDS) -> NDArray[np.float64]:
    """Average each channel over consecutive bins. An incomplete last bin is dropped.

    Parameters
    ----------
    X : ndarray, shape (n_trials, n_channels, n_times)
    sfreq : float
        The sampling rate in Hz.
    bin_seconds : float

    Returns
    -------
    ndarray, shape (n_trials, n_channels * n_bins)
    """
    bin_length = min(max(1, round(bin_seconds * sfreq)), X.shape[-1])
    sample_count = X.shape[-1] // bin_length * bin_length
    return np.asarray(X[..., :sample_count].reshape(len(X), -1, bin_length).mean(axis=-1, dtype=np.float64))


def _compute_periocular_features(X: Signals, sfreq: float, channels: tuple[str, ...]) -> NDArray[np.float64]:
    return compute_bin_means(X[:, np.isin(channels, PERIOCULAR_CHANNELS)], sfreq)


@method(control=True, precheck=_check_channels, transform=_compute_periocular_features, version=2)
def eye_channels(train: TrainingSet) -> Model:
    """Control: a linear model on the slow signal of the channels beside the eyes.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    sklearn.pipeline.Pipeline
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    class_weight = "balanced" if requires_balanced_classes(train) else None
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(alpha=L2_PENALTY, class_weight=class_weight))
    return pipeline.fit(train.X.astype(np.float64), train.y)
