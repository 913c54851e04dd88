"""The cache directory, and atomic writes."""

import errno
import os
import platform
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from eegboard._utils.hashing import compute_hash

MAX_TEMPORARY_FILE_AGE_SECONDS = 24 * 3600  # applies when the writing process is on another host


def get_cache_directory() -> Path:
    """Return `$EEGBOARD_CACHE`, or the platform's cache directory if that variable is unset."""
    return Path(os.environ.get("EEGBOARD_CACHE") or user_cache_path("eegboard")).expanduser().absolute()


@contextmanager
def open_atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file for binary writing, and atomically rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{_get_host_hash()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.part")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path, recursive: bool = True) -> None:
    """Delete the temporary files that killed processes left in `directory` and, if `recursive`, in subdirectories."""
    import psutil

    find_paths = directory.rglob if recursive else directory.glob
    for temporary_path in find_paths(".*-*-*.part"):
        with suppress(OSError, ValueError):
            host_hash, process_id, _ = temporary_path.stem[1:].split("-")
            has_exited = host_hash == _get_host_hash() and not psutil.pid_exists(int(process_id))
            if has_exited or time.time() - temporary_path.stat().st_mtime > MAX_TEMPORARY_FILE_AGE_SECONDS:
                temporary_path.unlink()


def _get_host_hash() -> str:
    return compute_hash(platform.node())[:8]
