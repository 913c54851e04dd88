"""The modules that a Python file depends on, found without importing it."""

import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from eegboard._utils.code.python_source import Import, analyze_source, read_source
from eegboard._utils.code.source_importer import ModuleSource

ROOT = Path(str(files("eegboard.datasets"))).resolve().parent
UTILS_DIRECTORY = Path(__file__).resolve().parents[1]
STDLIB_DIRECTORY = Path(sysconfig.get_path("stdlib")).resolve()
# The module behind each name of `eegboard` that a method can compute with.
PUBLIC_MODULES = {"method": "eegboard.methods.contract", "fit_network": "eegboard.methods.training.network"}
# These cannot change a trial's scores, so editing them invalidates no cache entry.
NEUTRAL_MODULE_PREFIXES = ("eegboard._utils.", "eegboard.benchmark.results.")


@dataclass(frozen=True)
class CodeDependencies:
    """The code that some functions run.

    Attributes
    ----------
    files : dict of str to str
        The syntax hash of each module of eegboard or of the user, by module name.
    libraries : tuple of str
        The other modules that those import.
    sources : dict of str to ModuleSource
        The text of each of the user's modules, by module name.
    """

    files: dict[str, str] = field(default_factory=dict)
    libraries: tuple[str, ...] = ()
    sources: dict[str, ModuleSource] = field(default_factory=dict)

    def __or__(self, other: "CodeDependencies") -> "CodeDependencies":
        libraries = tuple(sorted({*self.libraries, *other.libraries}))
        return CodeDependencies(
            dict(sorted((self.files | other.files).items())), libraries, self.sources | other.sources
        )

    @property
    def user_files(self) -> dict[str, str]:
        """The entries of `files` that are not part of eegboard."""
        return {name: syntax_hash for name, syntax_hash in self.files.items() if not _is_eegboard_module(name)}


def collect_code_dependencies(path: Path) -> CodeDependencies:
    """Return the file at `path` with all that it imports, at any depth, from eegboard or from the user's code."""
    start_path = path.resolve()
    root_directory, start_name = _get_module_name(start_path)
    local_directories = [start_path.parent, root_directory]
    hashes: dict[str, str] = {}
    sources: dict[str, ModuleSource] = {}
    libraries: set[str] = set()
    pending_paths = {start_name: start_path}
    while pending_paths:
        name, path = pending_paths.popitem()
        text = read_source(path) if path.is_file() else ""  # a namespace package has no __init__.py
        analysis = analyze_source(text, name if path.stem == "__init__" else name.rpartition(".")[0])
        hashes[name] = analysis.syntax_hash
        search_directories = [] if _is_eegboard_module(name) else local_directories
        if search_directories and not is_library_path(path):
            sources[name] = ModuleSource(path, text)
        for module, members in analysis.imports:
            imported_paths = _find_module_files(module, members, search_directories)
            if not imported_paths:
                libraries.add(module)
            for imported_name, imported_path in imported_paths.items():
                if imported_name not in hashes and not imported_name.startswith(NEUTRAL_MODULE_PREFIXES):
                    pending_paths[imported_name] = imported_path
    return CodeDependencies(dict(sorted(hashes.items())), tuple(sorted(libraries)), sources)


def collect_imported_code(imports: Iterable[Import]) -> CodeDependencies:
    """Return the code behind `imports`, which were made by a script or a notebook in the working directory."""
    code = CodeDependencies()
    for module, members in imports:
        paths = _find_module_files(module, members, [Path.cwd()])
        if not paths:
            code |= CodeDependencies(libraries=(module,))
        for path in filter(Path.is_file, paths.values()):
            code |= collect_code_dependencies(path)
    return code


def find_changed_modules(hashes: Mapping[str, str]) -> list[str]:
    """Return the eegboard modules in `hashes`, a `CodeDependencies.files`, whose installed code is different."""
    changed_names = []
    for name in filter(_is_eegboard_module, hashes):
        path = _find_module_files(name, (), ()).get(name)
        if path is None or analyze_source(read_source(path)).syntax_hash != hashes[name]:
            changed_names.append(name)
    return changed_names


def is_library_path(path: Path) -> bool:
    """Return whether `path` is in the standard library or in an installed package."""
    return path.is_relative_to(STDLIB_DIRECTORY) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_eegboard_module(name: str) -> bool:
    return name.startswith("eegboard.")


def _find_module_files(module: str, members: Sequence[str], local_directories: Sequence[Path]) -> dict[str, Path]:
    """Return the files that an import executes, by module name. The result is empty for a library."""
    top_name, *sub_names = module.split(".")
    names = [module, *(f"{module}.{member}" for member in members)]
    if module == "eegboard":
        names = [name for member, name in PUBLIC_MODULES.items() if member in members or "*" in members]
    if top_name == "eegboard":
        paths = {name: _find_source_file(_get_eegboard_path(name)) for name in names}
        return {name: path for name, path in paths.items() if path and path.is_file()}
    directory = _find_import_directory(top_name, local_directories) if local_directories else None
    if directory is None:
        return {}
    names += [".".join([top_name, *sub_names[:depth]]) for depth in range(len(sub_names))]
    return {name: path for name in names if (path := _find_source_file(directory.joinpath(*name.split("."))))}


def _get_eegboard_path(name: str) -> Path:
    parts = name.split(".")[1:]
    return (UTILS_DIRECTORY.parent if parts[0] == UTILS_DIRECTORY.name else ROOT).joinpath(*parts)


def _find_import_directory(top_name: str, local_directories: Sequence[Path]) -> Path | None:
    """Return the directory of a user's top-level module. A library takes precedence over a local file of its name."""
    if top_name in sys.stdlib_module_names:
        return None
    import_path = None
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top_name):
            import_path = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
    if import_path and is_library_path(import_path):
        is_method_package = local_directories[0].is_relative_to(import_path)
        return import_path.parent if is_method_package else None
    directories = [*local_directories, import_path.parent] if import_path else local_directories
    paths = {directory: path for directory in directories if (path := _find_source_file(directory / top_name))}
    return min(paths, key=lambda directory: not paths[directory].is_file(), default=None)  # namespace packages last


def _find_source_file(stem: Path) -> Path | None:
    package_path, module_path = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
    if module_path.is_file() and not package_path.is_file():
        return module_path
    return package_path if stem.is_dir() else None


def _get_module_name(path: Path) -> tuple[Path, str]:
    """Return the directory from which a file's absolute imports start, and the file's dotted name."""
    root_directory = path.parent
    while root_directory != ROOT and (root_directory / "__init__.py").is_file():
        root_directory = root_directory.parent
    parts = [part for part in path.relative_to(root_directory).with_suffix("").parts if part != "__init__"]
    if root_directory == ROOT and path.parent != ROOT:
        parts.insert(0, "eegboard")
    return root_directory, ".".join(parts)
