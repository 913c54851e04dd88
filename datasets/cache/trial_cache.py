"""Preprocessed trials on disk, written once and shared between workers as a memory map."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from eegboard._utils.code.object_hash import compute_object_hash
from eegboard._utils.code.user_modules import get_function_code
from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory, open_atomic_file, remove_temporary_files
from eegboard._utils.hashing import compute_hash
from eegboard.datasets.cache.signal_file import SignalFile
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.loading import read_trials
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Trials

PrepareFunction = Callable[[Trials], Trials]


@dataclass(frozen=True)
class CachedTrials:
    """Trials whose signals are a memory map of `signals`, and the `cache_key` of their raw data and preprocessing."""

    trials: Trials
    signals: SignalFile
    cache_key: str


def load_cached_trials(
    dataset: Dataset, subjects: Sequence[str], data_key: str, before_reading: Callable[[], None] = lambda: None
) -> CachedTrials:
    """Return the trials of `subjects`, in the dataset's band and at its rate.

    Parameters
    ----------
    dataset : Dataset
    subjects : sequence of str
    data_key : str
        The `cache_key` of their `DataIdentity`.
    before_reading : callable
        Called on a cache miss, before the recordings are read.
    """

    def read_parts() -> Iterator[Trials]:
        before_reading()
        return read_trials(dataset, subjects, dataset.band, None)

    return get_or_write_trials(
        compute_hash(data_key, get_function_code(load_cached_trials).files), read_parts, dataset.name
    )


def derive_cached_trials(
    cached: CachedTrials, preprocessing: TrialPreprocessing, prepare: PrepareFunction | None
) -> CachedTrials:
    """Return `cached` after a method's `preprocessing` and a protocol's reshaping, `prepare`, of each subject."""
    if preprocessing == TrialPreprocessing() and prepare is None:
        return cached

    def derive_parts() -> Iterator[Trials]:
        for part in iterate_subjects(cached.trials):
            X = preprocessing.transform_trials(part.X, part.sfreq)
            part = replace(part, X=X, sfreq=preprocessing.rate or part.sfreq)
            yield prepare(part) if prepare else part

    prepare_hash = compute_object_hash(prepare)
    keys = [preprocessing.band, preprocessing.rate, prepare_hash.state_hash, prepare_hash.code.files]
    return get_or_write_trials(compute_hash(cached.cache_key, keys), derive_parts)


def get_or_write_trials(
    cache_key: str, generate_parts: Callable[[], Iterable[Trials]], name: str = "The dataset"
) -> CachedTrials:
    """Return the entry `cache_key`. If it is missing or corrupt, write the concatenated output of `generate_parts`.

    A cache hit writes nothing, so a complete cache may be read-only.
    """
    path = get_cache_directory() / "trials" / f"{cache_key}.f32"
    if (trials := _read_entry(path)) is None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (trials := _read_entry(path)) is None:  # another process may have written it meanwhile
                remove_temporary_files(path.parent)
                _write_entry(path, generate_parts(), name)
                trials = _read_entry(path)
    if trials is None:
        raise InputError(f"The cache entry {path} cannot be read back. Set EEGBOARD_CACHE to another directory.")
    return CachedTrials(trials, SignalFile(path, trials.X.shape), cache_key)


def iterate_subjects(trials: Trials) -> Iterator[Trials]:
    """Yield a copy of each subject's consecutive trials. Only the first has the notes."""
    boundaries = [0, *np.flatnonzero(trials.subject[1:] != trials.subject[:-1]) + 1, len(trials)]
    for start, stop in pairwise(boundaries):
        part = trials.take(slice(start, stop))
        yield replace(part, X=np.array(part.X), notes=() if start else trials.notes)


def _join_attributes(parts: Sequence[Trials]) -> dict[str, Any]:
    """Return every field but `X` of the concatenation of `parts`."""
    attributes: dict[str, Any] = {}
    for name in (field.name for field in fields(Trials) if field.name != "X"):
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], np.ndarray):
            attributes[name] = np.concatenate(values)
        else:
            attributes[name] = values[-1]
    return attributes


def _write_entry(path: Path, parts: Iterable[Trials], dataset_name: str) -> None:
    notes: list[str] = []
    tables: list[Trials] = []
    checksum = 0
    with open_atomic_file(path) as file:
        for part in parts:
            notes += part.notes
            if len(part):
                data = np.ascontiguousarray(part.X, dtype=np.float32).data
                file.write(data)
                checksum = zlib.crc32(data, checksum)
                tables.append(replace(part, X=np.broadcast_to(np.float32(0), part.X.shape)))
        if not tables:
            raise InputError(" ".join([f"{dataset_name} holds no trials.", *notes[:3]]))
    attributes = _join_attributes(tables) | {"notes": np.array(notes, dtype=str)}
    shape = (sum(map(len, tables)), *tables[0].X.shape[1:])
    with open_atomic_file(path.with_suffix(".npz")) as file:
        np.savez_compressed(file, allow_pickle=False, shape=shape, checksum=checksum, **attributes)


def _read_entry(path: Path) -> Trials | None:
    """Return None if the entry is missing or corrupt."""
    with suppress(Exception), path.with_suffix(".npz").open("rb") as file:  # a corrupt archive raises many types
        arrays = dict(np.load(file, allow_pickle=False))
        signals = SignalFile(path, tuple(arrays.pop("shape").tolist()))
        if signals.compute_checksum() == arrays.pop("checksum"):
            attributes = {name: array if array.ndim else array.item() for name, array in arrays.items()}
            attributes |= {name: tuple(arrays[name].tolist()) for name in ("channels", "notes")}
            return Trials(X=signals.open_memmap(), **attributes)
    return None
