"""Stages of a fit that several settings or methods share, such as pretraining, computed once for each fold."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.code.input_files import has_changed_file, hash_named_files, record_input_files
from eegboard._utils.code.user_modules import get_function_code, unwrap_function
from eegboard._utils.files import open_atomic_file
from eegboard._utils.hashing import compute_hash
from eegboard._utils.random_state import fork_global_generators

Arrays = dict[str, NDArray[Any]]
METADATA_KEY = " metadata"


@dataclass(frozen=True)
class StageCache:
    """Arrays that a fit has computed from its training set, kept on disk.

    Attributes
    ----------
    directory : Path or None
        The directory of one fold, seed and device. If it is None, nothing is kept.
    reused : list of (float, float)
        The wall and CPU seconds of each stage that was loaded. They are added to the fold's cost.
    module_hashes : mapping of str to str
        The hashes of the method's modules when the run began; the files may have been edited since.
    inputs : tuple of ndarray
        The trials, labels and validation mask that the stages are computed from. `TrainingSet` sets them, so that a
        subset of the trials or a permutation of the labels never loads a stage that has seen the others.
    """

    directory: Path | None = None
    reused: list[tuple[float, float]] = field(default_factory=list)
    module_hashes: Mapping[str, str] = field(default_factory=dict)
    inputs: tuple[NDArray[Any], ...] = field(default=(), repr=False, compare=False)

    def get_or_compute_arrays(self, settings: Mapping[str, object], compute_arrays: Callable[[], Arrays]) -> Arrays:
        """Return the output of `compute_arrays`, from disk if the same code has computed it from the same inputs.

        The global random generators are left as they were, so that the rest of the fit is the same whether the stage
        was computed or loaded.

        Parameters
        ----------
        settings : mapping
            JSON values that hold all else that the stage depends on.
        compute_arrays : callable
            Computes the stage.
        """
        path = self._build_path(settings, compute_arrays)
        if path is None:
            with fork_global_generators():
                return compute_arrays()
        with suppress(Exception), path.open("rb") as file:  # a corrupt archive raises any of a dozen types
            arrays = dict(np.load(file, allow_pickle=False))
            metadata = json.loads(str(arrays.pop(METADATA_KEY)))
            if not has_changed_file(metadata["input_files"]):
                self.reused.append((metadata["wall_seconds"], metadata["cpu_seconds"]))
                return arrays
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        with fork_global_generators(), record_input_files(time.time(), [path.parent]) as input_files:
            arrays = compute_arrays()
        metadata = {
            "wall_seconds": time.perf_counter() - wall_start,
            "cpu_seconds": time.process_time() - cpu_start,
            "input_files": input_files,
        }
        with suppress(OSError), open_atomic_file(path) as output_file:  # a full disk is not the method's failure
            np.savez(output_file, allow_pickle=False, **arrays, **{METADATA_KEY: np.array(json.dumps(metadata))})
        return arrays

    def _build_path(self, settings: Mapping[str, object], compute_arrays: Callable[[], Arrays]) -> Path | None:
        if self.directory is None:
            return None
        module_hashes = get_function_code(compute_arrays).files
        if not module_hashes:  # a notebook's code has no file by which its revisions could be told apart
            return None
        module_hashes = {name: self.module_hashes.get(name, value) for name, value in module_hashes.items()}
        input_hashes = [hashlib.sha256(np.ascontiguousarray(array).view(np.uint8)).hexdigest() for array in self.inputs]
        function_name = unwrap_function(compute_arrays).__qualname__
        key = compute_hash(function_name, dict(settings), hash_named_files(settings), module_hashes, input_hashes)
        return self.directory / f"{key}.npz"
