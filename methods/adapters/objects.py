"""Conversion of a function, a scikit-learn classifier or a torch module to a method."""

import inspect
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eegboard._utils.code.user_modules import unwrap_function
from eegboard._utils.errors import InputError
from eegboard.methods.adapters.estimator import build_estimator_method, get_step_names
from eegboard.methods.adapters.moabb_pipeline import build_pipeline_method
from eegboard.methods.adapters.torch_module import build_module_method
from eegboard.methods.contract import Method, method

ACCEPTED_FORMS = "a function of `train`, a scikit-learn pipeline, or a torch module"


def build_object_method(value: Any, name: str = "") -> Method:
    """Return `value` as a method. `name` is used for a classifier or a module; a function keeps its own name."""
    if isinstance(value, Method):
        return value
    if is_torch_module(value):
        module_type = value if isinstance(value, type) else type(value)
        return build_module_method(value, name or convert_to_kebab_case(module_type.__name__))
    if has_classifier_interface(value) and not isinstance(value, type):
        return build_estimator_method(value, name or "-".join(get_step_names(value)).lower())
    if callable(value) and inspect.isroutine(function := unwrap_function(value)):  # a partial has no name
        return replace(method(function), fit=value)
    raise InputError(f"{value!r:.80} is not a method. Give {ACCEPTED_FORMS}.")


def build_mapping_methods(values: Mapping[Any, Any]) -> list[Method]:
    """Return a method for each name and pipeline in `values`, or the method of a MOABB pipeline description."""
    if "paradigms" in values and "pipeline" in values:
        try:
            return [build_pipeline_method(values)]
        except ValueError as error:
            raise InputError(f"The pipeline description is invalid: {error}") from error
    if not values or not all(isinstance(name, str) and name.strip() for name in values):
        raise InputError(f"A dictionary of methods must have names as its keys, got {list(values)!r:.80}.")
    return [replace(build_object_method(value, name), name=name) for name, value in values.items()]


def is_torch_module(value: Any) -> bool:
    """Return whether `value` is an instance or a subclass of `torch.nn.Module`, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(value if isinstance(value, type) else type(value), torch.nn.Module)


def has_classifier_interface(value: Any) -> bool:
    """Return whether `value`, an instance or a class, has the methods of a scikit-learn classifier."""
    can_predict = any(hasattr(value, name) for name in ("predict", "predict_proba", "decision_function"))
    return can_predict and hasattr(value, "fit") and hasattr(value, "get_params")


def convert_to_kebab_case(name: str) -> str:
    """Convert a class name such as MyEEGNet to a method name such as my-eegnet."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", name).lower()
