"""Detect changes of Python-side state, which a CUDA graph would not repeat when it is replayed."""

import io
import pickle
import random
import sys
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

MAX_COMPARED_ELEMENTS = 2**16  # larger host arrays are compared by address, not by value
# Code in these packages keeps no state between calls, other than caches and the state of the objects passed to it.
STATELESS_PACKAGES = tuple(
    f"{name}."
    for name in (
        *sys.stdlib_module_names,
        *("braindecode.models.base", "einops", "huggingface_hub", "mne", "numpy", "pandas", "pydantic"),
        *("scipy", "sklearn", "torch"),
        *("eegboard._utils", "eegboard.datasets", "eegboard.methods.contract"),
        *("eegboard.methods.training.accelerated", "eegboard.methods.training.stage_cache"),
    )
)


@dataclass(frozen=True)
class HostState:
    """A snapshot that equals another if no Python-side state changed between the two."""

    objects: bytes
    random_generators: bytes
    # Holding the storages prevents a new tensor from being allocated at the address of the tensor that it replaces.
    storages: list[Any] = field(compare=False)


def snapshot_host_state(root: object) -> HostState | None:
    """Record the global random generators of the host and all state that is reachable from `root`.

    Parameters
    ----------
    root : object
        Traversed through attributes, containers, closures, class attributes and the globals that functions name.
        A tensor on a GPU is recorded by its address, so that updates in place are no change and rebinding is one.

    Returns
    -------
    HostState or None
        None if an object hides its state, as a Python generator does.
    """
    buffer = io.BytesIO()
    pickler = _StatePickler(buffer)
    try:
        pickler.dump(root)
    except Exception:  # an object's __reduce__ may raise any exception type
        return None
    generator_states = (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
    return HostState(buffer.getvalue(), pickle.dumps(generator_states), pickler.storages)


class _StatePickler(pickle.Pickler):
    """Writes a description of objects that is compared and never loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.storages: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if value is object:
            return NotImplemented
        state = self._describe_state(value)
        if state is NotImplemented:
            return NotImplemented
        return object, (), state  # pickle memoizes `value` before it writes the state, so cycles terminate

    def _describe_state(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            self.storages.append(value.untyped_storage())
            if value.is_cpu and value.numel() <= MAX_COMPARED_ELEMENTS:
                return value.data_ptr(), value.detach().numpy()
            return value.data_ptr()
        if isinstance(value, np.ndarray):
            return value.tobytes() if value.size <= MAX_COMPARED_ELEMENTS else value.ctypes.data
        if isinstance(value, torch.nn.Module):  # parametrized modules refuse to be pickled
            return type(value), vars(value)
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return value.co_qualname
        if isinstance(value, type):
            return _describe_class(value)
        if isinstance(value, FunctionType):
            return _describe_function(value)
        return NotImplemented


def _is_stateless(definition: Any) -> bool:
    return f"{definition.__module__}.".startswith(STATELESS_PACKAGES)


def _describe_class(cls: type) -> Any:
    if _is_stateless(cls):
        return cls.__qualname__
    attributes = {}
    for name, attribute in vars(cls).items():
        if isinstance(attribute, staticmethod | classmethod):
            attribute = attribute.__func__
        is_descriptor = hasattr(attribute, "__get__") and not isinstance(attribute, FunctionType)
        is_metadata = (name.startswith("__") and name != "__call__") or name == "_abc_impl"
        if not (is_descriptor or is_metadata):
            attributes[name] = attribute
    return cls.__bases__, attributes


def _describe_function(function: FunctionType) -> Any:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_stateless(function):  # a decorator of torch may wrap other code
        return function.__qualname__, getattr(function, "__wrapped__", None)
    global_names = sorted(_collect_names(function.__code__) & function.__globals__.keys())
    global_values = [function.__globals__[name] for name in global_names]
    return closure, global_values, function.__defaults__, function.__kwdefaults__, vars(function)


def _collect_names(code: CodeType) -> set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _collect_names(constant)
    return names
