"""Reading of a dict of arrays that `numpy.save` pickled, without executing code that the file refers to."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from eegboard._utils.errors import InputError

NUMPY_MODULES = ("numpy", "numpy.core.multiarray", "numpy._core.multiarray")


class _PickledDtype:
    def __init__(self, type_code: str, *flags: object) -> None:
        self.type_code = type_code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        byte_order = state[1]
        self.type_code = byte_order + self.type_code


class _PickledArray:
    """Replaces NumPy's unpickling of arrays, which does not validate its input and copies the buffer."""

    def __init__(self, *placeholders: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran_order, data = state
        if isinstance(data, list):  # an array of objects
            self.value = data
        else:
            self.value = np.frombuffer(data, dtype.type_code).reshape(shape, order="F" if is_fortran_order else "C")


def _decode_scalar(dtype: _PickledDtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.type_code).item()


CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "_reconstruct": _PickledArray,
    "ndarray": _PickledArray,
    "dtype": _PickledDtype,
    "scalar": _decode_scalar,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module not in NUMPY_MODULES or name not in CONSTRUCTORS:
            raise pickle.UnpicklingError(
                f"it would call {module}.{name}, and only arrays, numbers and strings are allowed."
            )
        # A pickle can set attributes on the returned object, so it gets a new function and not the constructor.
        return lambda *arguments: CONSTRUCTORS[name](*arguments)


def read_pickled_arrays(path: Path, *keys: str) -> list[np.ndarray]:
    """Read arrays from a pickled dict.

    Parameters
    ----------
    path : Path
        A .npy file that `numpy.save` wrote from a dict.
    *keys : str
        The keys to read.

    Returns
    -------
    list of ndarray
        The value of each key.

    Raises
    ------
    InputError
        If the file is corrupt, lacks a key, or contains anything but arrays, numbers and strings.
    """
    try:
        with path.open("rb") as file:
            if npy_format.read_magic(file) == (1, 0):
                npy_format.read_array_header_1_0(file)
            else:
                npy_format.read_array_header_2_0(file)
            (values_by_key,) = _RestrictedUnpickler(file).load().value
        arrays = []
        for key in keys:
            if key not in values_by_key:
                raise ValueError(f"it has no key {key!r}.")
            value = values_by_key[key]
            arrays.append(np.asarray(value.value if isinstance(value, _PickledArray) else value))
    except Exception as error:  # a corrupt pickle can raise any exception
        raise InputError(f"{path} cannot be read as a dict saved by numpy.save: {error}") from error
    return arrays
