"""braindecode's EEGNet on the shared trainer, with and without Euclidean alignment."""

from dataclasses import replace
from functools import partial
from typing import Any

from eegboard.methods.components.euclidean_alignment import AlignedModel, align_subjects
from eegboard.methods.contract import Model, TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network


@declare_baseline_network(
    lr=5e-3,
    weight_decay=0.01,
    version=2,
    reference="Lawhern et al. 2018, J. Neural Eng. 15(5)",
)
def eegnet(train: TrainingSet, **shared_settings: Any) -> Model:
    """A compact convolutional network: temporal, depthwise spatial and separable filters.

    Parameters
    ----------
    train : TrainingSet
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    Network
    """
    from braindecode.models import EEGNet

    from eegboard.methods.training.network import fit_network

    return fit_network(partial(EEGNet, batch_norm_momentum=0.1), train, **shared_settings)


@declare_baseline_network(
    lr=5e-3,
    weight_decay=0.01,
    version=2,
    adapts=True,
    reference="He and Wu 2020, IEEE Trans. Biomed. Eng. 67(2)",
)
def eegnet_aligned(train: TrainingSet, **shared_settings: Any) -> Model:
    """`eegnet` with Euclidean alignment of each person's trials, the test person's included.

    Parameters
    ----------
    train : TrainingSet
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    AlignedModel
    """
    network = eegnet(replace(train, X=align_subjects(train.X, train.subject)), **shared_settings)
    return AlignedModel(network, network.curves_, network.n_parameters_)
