"""The data files that a user's code reads: those that its settings name, and those that it opens."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from eegboard._utils.code.code_dependencies import ROOT, UTILS_DIRECTORY, is_library_path
from eegboard._utils.code.python_source import analyze_source, read_source
from eegboard._utils.files import get_cache_directory
from eegboard._utils.hashing import compute_file_hash

SYSTEM_DIRECTORIES = (
    "/proc",
    "/sys",
    "/dev",
    "/etc",
    "/usr",
    "/lib",
    "/run",
    "/var/cache",
    sys.prefix,
    sys.base_prefix,
)
EEGBOARD_DIRECTORIES = (UTILS_DIRECTORY.parent, *(ROOT / name for name in ("datasets", "methods", "benchmark")))

_ACTIVE_RECORDERS: list[set[str]] = []


def hash_named_files(value: Any) -> list[str]:
    """Return the hash of each existing file that a string or a path names, at any depth of the setting `value`."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return sorted(file_hash for item in value for file_hash in hash_named_files(item))
    if isinstance(value, str | os.PathLike):
        with suppress(OSError, ValueError, RuntimeError):
            if (path := Path(value).expanduser()).is_file():
                return [hash_input_file(path)]
    return []


def hash_input_file(path: Path) -> str:
    """Return the hash of a data file's bytes, or of a Python file's syntax tree."""
    sys.audit("open", os.fspath(path), "rb", os.O_RDONLY)  # an active recorder sees the file even if it is not read
    status = path.stat()
    return _hash_file_state(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def has_changed_file(file_hashes: Mapping[str, str]) -> bool:
    """Return whether an existing file among `file_hashes`, which maps paths to hashes, now has another hash."""
    return any(Path(name).is_file() and hash_input_file(Path(name)) != value for name, value in file_hashes.items())


@contextmanager
def record_input_files(start_time: float, ignored_directories: Sequence[Path] = ()) -> Iterator[dict[str, str]]:
    """Yield a dictionary that, when the block exits, holds the hash of each data file that it opened, by path.

    Files that compiled libraries or child processes open are not seen.

    Parameters
    ----------
    start_time : float
        A POSIX timestamp. A file that was modified after it is an output, such as a checkpoint, and is ignored.
    ignored_directories : sequence of Path
        Directories whose files are ignored, as are those of libraries, of the system and in hidden directories.
    """
    _install_audit_hook()
    opened_names: set[str] = set()
    file_hashes: dict[str, str] = {}
    _ACTIVE_RECORDERS.append(opened_names)
    try:
        yield file_hashes
    finally:
        _ACTIVE_RECORDERS.pop()
    for name in sorted(opened_names):
        if "site-packages" in name:  # most names; skipped before the slower tests
            continue
        with suppress(OSError, ValueError):
            path = Path(source_from_cache(name) if name.endswith(".pyc") else name).resolve()
            is_ignored = any(path.is_relative_to(directory.resolve()) for directory in ignored_directories)
            if not is_ignored and _is_data_file(path) and path.stat().st_mtime < start_time:
                file_hashes[str(path)] = hash_input_file(path)


@cache
def _install_audit_hook() -> None:
    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _ACTIVE_RECORDERS and not isinstance(arguments[0], int):
            for opened_names in _ACTIVE_RECORDERS:
                opened_names.add(os.fsdecode(arguments[0]))

    sys.addaudithook(record_open)


def _is_data_file(path: Path) -> bool:
    if is_library_path(path) or any(map(path.is_relative_to, (get_cache_directory().resolve(), *EEGBOARD_DIRECTORIES))):
        return False
    working_directory = Path.cwd()
    if path.is_relative_to(working_directory) and working_directory.parents:
        parts = path.relative_to(working_directory).parts
    elif any(map(path.is_relative_to, SYSTEM_DIRECTORIES)):
        return False
    else:
        parts = path.parts
    # Libraries read their configuration and metadata once in a process, so those would differ from fold to fold.
    is_configuration = any(part.startswith(".") or part.endswith((".egg-info", ".dist-info")) for part in parts)
    return not is_configuration and path.is_file()


@lru_cache(maxsize=4096)
def _hash_file_state(path: Path, size: int, modification_time: int, change_time: int) -> str:
    return analyze_source(read_source(path)).syntax_hash if path.suffix == ".py" else compute_file_hash(path)
