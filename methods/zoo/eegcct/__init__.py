"""The declaration of EEGCCT. Its network is in a submodule, so that listing methods does not import torch."""

from functools import partial
from typing import Any

from eegboard.methods.contract import Count, Model, TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network


@declare_baseline_network(
    lr=1e-3, weight_decay=0.01, rate=80, version=2, reference="Keutayeva et al. 2024, Sci. Rep. 14:25775"
)
def eegcct(train: TrainingSet, blocks: Count = 3, heads: Count = 4, **shared_settings: Any) -> Model:
    """A compact convolutional transformer with sequence pooling, at 80 Hz.

    Parameters
    ----------
    train : TrainingSet
    blocks : int
        The number of transformer blocks.
    heads : int
        The number of attention heads in a block.
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    Network
    """
    from eegboard.methods.training.accelerated import has_bfloat16
    from eegboard.methods.training.network import fit_network
    from eegboard.methods.zoo.eegcct.network import EEGCCT

    use_bfloat16 = shared_settings["accelerate"] and has_bfloat16()
    build_module = partial(EEGCCT, blocks=blocks, heads=heads, bfloat16=use_bfloat16)
    return fit_network(build_module, train, pieces=3, target_steps=750, **shared_settings)
