"""Execution of a user's Python file as a module."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from inspect import isfunction, unwrap
from pathlib import Path
from types import ModuleType
from typing import Any

from eegboard._utils.code.code_dependencies import CodeDependencies, collect_code_dependencies
from eegboard._utils.code.python_source import read_source
from eegboard._utils.code.source_importer import ModuleSource, register_module_sources
from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard._utils.random_state import fork_global_generators

USER_MODULE_PREFIX = "eegboard_file_"

_LOADED_CODE: dict[Path, CodeDependencies] = {}  # each user's file as it was when it was executed


def load_python_file(path: Path) -> ModuleType:
    """Execute the file at `path` as a new module, which may import the modules beside it.

    Raises
    ------
    InputError
        If the file does not exist or raises an exception.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    resolved_path = path.resolve()
    module_name = USER_MODULE_PREFIX + compute_hash(str(resolved_path))
    code = collect_code_dependencies(resolved_path)
    code |= CodeDependencies(sources={module_name: ModuleSource(resolved_path, read_source(resolved_path))})
    register_module_sources(code.sources)
    if str(resolved_path.parent) not in sys.path:
        sys.path.append(str(resolved_path.parent))
    try:
        module = import_user_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from error
    # The file may have extended sys.path, so its imports are resolved again.
    _LOADED_CODE[resolved_path] = collect_code_dependencies(resolved_path) | code
    return module


def import_user_module(name: str) -> ModuleType:
    """Import the registered module `name`. Random numbers that its top level draws are the same at every import."""
    with fork_global_generators(seed=0):
        return import_module(name)


def get_file_code(path: Path) -> CodeDependencies:
    """Return the code of the file at `path`: as it was when `load_python_file` executed it, or else as it is now."""
    return _LOADED_CODE.get(path.resolve()) or collect_code_dependencies(path)


def get_function_code(function: Callable[..., Any]) -> CodeDependencies:
    """Return the code of the file that defines `function`. It is empty if there is no such file."""
    function = unwrap_function(function)
    if not isfunction(function) or not (path := Path(function.__code__.co_filename)).is_file():
        return CodeDependencies()
    if function.__module__.startswith(USER_MODULE_PREFIX):
        return get_file_code(path)
    return collect_code_dependencies(path)


def unwrap_function(function: Callable[..., Any]) -> Any:
    """Return the plain function behind partials, bound methods and decorators."""
    function = unwrap(function)
    while isinstance(function, partial):
        function = unwrap(function.func)
    return getattr(function, "__func__", function)
