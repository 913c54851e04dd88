"""The output of a method's per-trial transform, computed once for a task and kept on disk."""

import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from threadpoolctl import threadpool_limits

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard._utils.hashing import compute_hash
from eegboard.datasets.cache.signal_file import SignalFile
from eegboard.datasets.cache.trial_cache import CachedTrials
from eegboard.datasets.trials import Signals

Transform = Callable[[Signals, float, tuple[str, ...]], Any]
CHUNK_SIZE = 32  # trials in one call of the transform


@dataclass(frozen=True)
class CachedFeatures:
    """A `file` with one row of features for each trial, and the CPU `seconds` that computing it took."""

    file: SignalFile
    seconds: float


def load_cached_features(cached: CachedTrials, transform: Transform, code_key: str) -> CachedFeatures:
    """Return `transform` of all trials of `cached`. `code_key` identifies the transform's code and libraries.

    Raises
    ------
    InputError
        If a trial's features depend on the other trials of a call, which would let test trials reach training.
    """
    with threadpool_limits(1):
        first_chunk = _transform_rows(cached, transform, 0, CHUNK_SIZE)
        first_row = _transform_rows(cached, transform, 0, 1)
        if not np.allclose(first_row, first_chunk[:1], rtol=1e-3, atol=1e-4 * np.abs(first_row).max()):
            raise InputError("The output of `transform` for a trial changes with the other trials in the call.")
        # The first chunk is part of the key, which shows changes that the code's hash does not cover.
        cache_key = compute_hash(cached.cache_key, code_key, zlib.crc32(first_chunk.data))
        shape = (len(cached.trials), *first_chunk.shape[1:])
        file = SignalFile(cached.signals.path.with_stem(cache_key), shape)
        if (features := _read_entry(file)) is not None:
            return features
        with FileLock(file.path.with_suffix(".lock")):
            return _read_entry(file) or _write_entry(file, cached, transform)


def _transform_rows(cached: CachedTrials, transform: Transform, start: int, stop: int) -> Signals:
    trials = cached.trials
    X = cached.signals.read_rows(np.arange(start, min(stop, len(trials))))
    features = np.ascontiguousarray(transform(X, trials.sfreq, trials.channels), dtype=np.float32)
    if features.ndim < 2 or len(features) != len(X) or not features.size:
        raise InputError(f"`transform` returned shape {features.shape} for {len(X)} trials; expected one row for each.")
    return features


def _get_metadata_path(file: SignalFile) -> Path:
    return file.path.with_suffix(".npz")


def _read_entry(file: SignalFile) -> CachedFeatures | None:
    with suppress(Exception), _get_metadata_path(file).open("rb") as metadata_file:
        metadata = np.load(metadata_file, allow_pickle=False)
        if file.compute_checksum() == metadata["checksum"]:
            return CachedFeatures(file, float(metadata["seconds"]))
    return None


def _write_entry(file: SignalFile, cached: CachedTrials, transform: Transform) -> CachedFeatures:
    start_time = time.thread_time()
    with open_atomic_file(file.path) as output_file:
        for start in range(0, len(cached.trials), CHUNK_SIZE):
            output_file.write(_transform_rows(cached, transform, start, start + CHUNK_SIZE).data)
    seconds = time.thread_time() - start_time
    with open_atomic_file(_get_metadata_path(file)) as metadata_file:
        np.savez(metadata_file, checksum=file.compute_checksum(), seconds=seconds)
    return CachedFeatures(file, seconds)
