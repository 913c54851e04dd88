"""Reading and writing of prior files."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.datasets.priors.matlab import read_mat_prior, write_mat_prior
from eegboard.datasets.priors.prior import METADATA_FIELDS, Prior

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**30


def write_prior(prior: Prior, path: Path | str, class_order: Sequence[str] | None = None) -> None:
    """Write a prior file atomically.

    Parameters
    ----------
    prior : Prior
        The prior to write.
    path : Path or str
        A path that ends in .mat gets BraVL's MATLAB format, and any other a NumPy archive.
    class_order : sequence of str, optional
        For a .mat file, the labels of the classes 1, 2, ... in `class_idx`. By default, labels that are all integers
        keep their values, and other labels are numbered in order of first appearance.
    """
    path = Path(path)
    with open_atomic_file(path) as file:
        if _is_mat_file(path):
            write_mat_prior(prior, file, class_order)
        else:
            np.savez_compressed(file, allow_pickle=False, format=FORMAT_VERSION, **vars(prior))


def read_prior(path: Path | str) -> Prior:
    """Read a prior file without unpickling anything.

    Parameters
    ----------
    path : Path or str
        A NumPy archive, or a .mat file in BraVL's format. It may unpack to at most 1 GiB.

    Returns
    -------
    Prior

    Raises
    ------
    InputError
        If the file is missing, corrupt or too large, or if its content is not a valid `Prior`.
    """
    path = Path(path)
    try:
        if _is_mat_file(path):
            return read_mat_prior(path, MAX_UNPACKED_BYTES)
        return _read_npz_prior(path)
    except (OSError, ValueError, TypeError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a valid prior file: {error}") from error


def _is_mat_file(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _read_npz_prior(path: Path) -> Prior:
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to {unpacked_bytes >> 20} MiB, and the limit is {MAX_UNPACKED_BYTES >> 20} MiB.")
    with np.load(path, allow_pickle=False) as arrays:
        if int(arrays["format"]) != FORMAT_VERSION:
            raise ValueError(f"it has format {arrays['format']}, and this eegboard reads format {FORMAT_VERSION}.")
        metadata = {name: str(arrays[name]) for name in METADATA_FIELDS}
        return Prior(arrays["features"], arrays["label"], arrays["stimulus"], **metadata)
