"""The files of a submission, and the dependencies that they declare. Reading them runs no submitted code."""

import hashlib
import importlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.benchmark.results.environment import get_library_versions
from eegboard.benchmark.results.result import Result
from eegboard.methods.adapters.discovery import find_entry_file

METHOD_SUFFIXES = (".py", ".yml", ".yaml")
PROJECT_FILE_NAME = "pyproject.toml"
MAX_SOURCE_BYTES = 50 << 20
SCRIPT_HEADER_PATTERN = re.compile(r"^# /// script\n((?:#(?: .*)?\n)*?)# ///$", re.MULTILINE)  # PEP 723


@dataclass(frozen=True)
class SubmissionSource:
    """The bytes of a submission: one file, or a directory.

    Attributes
    ----------
    files : dict of str to bytes
        The content of each file, by its path below the board's `methods` directory.
    entry_file : str
        The key of `files` that defines the methods.
    """

    files: dict[str, bytes]
    entry_file: str

    @property
    def name(self) -> str:
        """The name of the file or directory in `methods`."""
        return PurePosixPath(self.entry_file).parts[0]

    @cached_property
    def source_hash(self) -> str:
        """The SHA-256 of the file or, for a directory, of a list of its files' paths and SHA-256 values."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(self.files.items())}
        if self.name == self.entry_file:
            return hashes[self.name]
        return hashlib.sha256("".join(f"{value}  {name}\n" for name, value in hashes.items()).encode()).hexdigest()

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The dependencies that the PEP 723 header and `pyproject.toml` declare for this platform, except eegboard."""
        try:
            specifiers = tomllib.loads(_extract_script_header(self.files[self.entry_file])).get("dependencies", [])
            project_text = self.files.get(f"{self.name}/{PROJECT_FILE_NAME}", b"").decode("utf-8-sig")
            project_specifiers = tomllib.loads(project_text).get("project", {}).get("dependencies", [])
            requirements = [Requirement(specifier) for specifier in specifiers + project_specifiers]
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{self.name} has an invalid list of dependencies: {error}") from error
        return [
            requirement
            for requirement in requirements
            if requirement.name.lower() != "eegboard" and (not requirement.marker or requirement.marker.evaluate())
        ]

    def get_origin(self, board_directory: Path) -> str:
        """Return the value of `--method` that names the published file, from the parent of `board_directory`."""
        return f"{board_directory.resolve().name}/methods/{self.entry_file}"

    def write_files(self, directory: Path) -> list[Path]:
        """Write the files below `directory`, remove any other file of this submission there, and return the paths."""
        for name, content in self.files.items():
            with open_atomic_file(directory / name) as file:
                file.write(content)
        paths = [directory / name for name in self.files]
        for path in _list_source_files(directory / self.name):
            if path not in paths:
                path.unlink()
        return paths

    def write_snapshot(self, output_directory: Path) -> Path:
        """Write a copy that later edits of the original do not affect, and return its file or directory."""
        directory = output_directory.resolve() / "submissions" / self.source_hash[:24]
        self.write_files(directory)
        return directory / self.name

    def get_dependency_versions(self) -> dict[str, str]:
        """Return the installed version of each requirement. Raises `InputError` if one is not satisfied."""
        if unsatisfied_requirements := self._find_unsatisfied_requirements():
            raise InputError(
                f"{self.name} requires {', '.join(unsatisfied_requirements)}, which this environment does not "
                "satisfy. Install that, or add --install-dependencies."
            )
        return {requirement.name: version(requirement.name) for requirement in self.requirements}

    def install_dependencies(self) -> None:
        """Install the unsatisfied requirements. The libraries that all methods share keep their versions."""
        if not (unsatisfied_requirements := self._find_unsatisfied_requirements()):
            return
        if find_spec("pip"):
            command = [sys.executable, "-m", "pip", "install"]
        else:  # an environment that uv created has no pip
            command = [shutil.which("uv") or "uv", "pip", "install", "--python", sys.executable]
        constraints = [f"{name}=={library_version}" for name, library_version in get_library_versions().items()]
        with tempfile.TemporaryDirectory() as directory:
            constraints_path = Path(directory, "constraints.txt")
            constraints_path.write_text("\n".join(constraints), encoding="utf-8")
            command += ["--constraint", str(constraints_path), *unsatisfied_requirements]
            process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if process.returncode:
            raise InputError(f"The dependencies of {self.name} cannot be installed: {process.stderr.strip()[-1000:]}")
        importlib.invalidate_caches()

    def _find_unsatisfied_requirements(self) -> list[str]:
        unsatisfied_requirements = []
        for requirement in self.requirements:
            try:
                is_satisfied = requirement.specifier.contains(version(requirement.name), prereleases=True)
            except PackageNotFoundError:
                is_satisfied = False
            if not is_satisfied:
                unsatisfied_requirements.append(str(requirement))
        return unsatisfied_requirements


