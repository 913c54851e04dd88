"""A torch module, or its class, as a method on the shared trainer. Importing this module does not import torch."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any, Literal

from eegboard.methods.adapters.shape_arguments import AUTO, ConstructorArgument, list_constructor_arguments
from eegboard.methods.adapters.signatures import bind_fit_function, build_setting
from eegboard.methods.contract import Method, Model, Settings, TrainingSet
from eegboard.methods.training.shared_settings import declare_network_method

# The axes of a module's input after the batch axis. The first layout is that of the contract.
InputLayout = Literal[
    "channel-time", "1-channel-time", "time-channel", "1-time-channel", "channel-1-time", "channel-time-1", "flat"
]


def list_trainer_settings() -> list[Parameter]:
    """Return the settings of the shared trainer, with their defaults for a network that declares none."""

    @declare_network_method(patience=20, augment=False, lr=1e-3, weight_decay=0.01)
    def fit_placeholder(train: TrainingSet) -> None:
        pass

    return list(fit_placeholder.parameters.values())


def select_trainer_settings(settings: Settings) -> dict[str, Any]:
    """Return the keywords of `fit_network`: the trainer's entries of `settings`, and the defaults of the others."""
    return {setting.name: settings.get(setting.name, setting.default) for setting in list_trainer_settings()}


def build_module_method(module: Any, name: str) -> Method:
    """Return a method that builds the class `module` for each fold, or copies that instance with its weights."""
    module_type = module if isinstance(module, type) else type(module)
    settings = [
        *list_trainer_settings(),
        build_setting("input_layout", AUTO, Literal["auto"] | InputLayout),
        build_setting("logits", AUTO, Any),
    ]
    arguments = []
    if module is module_type:
        arguments = list_constructor_arguments(module_type, ["train", *(setting.name for setting in settings)])
    settings += [argument.setting for argument in arguments]
    description = (module_type.__doc__ or "").strip().partition("\n")[0]
    return Method(bind_fit_function(_fit_module, (module, arguments), settings), name, description=description)


def _fit_module(module: Any, arguments: Sequence[ConstructorArgument], train: TrainingSet, /, **settings: Any) -> Model:
    from eegboard.methods.adapters.module_interface import find_module_interface
    from eegboard.methods.adapters.module_wrapper import EmbeddingNetwork, has_embed_method
    from eegboard.methods.training.network import fit_network

    interface = find_module_interface(module, arguments, settings, train)
    network = fit_network(interface.build_module, train, **select_trainer_settings(settings))
    return EmbeddingNetwork(**vars(network)) if has_embed_method(module) else network
