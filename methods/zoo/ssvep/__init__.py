"""Methods for steady-state visual evoked potentials."""

from eegboard.methods.zoo.ssvep.canonical_correlation import cca, fbcca
from eegboard.methods.zoo.ssvep.task_related_components import trca

__all__ = ["cca", "fbcca", "trca"]
