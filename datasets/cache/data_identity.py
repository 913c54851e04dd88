"""The two identities of a dataset's raw data: a public version and a private cache key."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegboard._utils.code.user_modules import USER_MODULE_PREFIX, get_function_code, unwrap_function
from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory, open_atomic_file
from eegboard._utils.hashing import compute_file_hash, compute_hash
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.preprocessing.version import PREPROCESSING_VERSION
from eegboard.datasets.recording import Recording
from eegboard.datasets.trials import Trials

HASH_LENGTH = len(compute_hash())
# The fields of `Dataset` that change its trials and are part of its version only if they differ from these defaults.
OPTIONAL_FIELDS = {"pick_channels": (), "drop_channels": (), "epoch_start": None, "causal_filter": True}


@dataclass(frozen=True)
class DataIdentity:
    """What identifies the raw data of some subjects.

    Attributes
    ----------
    version : str
        A hash of the files' bytes and of what the dataset declares. It is the same on every machine.
    cache_key : str
        A hash of `version`, the files' paths and the reader's code.
    """

    version: str
    cache_key: str


def compute_data_identity(dataset: Dataset, subjects: Sequence[str]) -> DataIdentity:
    """Return the identity of the data of `subjects`.

    The version of a user's dataset also covers what its reader yields, since editing the reader changes the trials
    without raising any declared version. A reader that is defined in a notebook or a closure, or that lists no files,
    may depend on anything, and is therefore run on every call.
    """
    try:
        paths = {subject: [Path(path) for path in dataset.files(subject)] for subject in subjects}
        unique_paths = {path for subject_paths in paths.values() for path in subject_paths}
        hash_by_path = {path: compute_file_hash(path) for path in unique_paths}
    except OSError as error:
        raise InputError(f"{dataset.name} cannot be read: {error}") from error
    file_hashes = {subject: [hash_by_path[path] for path in paths[subject]] for subject in subjects}
    declared: list[object] = [dataset.window, dataset.band, dataset.channels and list(dataset.channels), dataset.rate]
    for name, default in OPTIONAL_FIELDS.items():
        if getattr(dataset, name) != default:
            declared.append([name, getattr(dataset, name)])
    version = compute_hash(
        dataset.name, dataset.version, PREPROCESSING_VERSION, declared, dict(dataset.options), file_hashes
    )
    path_names = {subject: [[str(path), str(path.absolute())] for path in paths[subject]] for subject in subjects}
    cache_key = compute_hash(version, list(subjects), path_names, dataset.simulated)  # simulated data is not screened
    reader_module = getattr(unwrap_function(dataset.read), "__module__", None) or ""
    if reader_module.startswith(("eegboard.", USER_MODULE_PREFIX)):
        cache_key = compute_hash(cache_key, get_function_code(dataset.read).files)
    if reader_module.startswith("eegboard."):
        return DataIdentity(version, cache_key)
    if reader_module.startswith(USER_MODULE_PREFIX) and all(paths.values()):
        content_hash = _get_or_compute_content_hash(dataset, subjects, cache_key)
    else:
        content_hash = _compute_content_hash(dataset, subjects)
    return DataIdentity(compute_hash(version, content_hash), compute_hash(cache_key, content_hash))


def _get_or_compute_content_hash(dataset: Dataset, subjects: Sequence[str], cache_key: str) -> str:
    path = get_cache_directory() / "trials" / f"{cache_key}.hash"
    with suppress(OSError, ValueError):
        if len(content_hash := path.read_text(encoding="ascii")) == HASH_LENGTH:
            return content_hash
    content_hash = _compute_content_hash(dataset, subjects)
    with open_atomic_file(path) as file:
        file.write(content_hash.encode())
    return content_hash


def _compute_content_hash(dataset: Dataset, subjects: Sequence[str]) -> str:
    return compute_hash([_hash_recording(recording) for subject in subjects for recording in dataset.read(subject)])


def _hash_recording(recording: Recording | Trials) -> str:
    attributes = dict(vars(recording))
    signal = np.ascontiguousarray(attributes.pop("signal" if isinstance(recording, Recording) else "X"))
    for name in ("name", "notes"):  # these may hold paths on this machine
        attributes.pop(name, None)
    columns = {name: np.asarray(value).astype(str) for name, value in attributes.items()}
    return compute_hash(hashlib.sha256(signal.data).hexdigest(), signal.shape, signal.dtype.str, columns)
