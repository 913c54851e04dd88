"""Hashes of Python objects, such as a notebook's function, which hold state that no file shows."""

import dis
import hashlib
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from eegboard._utils.code.code_dependencies import CodeDependencies, collect_imported_code, is_library_path
from eegboard._utils.code.python_source import Import
from eegboard._utils.code.user_modules import USER_MODULE_PREFIX, get_file_code
from eegboard._utils.hashing import compute_hash
from eegboard._utils.serialization import Pickler

SCALAR_TYPES = (type(None), bool, int, float, complex, str)
IGNORED_INSTRUCTIONS = ("EXTENDED_ARG", "NOP")
# Special attributes hold docstrings, line numbers, annotations and caches; special methods are functions, and count.
SIGNIFICANT_CLASS_ATTRIBUTE_TYPES = (FunctionType, classmethod, staticmethod)


@dataclass(frozen=True)
class ObjectHash:
    """The hash of an object's code, closure and globals, and the modules that the object refers to."""

    state_hash: str
    code: CodeDependencies


def compute_object_hash(value: object) -> ObjectHash:
    """Hash `value` so that an equal object in another process has the same hash. Docstrings do not count.

    Raises
    ------
    TypeError
        If `value` cannot be pickled, and therefore cannot be sent to a worker.
    """
    describer = _ObjectDescriber()
    state_hash = compute_hash(describer.describe_value(value))
    code = collect_imported_code(sorted(describer.imports))
    for name in describer.file_modules:
        code |= get_file_code(_get_module_path(name))
    return ObjectHash(state_hash, code)


def get_plain_globals(module: ModuleType) -> dict[str, Any]:
    """Return the public globals of `module` that are numbers, strings, arrays or containers of those."""
    return {name: value for name, value in vars(module).items() if not name.startswith("_") and _is_plain(value)}


class _ObjectDescriber:
    """Converts an object to nested JSON values, without anything that differs from process to process."""

    def __init__(self) -> None:
        self.imports: set[Import] = set()
        self.file_modules: set[str] = set()
        self._visited: dict[int, tuple[int, object]] = {}  # holds each object, so that its id is not reused

    def describe_value(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is str and value.startswith(USER_MODULE_PREFIX) and value in sys.modules:
            return self._describe_module_name(value)
        if value_type in SCALAR_TYPES or isinstance(value, np.generic | PurePath):
            return repr(value)
        if value_type in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if value_type is tuple:
            return ["tuple", *map(self.describe_value, value)]
        if value_type in (set, frozenset):
            return sorted(compute_hash(self.describe_value(item)) for item in sorted(value, key=repr))
        if id(value) in self._visited:
            return ["reference", self._visited[id(value)][0]]
        self._visited[id(value)] = len(self._visited), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if type(value) is list:
            return ["list", *map(self.describe_value, value)]
        if type(value) is dict:
            return ["dict", *map(self.describe_value, value.items())]
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [value.dtype.str, value.shape, self.describe_value(content)]
        if torch and isinstance(value, torch.Tensor):
            content = value.detach().cpu().reshape(-1).view(torch.uint8).numpy()
            return [str(value.dtype), value.requires_grad, list(value.shape), self.describe_value(content)]
        if isinstance(value, ModuleType):
            return self._describe_module_name(value.__name__)
        if isinstance(value, CodeType):
            return self._describe_code(value)
        if isinstance(value, type | FunctionType) and _is_importable(value):
            return [self._describe_module_name(value.__module__), value.__qualname__]
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, type):
            return self._describe_class(value)
        return self._describe_instance(value)

    def _describe_module_name(self, name: str) -> str:
        """Record the import. A user's module has no name in the description, since that depends on how it is loaded."""
        if name.startswith(USER_MODULE_PREFIX):
            self.file_modules.add(name)
            return "local"
        self.imports.add((name, ()))
        has_file = getattr(sys.modules.get(name), "__file__", None) is not None
        is_local = has_file and name.partition(".")[0] != "eegboard" and not is_library_path(_get_module_path(name))
        return "local" if is_local else name

    def _describe_code(self, code: CodeType) -> Any:
        instructions = [step for step in dis.get_instructions(code) if step.opname not in IGNORED_INSTRUCTIONS]
        for previous, step in pairwise(instructions):
            if step.opname == "IMPORT_NAME" and step.argval:
                self.imports.add((step.argval, previous.argval or ()))
            elif previous.argval == "eegboard" and step.opname == "LOAD_ATTR":
                self.imports.add(("eegboard", (step.argval,)))
        steps = [(step.opname, step.argval) for step in instructions]
        return [self.describe_value(steps), code.co_exceptiontable.hex(), code.co_varnames]

    def _describe_function(self, function: FunctionType) -> Any:
        global_names = sorted(_find_global_names(function.__code__) & function.__globals__.keys())
        referenced_globals = {name: function.__globals__[name] for name in global_names}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = (function.__code__, function.__defaults__, function.__kwdefaults__, closure, referenced_globals)
        return self.describe_value((*parts, vars(function)))

    def _describe_class(self, class_type: type) -> Any:
        attributes = {
            name: attribute
            for name, attribute in vars(class_type).items()
            if not name.startswith(("__", "_abc_"))
            or (isinstance(attribute, SIGNIFICANT_CLASS_ATTRIBUTE_TYPES) and not name.startswith("__annotate"))
        }
        return [class_type.__name__, self.describe_value(class_type.__bases__), self.describe_value(attributes)]

    def _describe_instance(self, value: Any) -> Any:
        reducer = Pickler.dispatch_table.get(type(value))
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.nn.Module):  # a parametrized module refuses `__reduce_ex__`
            return self.describe_value((type(value), vars(value)))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # pickled by name, such as a built-in function
            return [self._describe_module_name(getattr(value, "__module__", None) or "builtins"), reduced]
        item_iterators = [list(items or ()) for items in reduced[3:5]]
        return self.describe_value((*reduced[:3], *item_iterators))


def _is_importable(value: type | FunctionType) -> bool:
    if value.__module__ == "builtins":
        return True
    target: Any = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        target = getattr(target, name, None)
    return target is value


def _find_global_names(code: CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _find_global_names(constant)
    return names - {"__name__"}


def _get_module_path(name: str) -> Path:
    return Path(str(sys.modules[name].__file__))


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_plain, value))
    return type(value) in SCALAR_TYPES or isinstance(value, np.ndarray | np.generic)
