"""The settings that all networks share. Importing this module does not import torch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from annotated_types import Ge

from eegboard.methods.contract import Count, InputSpec, Method, Natural, Settings, method

NonNegativeFloat = Annotated[float, Ge(0)]


def declare_network_method(
    patience: int,
    augment: bool | None,
    lr: float | None = None,
    weight_decay: float | None = None,
    epochs: int | None = 100,
    mirror: bool = False,
    **declarations: Any,
) -> Callable[[Callable[..., Any]], Method]:
    """Return a decorator like `method`, for a fit function that also receives the shared settings as keywords.

    The shared settings are `epochs`, `batch_size`, `patience`, `augment`, `mirror` and `accelerate`.

    Parameters
    ----------
    patience : int
        Default of the setting `patience`, in epochs.
    augment : bool or None
        Default of the setting `augment`.
    lr, weight_decay : float, optional
        If not None, the method also has a setting of this name, with this default.
    epochs : int or None
        Default of the setting `epochs`. With None, the number follows from `TrainingConfig.target_steps`.
    mirror : bool
        Default of the setting `mirror`.
    **declarations
        Fields of `Method`.

    Returns
    -------
    callable
        Maps a fit function to a `Method`.
    """
    shared_settings: dict[str, tuple[Any, Any]] = {
        "epochs": (Count if epochs else Count | None, epochs),
        "batch_size": (Count, 32),
        "patience": (Natural, patience),
        "augment": (bool | None, augment),
        "mirror": (bool, mirror),
        "accelerate": (bool, True),
    }
    if lr is not None:
        shared_settings["lr"] = (NonNegativeFloat, lr)
    if weight_decay is not None:
        shared_settings["weight_decay"] = (NonNegativeFloat, weight_decay)
    shared_parameters = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation, default=default)
        for name, (annotation, default) in shared_settings.items()
    ]

    def declare_method(fit: Callable[..., Any]) -> Method:
        train_parameter, *fit_parameters = signature(fit).parameters.values()
        specific_parameters = [parameter for parameter in fit_parameters if parameter.name not in shared_settings]
        fit_with_defaults: Any = partial(fit, **{parameter.name: parameter.default for parameter in shared_parameters})
        fit_with_defaults.__signature__ = Signature([train_parameter, *shared_parameters, *specific_parameters])
        return replace(method(fit, **declarations), fit=fit_with_defaults)

    return declare_method


def describe_development_data(input_spec: InputSpec, settings: Settings) -> str:
    """Return the caveat of the built-in networks, whose fixed schedule was selected on real test scores."""
    return "defaults tried on PhysioNet subjects 1-50"


def declare_baseline_network(**declarations: Any) -> Callable[[Callable[..., Any]], Method]:
    """Return `declare_network_method` with the built-in networks' recipe: mirroring and a fixed schedule."""
    defaults: dict[str, Any] = {"epochs": None, "patience": 0, "augment": None, "mirror": True}
    defaults["precheck"] = describe_development_data
    return declare_network_method(**defaults | declarations)
