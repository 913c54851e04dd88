"""braindecode's EEG Conformer on the shared trainer."""

from typing import Any

from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network

REFERENCE = "Song et al. 2023, IEEE Trans. Neural Syst. Rehabil. Eng. 31"


@declare_baseline_network(lr=1e-3, weight_decay=0.01, version=2, reference=REFERENCE)
def conformer(train: TrainingSet, augment: bool | None, accelerate: bool, **shared_settings: Any) -> Any:
    """A shallow convolutional tokenizer, then a six-block transformer.

    Parameters
    ----------
    train : TrainingSet
    augment, accelerate
        See `fit_network`.
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    Network
    """
    from braindecode.models import EEGConformer

    from eegboard.methods.training.network import build_network, fit_cached_stage, train_network
    from eegboard.methods.training.trainer import TrainingConfig

    config = TrainingConfig(target_steps=2000, cuda_graphs=accelerate, **shared_settings)
    network = build_network(EEGConformer, train, config, accelerate)
    # The weights are cached, because EVA-Net and each of its ablations start from them.
    settings = vars(config) | {"augment": augment, "accelerate": accelerate}
    network.curves_ = fit_cached_stage(
        network.module, train, settings, lambda: train_network(network, train, config, augment)
    )
    return network
