"""Hashes of values and files that are the same on every machine."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def compute_hash(*values: object) -> str:
    """Hash JSON values and small arrays.

    Parameters
    ----------
    *values : object
        JSON-serializable values, which may contain NumPy arrays and scalars. The order of dictionary keys is ignored.

    Returns
    -------
    str
        24 hexadecimal digits.
    """
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=_convert_array).encode()).hexdigest()[:24]


def compute_file_hash(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _convert_array(value: np.ndarray | np.generic) -> Any:
    return value.tolist()
