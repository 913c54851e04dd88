"""The declaration of the contrastive baseline for zero-shot decoding."""

from typing import Annotated

from annotated_types import Ge, Gt

from eegboard.methods.components.stimuli import RetrievalModel
from eegboard.methods.contract import Count, Natural, TrainingSet, method


@method(priors=("image",))
def contrastive(
    train: TrainingSet,
    epochs: Count = 50,
    batch_size: Annotated[int, Ge(2)] = 256,  # the loss compares the trials of a batch
    patience: Natural = 10,
    augment: bool = False,
    lr: Annotated[float, Gt(0)] = 1e-3,
    width: Count = 256,
) -> RetrievalModel:
    """A small residual encoder of EEG, aligned with image features by a symmetric InfoNCE loss.

    Parameters
    ----------
    train : TrainingSet
    epochs, batch_size, patience, lr
        See `TrainingConfig`.
    augment : bool
        Whether to add white noise with the signal's variance to each training batch.
    width : int
        The dimension of the shared embedding space.

    Returns
    -------
    RetrievalModel
    """
    from eegboard.methods.training.trainer import TrainingConfig
    from eegboard.methods.zoo.contrastive.aligner import fit_aligner

    config = TrainingConfig(epochs=epochs, batch_size=batch_size, patience=patience, lr=lr)
    return fit_aligner(train, config, width, augment)