def read_source(path: Path) -> SubmissionSource:
    """Read a submission.

    Parameters
    ----------
    path : Path
        A Python file, a MOABB pipeline, or a directory. The entry file of a directory is `method.py`, the Python file
        that has the directory's name, or its only Python file.

    Returns
    -------
    SubmissionSource

    Raises
    ------
    InputError
        If there is no entry file, a file is a symbolic link, or the files exceed `MAX_SOURCE_BYTES`.
    """
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    path = path.resolve() if path.is_dir() else path
    paths = _list_source_files(path)
    if sum(file_path.stat().st_size for file_path in paths) > MAX_SOURCE_BYTES:
        raise InputError(f"{path} is larger than {MAX_SOURCE_BYTES >> 20} MiB. Let the method download its weights.")
    if path.is_dir() and (links := [file_path for file_path in paths if file_path.is_symlink()]):
        raise InputError(f"{links[0]} is a symbolic link. A submitted directory may hold only regular files.")
    files = {file_path.relative_to(path.parent).as_posix(): file_path.read_bytes() for file_path in paths}
    if not path.is_dir():
        if path.suffix.lower() not in METHOD_SUFFIXES:
            raise InputError(f"{path} is not a method's file. Give a Python file or a MOABB pipeline (.yml).")
        return SubmissionSource(files, path.name)
    return SubmissionSource(files, f"{path.name}/{find_entry_file(path).name}")


def read_submitted_source(path: Path, board_directory: Path) -> SubmissionSource:
    """Return `read_source` of `path`. A file whose dependencies are in the `pyproject.toml` beside it gets that too."""
    source = read_source(path)
    project_path = path.resolve().with_name(PROJECT_FILE_NAME)
    is_board_project = project_path.parent == board_directory.resolve().parent
    if path.is_dir() or path.suffix != ".py" or source.requirements or is_board_project or not project_path.is_file():
        return source
    entry_file = f"{path.stem}/{path.name}"
    files = {entry_file: source.files[path.name], f"{path.stem}/{PROJECT_FILE_NAME}": project_path.read_bytes()}
    project_source = SubmissionSource(files, entry_file)
    return project_source if project_source.requirements else source


def find_published_source(origin: str, board_directory: Path) -> Path | None:
    """Return the file or directory in the board's `methods` that `origin` names, or None for any other origin."""
    parts = PurePosixPath(origin).parts
    if len(parts) in (3, 4) and parts[1] == "methods" and ".." not in parts:
        return board_directory / "methods" / parts[2]
    return None


def has_changed_source(result: Result, board_directory: Path | None) -> bool:
    """Return whether the board holds other bytes for the method of `result` than those that were scored."""
    source_path = find_published_source(result.method.origin, board_directory) if board_directory else None
    if result.provenance is None or source_path is None or not source_path.exists():
        return False
    return result.provenance.source_hash != read_source(source_path).source_hash


def list_published_sources(board_directory: Path) -> list[Path]:
    """Return each submitted file and directory in the board's `methods`."""
    paths = sorted((board_directory / "methods").glob("[!._]*"))
    return [
        path for path in paths if _list_source_files(path) and (path.is_dir() or path.suffix.lower() in METHOD_SUFFIXES)
    ]


def _list_source_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [
        file_path
        for file_path in sorted(path.rglob("*"))
        if file_path.is_file()
        and not any(part.startswith(".") or part == "__pycache__" for part in file_path.relative_to(path).parts)
    ]


def _extract_script_header(content: bytes) -> str:
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    match = SCRIPT_HEADER_PATTERN.search(text)
    return "\n".join(line[2:] for line in match[1].splitlines()) if match else ""
