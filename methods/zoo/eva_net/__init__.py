"""The declaration of EVA-Net. Its training is in submodules, so that listing methods does not import torch."""

from typing import Any

from eegboard.methods.contract import Count, InputSpec, Model, Settings, TrainingSet
from eegboard.methods.training.shared_settings import declare_baseline_network, describe_development_data
from eegboard.methods.zoo.conformer import conformer
from eegboard.methods.zoo.eva_net.priors import load_motor_prior

STAGE_STEPS = 1000


def _describe_prior(input_spec: InputSpec, settings: Settings) -> str:
    prior = load_motor_prior(settings["prior"], input_spec.classes)
    description = ", ".join(filter(None, [prior.note, prior.encoder]))
    return f"prior: {description}; {describe_development_data(input_spec, settings)}"


@declare_baseline_network(
    version=2,
    precheck=_describe_prior,
    reference="EVA-Net, arXiv 2606.01884",
    pretraining="none for EEG; its prior comes from a pretrained encoder",
)
def eva_net(
    train: TrainingSet,
    align_epochs: Count | None = None,
    classify_epochs: Count | None = None,
    prior: str = "video",
    prototype_head: bool = True,
    prototype_loss: bool = True,
    distillation: bool = True,
    balanced: bool = True,
    **shared_settings: Any,
) -> Model:
    """A Conformer aligned with videos of the movements, then classified by their prototypes.

    Parameters
    ----------
    train : TrainingSet
    align_epochs, classify_epochs : int or None
        The maximum numbers of epochs of the alignment and classification stages. With None, each stage has about
        `STAGE_STEPS` steps.
    prior : str
        ``"video"``, ``"text"``, ``"random"`` or the path of a prior file.
    prototype_head : bool
        Whether the classifier is a prototype head or a linear layer.
    prototype_loss, distillation : bool
        Whether the classification loss includes that term.
    balanced : bool
        Whether the alignment stage samples all classes equally often.
    **shared_settings
        The trainer's settings; see `declare_network_method`.

    Returns
    -------
    EvaNetwork
    """
    from eegboard.methods.training.trainer import TrainingConfig
    from eegboard.methods.zoo.eva_net.stages import EvaNetTrainer

    network = conformer(train, **shared_settings)
    config = TrainingConfig(
        batch_size=shared_settings["batch_size"],
        patience=shared_settings["patience"],
        target_steps=STAGE_STEPS,
        weight_decay=1e-3,
        min_steps=0,
        mixed_precision=True,
        cuda_graphs=shared_settings["accelerate"],
    )
    class_prior = load_motor_prior(prior, network.classes_, train.seed)
    trainer = EvaNetTrainer(network, train, class_prior, config, shared_settings["accelerate"])
    trainer.train_alignment(align_epochs, balanced)
    return trainer.train_classifier(classify_epochs, prototype_head, prototype_loss, distillation)
