"""A scikit-learn or skorch classifier, or a pipeline, as a method."""

import keyword
import math
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import numpy as np

from eegboard._utils.code.object_hash import compute_object_hash
from eegboard._utils.errors import InputError
from eegboard.datasets.trials import Names, Signals
from eegboard.methods.adapters.signatures import bind_fit_function, build_setting, is_plain_value
from eegboard.methods.contract import Method, Settings, TrainingSet, get_signature

MAX_LISTED_ITEMS = 8
FORWARDED_ATTRIBUTES = (
    "predict_proba",
    "decision_function",
    "get_params",
    "best_params_",
    "curves_",
    "n_parameters_",
    "embed",
    "anchors_",
)
SKORCH_DEFAULT_CALLBACK = re.compile(r"callbacks__(epoch_timer|train_loss|valid_loss|valid_acc|print_log)(__|$)")
SKORCH_CURVES = {"train_loss": "train_loss", "valid_loss": "validation_loss"}


def build_estimator_method(estimator: Any, name: str) -> Method:
    """Return a method that fits a clone of `estimator` on trials of shape (n_trials, n_channels, n_times)."""
    return Method(
        bind_fit_function(_fit_estimator, (estimator,), list_estimator_settings(estimator)),
        name,
        description=", ".join(get_step_names(estimator)),
        estimator_parameters=get_changed_parameters(estimator),
    )


def get_step_names(estimator: Any) -> list[str]:
    """Return the class name of each step of a pipeline, or of the estimator itself."""
    return [type(step).__name__ for _, step in getattr(estimator, "steps", [("", estimator)])]


