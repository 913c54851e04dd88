"""The code and the state that decide a method's scores, for given settings."""

import os
import pickle
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from eegboard._utils.code.code_dependencies import CodeDependencies
from eegboard._utils.code.input_files import hash_named_files
from eegboard._utils.code.object_hash import compute_object_hash, get_plain_globals
from eegboard._utils.code.user_modules import USER_MODULE_PREFIX, get_file_code, get_function_code, unwrap_function
from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.fitting.search import SearchRange
from eegboard.methods.adapters.discovery import FileFunction
from eegboard.methods.contract import Method, Settings


@dataclass(frozen=True)
class MethodIdentity:
    """What a method runs, beyond its declared version.

    Attributes
    ----------
    code : CodeDependencies
        The modules of eegboard and of the user that it runs, and the libraries that they import.
    code_hash : str
        A hash of the user's code and objects, and of the files that the settings name; empty if there are none. It does
        not depend on paths, on comments or on eegboard's own modules, and is stored with the result.
    module_globals : dict
        The present values of the plain globals of the user's imported modules, by module name. A worker sets them, so
        that an assignment such as `config.CHANNELS = 1` in a script holds in the fold.
    """

    code: CodeDependencies
    code_hash: str
    module_globals: dict[str, dict[str, Any]]


def compute_method_identity(method: Method, settings: Settings) -> MethodIdentity:
    """Return the identity of `method` with `settings`.

    Raises
    ------
    InputError
        If the method or a setting is an object that cannot be sent to a worker process.
    """
    parameters = method.parameters
    objects: list[Any] = [
        value for name, value in settings.items() if value is not parameters[name].default and not _is_json(value)
    ]
    if method.has_user_code and not isinstance(method.fit, FileFunction):
        objects += [method.fit, method.transform, method.adapt_model]
    try:
        object_hash = compute_object_hash(objects)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        raise InputError(f"{method.name} cannot be sent to a worker process: {error}") from error
    module_globals = {}
    if not method.source:
        names = [name for name in object_hash.code.sources if not name.startswith(USER_MODULE_PREFIX)]
        module_globals = {name: get_plain_globals(sys.modules[name]) for name in names if name in sys.modules}
    code = object_hash.code | collect_method_code(method)
    hashes = sorted(code.user_files.values()) + hash_named_files([settings, method.estimator_parameters])
    if objects:
        hashes += [object_hash.state_hash, compute_object_hash(list(module_globals.values())).state_hash]
    return MethodIdentity(code, compute_hash(hashes) if hashes else "", module_globals)


def collect_method_code(method: Method) -> CodeDependencies:
    """Return the code of the method's file, and of the eegboard modules that implement or adapt it."""
    code = CodeDependencies()
    for function in filter(None, (method.fit, method.transform)):
        if getattr(unwrap_function(function), "__module__", "").startswith("eegboard."):
            code |= get_function_code(function)
    if method.source and method.source.suffix.lower() == ".py":
        code |= get_file_code(method.source)
    return code


def _is_json(value: Any) -> bool:
    """Return whether the stored settings show all of `value`."""
    if isinstance(value, dict):
        return all(map(_is_json, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_json, value))
    return value is None or isinstance(value, os.PathLike | SearchRange) or np.isscalar(value)
