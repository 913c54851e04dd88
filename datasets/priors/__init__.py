"""Priors: the features that a frozen encoder computes from videos, images, texts or sounds."""

from eegboard.datasets.priors.prior import Prior, check_prior_coverage
from eegboard.datasets.priors.prior_file import read_prior, write_prior

__all__ = ["Prior", "check_prior_coverage", "read_prior", "write_prior"]
