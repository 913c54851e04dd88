"""Export of a git revision to a temporary directory. The working tree, the index and the refs are only read."""

import json
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eegboard._utils.git import resolve_base_ref, run_git

CODE_SUFFIXES = {".py", ".pyc", ".pyi", ".pyd", ".so", ".pth", ".ipynb"}
SKIPPED_DIRECTORY_NAMES = {".git", "__pycache__", "node_modules"}
TOOL_DIRECTORY_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # of an environment, or of a tool's cache
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class ExportedRevision:
    """A revision's tracked files, with links to the untracked data files of the working tree.

    Attributes
    ----------
    root_directory : Path
        The root of the working tree.
    export_directory : Path
        The directory that stands for `root_directory`.
    """

    root_directory: Path
    export_directory: Path

    def translate_path(self, path: Path) -> Path:
        """Return the exported counterpart of a path in the working tree, and any other path as an absolute path."""
        absolute_path = Path(os.path.normpath(path.expanduser().absolute()))
        for candidate in (absolute_path, absolute_path.resolve()):
            if candidate.is_relative_to(self.root_directory):
                return self.export_directory / candidate.relative_to(self.root_directory)
        return absolute_path

    def translate_value(self, value: Any) -> Any:
        """Translate each path in a suite's `value` that would not resolve correctly from the exported directory."""
        if isinstance(value, list):
            return [self.translate_value(item) for item in value]
        if isinstance(value, dict):
            return {key: self.translate_value(item) for key, item in value.items()}
        if isinstance(value, str) and (Path(value).is_absolute() or value.startswith(("..", "~/"))):
            return str(self.translate_path(Path(value))) if Path(value).expanduser().exists() else value
        return value

    def build_search_path(self) -> list[Path]:
        """Return the exported counterpart of each directory of the working tree from which Python imports modules."""
        python_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        entries = [Path(entry) for entry in [*python_path, *sys.path] if entry]
        entries += _find_editable_source_directories()
        search_path = []
        for entry in entries:
            translated_path = self.translate_path(entry)
            is_environment = entry.resolve().is_relative_to(Path(sys.prefix).resolve())
            if translated_path.is_relative_to(self.export_directory) and not is_environment:
                search_path.append(translated_path)
        return list(dict.fromkeys(search_path))


def find_repository_root() -> Path:
    """Return the root of the working tree that holds the current directory. Raises `InputError` if there is none."""
    return Path(run_git(Path.cwd(), "rev-parse", "--show-toplevel").rstrip("\n")).resolve()


def export_revision(revision: str, export_directory: Path, method_files: Collection[Path] = ()) -> ExportedRevision:
    """Write the files of `revision`, and link the untracked and ignored files that are not code.

    Parameters
    ----------
    revision : str
        Any name of a commit in the repository that holds the current directory.
    export_directory : Path
        A directory that does not exist yet, in a writable temporary directory.
    method_files : collection of Path
        Files that count as code whatever their suffix, such as pipelines in YAML.

    Returns
    -------
    ExportedRevision

    Raises
    ------
    InputError
        If the current directory is not in a git repository, or `revision` names no commit.
    """
    root_directory = find_repository_root()
    commit = resolve_base_ref(root_directory, revision)
    export = ExportedRevision(root_directory, export_directory.resolve())
    _export_commit(export, root_directory, commit, {path.resolve() for path in method_files})
    return export


def _export_commit(export: ExportedRevision, repository: Path, commit: str, method_files: set[Path]) -> None:
    target_directory = export.translate_path(repository)
    target_directory.mkdir(parents=True, exist_ok=True)
    # Unlike `git archive`, a temporary index also exports the files that are marked `export-ignore`.
    environment = {"GIT_INDEX_FILE": f"{export.export_directory}.index"}
    run_git(repository, "read-tree", commit, environment=environment)
    run_git(repository, "checkout-index", "--all", f"--prefix={target_directory}/", environment=environment)
    for line in filter(None, run_git(repository, "ls-tree", "-r", "-z", commit).split("\0")):
        metadata, name = line.split("\t", 1)
        mode, _, object_name = metadata.split()
        exported_path = target_directory / name
        if mode == SUBMODULE_MODE and (repository / name / ".git").exists():
            _export_commit(export, repository / name, object_name, method_files)
        elif mode == SYMLINK_MODE and exported_path.is_symlink():
            link_target = export.translate_path((repository / name).parent / exported_path.readlink())
            exported_path.unlink()
            exported_path.symlink_to(link_target)
    for name in filter(None, run_git(repository, "ls-files", "--others", "--directory", "-z").split("\0")):
        _link_data_files(export, repository / name, method_files)


def _link_data_files(export: ExportedRevision, path: Path, method_files: set[Path]) -> None:
    exported_path = export.translate_path(path)
    if path.is_dir() and not path.is_symlink():
        is_tool_directory = any((path / marker).exists() for marker in TOOL_DIRECTORY_MARKERS)
        is_skipped = path.name in SKIPPED_DIRECTORY_NAMES or path == export.export_directory.parent
        if not is_tool_directory and not is_skipped and not exported_path.is_file() and os.access(path, os.R_OK):
            for child_path in path.iterdir():
                _link_data_files(export, child_path, method_files)
    elif path.suffix not in CODE_SUFFIXES and path not in method_files and not os.path.lexists(exported_path):
        exported_path.parent.mkdir(parents=True, exist_ok=True)
        exported_path.symlink_to(export.translate_path(path.resolve()) if path.is_symlink() else path)


def _find_editable_source_directories() -> list[Path]:
    """Return the parent directory of each editable package. Some editable installs add nothing to `sys.path`."""
    directories = []
    for distribution in distributions():
        install_info = json.loads(distribution.read_text("direct_url.json") or "{}")
        if not install_info.get("dir_info", {}).get("editable"):
            continue
        for module_name in (distribution.read_text("top_level.txt") or "").split():
            if spec := find_spec(module_name):
                locations = spec.submodule_search_locations or filter(None, [spec.origin])
                directories += [Path(location).parent for location in locations]
    return directories
