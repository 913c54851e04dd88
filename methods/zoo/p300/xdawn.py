"""Logistic regression on the tangent vectors of xDAWN covariances."""

import numpy as np
from numpy.typing import NDArray

from eegboard.datasets.trials import Signals
from eegboard.methods.components.covariances import MIN_VARIANCE, Matrices, estimate_oas_covariances
from eegboard.methods.components.paradigms import check_paradigm
from eegboard.methods.components.tangent_space import TangentSpaceClassifier
from eegboard.methods.contract import Count, InputSpec, Model, Settings, TrainingSet, method

DIAGONAL_LOADING = 1e-6  # relative to the mean variance; a flat channel or an average reference makes data singular


class XdawnModel:
    """The fitted model of `xdawn-lr`.

    Parameters
    ----------
    train : TrainingSet
    filter_count : int
        The maximum number of xDAWN filters for each class.
    """

    def __init__(self, train: TrainingSet, filter_count: int) -> None:
        from pyriemann.spatialfilters import Xdawn

        channel_count = train.X.shape[1]
        channel_means = train.X.mean(axis=(0, 2), dtype=np.float64)
        signal_covariance = np.zeros((channel_count, channel_count))
        for trial in train.X:
            centred = trial - channel_means[:, None]
            signal_covariance += centred @ centred.T
        signal_covariance /= train.X.size / channel_count
        mean_variance = np.trace(signal_covariance) / channel_count
        signal_covariance += (DIAGONAL_LOADING * mean_variance + MIN_VARIANCE) * np.eye(channel_count)

        classes = np.unique(train.y)
        class_means = np.stack([train.X[train.y == name].mean(axis=0, dtype=np.float64) for name in classes])
        xdawn = Xdawn(filter_count, baseline_cov=signal_covariance).fit(class_means, classes)
        self.spatial_filters = xdawn.filters_
        self.filtered_means = xdawn.evokeds_
        self.classifier = TangentSpaceClassifier(self._estimate_covariances(train.X), train)
        self.classes_ = self.classifier.classes_

    def predict_proba(self, X: Signals) -> NDArray[np.float64]:
        """Map trials (n_trials, n_channels, n_times) in µV to probabilities (n_trials, n_classes)."""
        return self.classifier.predict_proba(self._estimate_covariances(X))

    def _estimate_covariances(self, X: Signals) -> Matrices:
        """Estimate the covariance of each filtered trial stacked under the filtered class means."""
        filtered_trials = self.spatial_filters.astype(np.float32) @ X
        filtered_means = np.broadcast_to(self.filtered_means, filtered_trials.shape)
        stacked = np.concatenate([filtered_means, filtered_trials], axis=1, dtype=np.float32)
        return estimate_oas_covariances(stacked)[:, None]


def _check_task(input_spec: InputSpec, settings: Settings) -> None:
    check_paradigm(input_spec, "p300")


@method(precheck=_check_task, reference="Rivet et al. 2009, IEEE Trans. Biomed. Eng. 56(8)")
def xdawn_lr(train: TrainingSet, filters: Count = 4) -> Model:
    """Logistic regression on xDAWN covariances, in the tangent space at their Riemannian mean.

    Parameters
    ----------
    train : TrainingSet
    filters : int
        The number of xDAWN filters for each class. At most one per channel is used.

    Returns
    -------
    XdawnModel
    """
    return XdawnModel(train, filters)
