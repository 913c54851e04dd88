"""Fit functions whose settings are the parameters of a user's estimator or network."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, Signature
from typing import Any


def bind_fit_function(
    fit: Callable[..., Any], arguments: Sequence[Any], settings: Sequence[Parameter]
) -> Callable[..., Any]:
    """Return `fit` with its leading `arguments` bound, and with the signature `(train, *settings)`."""
    bound_fit: Any = partial(fit, *arguments)
    bound_fit.__signature__ = Signature([Parameter("train", Parameter.POSITIONAL_ONLY), *settings])
    return bound_fit


def build_setting(name: str, default: Any, expected_type: Any) -> Parameter:
    """Return the description of a setting. With `Parameter.empty` as its `default`, the user must set it."""
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=expected_type)


def is_plain_value(value: Any) -> bool:
    """Return whether `value` is None, a finite number, a string, or a list or a tuple of those."""
    if type(value) in (list, tuple):
        return all(map(is_plain_value, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)