def get_changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters of `estimator` and its parts that differ from their defaults, as JSON values by name."""
    parameters = estimator.get_params(deep=True)
    changed_parameters = {}
    for name, value in parameters.items():
        argument = _find_argument(estimator, parameters, name)
        if argument is None or argument.name == "steps":  # the steps of a pipeline are in its name
            continue
        description = _describe_parameter(value)
        if argument.default is argument.empty or description != _describe_parameter(argument.default):
            changed_parameters[name] = description
    return changed_parameters


def list_estimator_settings(estimator: Any) -> list[Parameter]:
    """Return a setting for each parameter of `estimator` that has a plain value, under its name in `set_params`."""
    parameters = estimator.get_params(deep=True)
    settings = []
    for name, value in parameters.items():
        argument = _find_argument(estimator, parameters, name)
        is_valid_name = name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name) and name != "train"
        is_pipeline_option = hasattr(estimator, "steps") and "__" not in name
        if argument is not None and is_valid_name and not is_pipeline_option and is_plain_value(value):
            settings.append(build_setting(name, value, _get_setting_type(value, argument.default)))
    return settings


def clone_with_settings(estimator: Any, settings: Settings) -> Any:
    """Return an unfitted copy of `estimator` in which `settings` replace its parameters."""
    from sklearn.base import clone

    parameters = estimator.get_params(deep=True)
    changed_settings = {name: value for name, value in settings.items() if repr(value) != repr(parameters[name])}
    estimator_clone = clone(estimator)
    if changed_settings:
        estimator_clone.set_params(**changed_settings)
    return estimator_clone


@dataclass
class IndexedClassifier:
    """An estimator that was fitted on class indices, with the names of its classes.

    Attributes
    ----------
    estimator : object
        The fitted estimator. Its scores and its optional outputs, such as `embed`, are available on this object.
    class_names : ndarray of str, of shape (n_classes,)
        The name of each class index.
    """

    estimator: Any
    class_names: Names

    @property
    def classes_(self) -> Names:
        """The class name of each column of the scores."""
        indices = getattr(self.estimator, "classes_", range(len(self.class_names)))
        return self.class_names[np.asarray(indices, dtype=int)]

    def predict(self, X: Signals) -> Names:
        """Return the predicted class name of each trial in `X`, of shape (n_trials, n_channels, n_times)."""
        return self.class_names[np.asarray(self.estimator.predict(X), dtype=int)]

    def __getattr__(self, name: str) -> Any:
        if name not in FORWARDED_ATTRIBUTES:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return getattr(self.estimator, name)


def _fit_estimator(estimator: Any, train: TrainingSet, /, **settings: Any) -> Any:
    """Fit on class names or, if the estimator rejects those, on their indices in alphabetical order."""
    class_names, class_indices = np.unique(train.y, return_inverse=True)
    if networks := _find_skorch_networks(estimator):
        is_binary = _has_base_class(networks[-1], "NeuralNetBinaryClassifier")
        targets = class_indices.astype(np.float32 if is_binary else np.int64)
        return _fit_skorch_estimator(clone_with_settings(estimator, settings), train.X, targets, class_names)
    checksum = _compute_checksum(train.X)
    try:
        return clone_with_settings(estimator, settings).fit(train.X, train.y)
    except Exception as error:  # libraries reject strings with many types of exception
        if isinstance(error, InputError | MemoryError) or _compute_checksum(train.X) != checksum:
            raise
        return IndexedClassifier(clone_with_settings(estimator, settings).fit(train.X, class_indices), class_names)


def _fit_skorch_estimator(estimator: Any, X: Signals, targets: Any, class_names: Names) -> IndexedClassifier:
    model = IndexedClassifier(estimator.fit(X, targets), class_names)
    for network in _find_skorch_networks(getattr(estimator, "best_estimator_", estimator)):
        if not getattr(network, "initialized_", False):  # an ensemble fits clones of it
            continue
        if not any(epoch.get("train_batch_count") for epoch in network.history):
            raise InputError(
                f"{type(network).__name__} took no training step on {len(X)} trials with "
                f"batch_size={network.batch_size} and max_epochs={network.max_epochs}. Set a smaller batch_size."
            )
        network.cuda_dependent_attributes_ = []  # skorch pickles those with torch, which rejects parametrized layers
        curves = {name: network.history[:, key] for key, name in SKORCH_CURVES.items() if key in network.history[-1]}
        parameter_count = sum(parameter.numel() for parameter in network.module_.parameters())
        vars(model).update(curves_=curves, n_parameters_=parameter_count)
    return model


def _compute_checksum(X: Signals) -> int:
    return zlib.crc32(np.ascontiguousarray(X).data)


def _find_skorch_networks(estimator: Any) -> list[Any]:
    return [part for part in (estimator, *estimator.get_params(deep=True).values()) if _is_skorch_network(part)]


def _is_skorch_network(value: Any) -> bool:
    return _has_base_class(value, "NeuralNet") and any(
        base.__module__.startswith("skorch.") for base in type(value).__mro__
    )


def _has_base_class(value: Any, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _find_argument(estimator: Any, parameters: Mapping[str, Any], name: str) -> Parameter | None:
    """Return the constructor argument behind the key `name` of `get_params`, or None for the name of a step."""
    if SKORCH_DEFAULT_CALLBACK.search(name):
        return None
    part_name, _, argument_name = name.rpartition("__")
    part = parameters.get(part_name, estimator)
    if _is_skorch_network(part) and (not part_name or part_name in parameters):
        signatures = [get_signature(base) for base in type(part).__mro__ if "__init__" in vars(base)]
        arguments = [signature.parameters.get(argument_name) for signature in signatures]
        return next(filter(None, arguments), None)
    owner_name = part_name.rpartition("__")[0]
    if part_name and _is_skorch_network(parameters.get(owner_name, estimator)):  # such as module__drop_prob
        return Parameter(argument_name, Parameter.KEYWORD_ONLY)
    return get_signature(type(part)).parameters.get(argument_name)


def _get_setting_type(value: Any, class_default: Any) -> Any:
    """Return the type that a setting accepts. In scikit-learn, 1 and 1.0 may differ, so neither is converted."""
    if isinstance(value, bool) and not isinstance(class_default, str):
        return bool
    if isinstance(value, int | float) and not isinstance(class_default, str | None):
        return int | float | None
    if isinstance(value, list | tuple) and isinstance(class_default, list | tuple):
        return type(value)
    return Any


def _describe_parameter(value: Any) -> Any:
    """Return a scalar as it is, and any other value as a short text that tells it from other values."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple) and len(value) <= MAX_LISTED_ITEMS:
        return [_describe_parameter(item) for item in value]
    is_callback = _has_base_class(value, "Callback")  # skorch does not list the parameters of a user's callbacks
    if hasattr(value, "get_params") and not isinstance(value, type) and not is_callback:  # those are listed separately
        return type(value).__name__
    name = getattr(value, "__name__", type(value).__name__)
    with suppress(TypeError):
        return f"{name}#{compute_object_hash(value).state_hash[:6]}"
    return name
