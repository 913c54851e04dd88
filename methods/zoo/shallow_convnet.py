"""braindecode's ShallowFBCSPNet on the shared trainer."""

from typing import Any

from eegboard.methods.contract import Model, TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network


@declare_baseline_network(
    lr=1e-3,
    weight_decay=0.01,
    version=2,
    reference="Schirrmeister et al. 2017, Hum. Brain Mapp. 38(11)",
)
def shallow_convnet(train: TrainingSet, **shared_settings: Any) -> Model:
    """Temporal and spatial filters, then the logarithm of their pooled power.

    Parameters
    ----------
    train : TrainingSet
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    Network
    """
    from braindecode.models import ShallowFBCSPNet

    from eegboard.methods.training.network import fit_network

    return fit_network(ShallowFBCSPNet, train, target_steps=2000, **shared_settings)
