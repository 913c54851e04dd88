"""Classifiers of spatial covariance matrices."""

from eegboard.methods.zoo.covariance.csp import csp_lda
from eegboard.methods.zoo.covariance.filter_bank import filterbank_tangent
from eegboard.methods.zoo.covariance.tangent_space import tangent_lr

__all__ = ["csp_lda", "filterbank_tangent", "tangent_lr"]
