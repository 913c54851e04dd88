"""An array with one row for each trial, in a flat file that workers share as a memory map."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegboard.datasets.trials import Rows, Signals

MAX_MAPPED_BYTES = 1 << 25


@dataclass(frozen=True)
class SignalFile:
    """A file of float32 values at `path`, with `shape` (n_trials, ...)."""

    path: Path
    shape: tuple[int, ...]

    def open_memmap(self) -> Signals:
        """Return the whole array as a read-only memory map."""
        return np.memmap(self.path, dtype=np.float32, mode="r", shape=self.shape)

    def read_rows(self, indices: Rows) -> Signals:
        """Return a copy of the rows at `indices`. The map is dropped after each chunk, which bounds resident memory."""
        X = np.empty((len(indices), *self.shape[1:]), dtype=np.float32)
        chunk_size = max(1, MAX_MAPPED_BYTES // (X.itemsize * math.prod(self.shape[1:])))
        for start in range(0, len(indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            np.take(self.open_memmap(), indices[chunk], axis=0, out=X[chunk], mode="clip")
        return X

    def compute_checksum(self) -> int:
        """Return the CRC-32 of the file."""
        checksum = 0
        with self.path.open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        return checksum
