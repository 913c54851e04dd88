"""The source code of built-in and submitted methods, which the site shows without importing a submission."""

import hashlib
import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from eegboard.leaderboard.tables.rows import LeaderboardRow
from eegboard.methods.registry import get_builtin_methods

SOURCE_SUFFIXES = (".py", ".yml", ".yaml", ".toml")
MAX_SOURCE_FILE_BYTES = 2**20
SUBMISSION_ORIGIN_PATTERN = re.compile(r"([^/]*)/methods/([\w][^/\0]{0,200})(?:/[^/]+)?$")  # BOARD/methods/NAME[/FILE]


@dataclass(frozen=True)
class MethodSource:
    """The files that define a method.

    Attributes
    ----------
    files : dict of str to bytes
        The content of each file, by relative path.
    download_name : str or None
        The name of the file, for a submission that consists of one.
    is_modified : bool
        Whether that file is known to differ from the one that was scored.
    """

    files: dict[str, bytes]
    download_name: str | None = None
    is_modified: bool = False


def find_method_source(row: LeaderboardRow, board_directories: Sequence[Path]) -> MethodSource | None:
    """Return the source of the method of `row`, or None if it is neither built in nor stored on a board."""
    for origin in row.origins:
        if path := _get_builtin_paths().get(origin):
            return MethodSource(_read_source_files(path))
        if not (match := SUBMISSION_ORIGIN_PATTERN.search(origin)):
            continue
        board_name, submission_name = match.groups()
        for directory in sorted(board_directories, key=lambda directory: directory.name != board_name):
            path = directory / "methods" / submission_name
            files = _read_source_files(path) if path.resolve().parent == directory / "methods" else {}
            if files and path.is_dir():
                return MethodSource(files)
            if files:
                provenance = row.latest_summary.provenance
                file_hash = hashlib.sha256(files[path.name]).hexdigest()
                is_modified = provenance is not None and provenance.source_hash not in ("", file_hash)
                return MethodSource(files, path.name, is_modified)
    return None


@cache
def _get_builtin_paths() -> dict[str, Path]:
    """Return the module or the package directory that defines each built-in method."""
    paths = {}
    for name, method in get_builtin_methods().items():
        function = method.fit.func if isinstance(method.fit, partial) else method.fit
        path = Path(inspect.getfile(function))
        paths[name] = path.parent if path.name == "__init__.py" else path
    return paths


def _read_source_files(root_path: Path) -> dict[str, bytes]:
    paths = sorted(root_path.rglob("*")) if root_path.is_dir() else [root_path]
    files = {}
    for path in paths:
        is_source_file = path.suffix.lower() in SOURCE_SUFFIXES and path.is_file() and not path.is_symlink()
        if is_source_file and path.stat().st_size <= MAX_SOURCE_FILE_BYTES:
            files[path.relative_to(root_path.parent).as_posix()] = path.read_bytes()
    return files
