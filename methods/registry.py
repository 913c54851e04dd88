"""Resolution of names, files and objects to methods."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.methods import zoo
from eegboard.methods.adapters.braindecode_network import build_braindecode_method
from eegboard.methods.adapters.discovery import SUFFIXES, find_defining_file_method, load_file_methods
from eegboard.methods.adapters.objects import build_mapping_methods, build_object_method
from eegboard.methods.contract import Method, TrainingSet
from eegboard.methods.zoo.foundation import FOUNDATION_METHODS

# These run when no method is named, each on the tasks that it applies to.
DEFAULT_METHODS = (
    "chance",
    "eye-channels",
    "tangent-lr",
    "csp-lda",
    "eegnet",
    "shallow-convnet",
    "ridge",
    "contrastive",
)
ENTRY_POINT_GROUP = "eegboard.methods"


@cache
def get_builtin_methods() -> dict[str, Method]:
    """Return the methods of `eegboard.methods.zoo`, by name."""
    modules = [import_module(module.name) for module in pkgutil.iter_modules(zoo.__path__, f"{zoo.__name__}.")]
    methods = [value for module in modules for value in vars(module).values() if isinstance(value, Method)]
    return {method.name: replace(method, origin=method.name) for method in methods}


def get_offline_methods() -> dict[str, Method]:
    """Return the built-in methods that need no pretrained weights, by name."""
    return {name: method for name, method in get_builtin_methods().items() if name not in FOUNDATION_METHODS}


def get_plugin_entry_points() -> dict[str, EntryPoint]:
    """Return the entry points of the methods that other packages register, by name. None is imported."""
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    return {plugin.name: plugin for plugin in plugins if plugin.name not in get_builtin_methods()}


def find_methods(name: str) -> list[Method]:
    """Return a built-in or installed method, `braindecode:NAME`, or the methods of a file or a directory."""
    if name in get_builtin_methods():
        return [get_builtin_methods()[name]]
    if name.startswith("braindecode:"):
        return [build_braindecode_method(name.removeprefix("braindecode:"))]
    if name.lower().endswith(SUFFIXES):
        return load_file_methods(Path(name))
    if entry_point := get_plugin_entry_points().get(name):
        return [_load_plugin_method(entry_point)]
    if name and Path(name).is_dir():
        return load_file_methods(Path(name))
    raise build_unknown_name_error("method", name, [*get_builtin_methods(), *get_plugin_entry_points()])


def convert_to_methods(value: Any) -> list[Method]:
    """Return the methods that a name, a path, a function, a pipeline, a torch module or a mapping stands for."""
    if isinstance(value, Mapping):
        return build_mapping_methods(value)
    if isinstance(value, str | Path):
        return find_methods(str(value))
    return [find_defining_file_method(value) or build_object_method(value)]


def load_methods(values: Sequence[Any]) -> list[Method]:
    """Return the methods of all `values`. A file or a plugin that cannot be loaded becomes a method that fails.

    Raises
    ------
    InputError
        If a value names nothing, or if no value can be loaded.
    """
    methods: list[Method] = []
    errors = []
    for value in values:
        try:
            methods += convert_to_methods(value)
        except InputError as error:
            name = str(value)
            if not isinstance(value, str | Path) or not (_is_method_path(name) or name in get_plugin_entry_points()):
                raise
            errors.append(error)
            methods.append(_build_failing_method(name, str(error)))
    if errors and len(errors) == len(values):
        raise errors[0]
    return methods


def _is_method_path(name: str) -> bool:
    path = Path(name)
    if path.is_dir():
        return bool(name) and any(path.glob("*.py"))
    return name.lower().endswith(SUFFIXES) and path.is_file()


def _load_plugin_method(entry_point: EntryPoint) -> Method:
    try:
        method = build_object_method(entry_point.load())
        file_name = import_module(entry_point.module).__file__
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{entry_point.name} ({entry_point.value}) cannot be loaded: {cause}") from error
    source = Path(file_name) if file_name else None
    return replace(method, name=entry_point.name, origin=entry_point.name, source=source)


def _build_failing_method(origin: str, cause: str) -> Method:
    def raise_load_error(train: TrainingSet) -> None:
        raise InputError(cause)

    return Method(raise_load_error, Path(origin).stem.replace("_", "-"), zero_shot=True, origin=origin)
