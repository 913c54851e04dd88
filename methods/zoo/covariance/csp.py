"""Common spatial patterns with linear discriminant analysis."""

import numpy as np

from eegboard.methods.components.class_weights import requires_balanced_classes
from eegboard.methods.components.covariances import Matrices
from eegboard.methods.contract import Count, Model, TrainingSet, method
from eegboard.methods.zoo.covariance.tangent_space import compute_trial_covariances


def _select_only_band(covariances: Matrices) -> Matrices:
    return covariances[:, 0].astype(np.float64)


@method(
    band=(8, 30),
    transform=compute_trial_covariances,
    version=2,
    reference="Ramoser et al. 2000, IEEE Trans. Rehabil. Eng. 8(4)",
)
def csp_lda(train: TrainingSet, filters: Count = 6) -> Model:
    """Linear discriminant analysis on the log-variance of common spatial patterns.

    Parameters
    ----------
    train : TrainingSet
        Its `X` is the output of `compute_trial_covariances`.
    filters : int
        The number of spatial filters.

    Returns
    -------
    sklearn.pipeline.Pipeline
    """
    from pyriemann.spatialfilters import CSP
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    class_count = len(np.unique(train.y))
    priors = np.full(class_count, 1 / class_count) if requires_balanced_classes(train) else None
    classifier = LinearDiscriminantAnalysis(priors=priors)
    pipeline = make_pipeline(FunctionTransformer(_select_only_band), CSP(filters), classifier)
    return pipeline.fit(train.X, train.y)
