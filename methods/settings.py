"""Conversion of `--set KEY=VALUE` to each method's complete settings."""

import ast
import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.methods.contract import Method, Settings

TYPE_BY_DEFAULT_TYPE = {bool: bool, int: int | float, float: float, str: str, tuple: tuple, list: list}
SEQUENCE_ERROR_TYPES = ("list_type", "tuple_type", "sequence_str")  # pydantic's errors for a value that is no sequence


def resolve_settings(methods: Sequence[Method], overrides: Settings) -> list[dict[str, Any]]:
    """Return each method's settings, defaults included.

    Parameters
    ----------
    methods : sequence of Method
    overrides : mapping
        A key KEY applies to every method that has that setting, and a key METHOD.KEY applies to one method.
    """
    plain_keys = [name for method in methods for name in method.parameters]
    qualified_keys = [f"{method.name}.{name}" for method in methods for name in method.parameters]
    for key in overrides:
        if key not in plain_keys and key not in qualified_keys:
            raise build_unknown_name_error("setting", key, qualified_keys if "." in key else plain_keys)
    return [
        {name: _resolve_value(method, parameter, overrides) for name, parameter in method.parameters.items()}
        for method in methods
    ]


def get_expected_type(parameter: inspect.Parameter) -> Any:
    """Return the annotated type of `parameter` or, without a usable annotation, the type that its default implies."""
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str) or "ForwardRef" in repr(annotation):
        return TYPE_BY_DEFAULT_TYPE.get(type(parameter.default), Any)
    return annotation


def _resolve_value(method: Method, parameter: inspect.Parameter, overrides: Settings) -> Any:
    for key in (f"{method.name}.{parameter.name}", parameter.name):
        if key in overrides:
            return _convert_value(overrides[key], parameter, method.name)
    if parameter.default is parameter.empty:
        raise InputError(f"{method.name} has no default for {parameter.name}. Give one with --set {parameter.name}=...")
    return parameter.default


def _convert_value(value: Any, parameter: inspect.Parameter, method_name: str) -> Any:
    """Return the first reading of `value` that has the parameter's type."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    if _is_stored_default(value, parameter.default):
        return parameter.default
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    adapter = TypeAdapter(get_expected_type(parameter), config=config)
    errors = []
    for reading in _list_readings(value, parameter):
        try:
            return adapter.validate_python(reading)
        except ValidationError as error:
            errors += error.errors()
    cause = next((error for error in errors if error["type"] not in SEQUENCE_ERROR_TYPES), errors[0])
    raise InputError(f"{method_name}: {parameter.name}={value} is refused. {cause['msg']}.")


def _is_stored_default(value: Any, default: Any) -> bool:
    """Return whether `value` is `default`, possibly as JSON stores it, with lists in place of tuples."""
    if type(value) in (list, tuple) and type(default) in (list, tuple):
        return len(value) == len(default) and all(map(_is_stored_default, value, default))
    return type(value) is type(default) and isinstance(value, str | int | float | None) and value == default


def _list_readings(value: Any, parameter: inspect.Parameter) -> list[Any]:
    """Return the values that `value` may stand for, in order of precedence."""
    if not isinstance(value, str):
        return [value, [value]] if isinstance(value, int | float) else [value]
    texts = [text.strip() for text in value.strip().strip("[]()").split(",") if text.strip()]
    items = [_parse_literal(text) for text in texts]
    literal = _parse_literal(value)
    default = parameter.default
    expected_type = get_expected_type(parameter)
    if isinstance(default, str) and expected_type is not Any:
        return [value, literal, items, texts]
    if isinstance(default, list | tuple) and default and all(isinstance(item, str) for item in default):
        if isinstance(literal, list) or literal is None:
            return [literal, texts]
        return [[item if isinstance(item, str) else text for item, text in zip(items, texts, strict=True)], literal]
    if expected_type is Any and not isinstance(default, str) and literal is value and len(texts) > 1:
        return [items]
    return [literal, value, items, texts]


def _parse_literal(text: str) -> Any:
    """Return the value of a JSON or Python literal, or `text` if it is neither."""
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError):
        if not text.replace("_", "").isdecimal():  # 1_2 is a name, although Python reads it as 12
            return ast.literal_eval(text)
    return text
