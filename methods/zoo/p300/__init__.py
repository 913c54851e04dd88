"""Methods for the P300 and other event-related potentials."""

from eegboard.methods.zoo.p300.toeplitz import toeplitz_lda
from eegboard.methods.zoo.p300.xdawn import xdawn_lr

__all__ = ["toeplitz_lda", "xdawn_lr"]
