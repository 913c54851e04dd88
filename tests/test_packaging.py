"""The wheel contains every module and data file, runs outside the checkout, and declares what it imports."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT_DIRECTORY = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = ["datasets", "methods", "benchmark", "leaderboard"]
PUBLISHED_BOARD_PATHS = ["leaderboard/audits", "leaderboard/methods", "leaderboard/results"]
PROJECT = tomllib.loads((ROOT_DIRECTORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def find_package_files(source_directory):
    """Return the files of PACKAGE_DIRECTORIES that belong in the wheel, relative to `source_directory`."""
    package_files = []
    for directory_name in PACKAGE_DIRECTORIES:
        for path in (source_directory / directory_name).rglob("*"):
            relative_path = path.relative_to(source_directory)
            is_published = any(relative_path.is_relative_to(board_path) for board_path in PUBLISHED_BOARD_PATHS)
            if path.is_file() and not is_published:
                package_files.append(relative_path)
    return package_files


def find_imported_modules(path):
    module_names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            module_names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module_names.add(node.module)
    return {module_name.partition(".")[0] for module_name in module_names}


def test_wheel_is_complete_and_runs_outside_checkout(tmp_path):
    source_directory = tmp_path / "source"
    install_directory = tmp_path / "installed"
    ignore_artifacts = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "eegboard-out")
    shutil.copytree(ROOT_DIRECTORY, source_directory, symlinks=True, ignore=ignore_artifacts)
    build_command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source_directory]
    subprocess.run(build_command, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(install_directory)
    expected_files = find_package_files(source_directory)
    missing_files = [path for path in expected_files if not (install_directory / "eegboard" / path).exists()]
    assert missing_files == []

    program = "import eegboard; print(eegboard.__file__); eegboard.evaluate(None, 'loso', 'chance', subjects='1-2')"
    environment = os.environ | {"PYTHONPATH": str(install_directory)}
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(str(install_directory))
    assert "chance" in (tmp_path / "eegboard-out/site/index.html").read_text(encoding="utf-8")
    assert (tmp_path / "eegboard-out/mlflow.db").exists()


def test_every_imported_library_is_declared():
    requirements = list(PROJECT["dependencies"])
    for extra_name in ["features", "speech", "cluster"]:
        requirements += PROJECT["optional-dependencies"][extra_name]
    declared_names = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    declared_names.update(["distributed", "pydantic-core"])  # pinned exactly by dask[distributed] and pydantic

    source_files = [ROOT_DIRECTORY / path for path in find_package_files(ROOT_DIRECTORY) if path.suffix == ".py"]
    source_files += (ROOT_DIRECTORY / "src").rglob("*.py")
    imported_modules = set().union(*map(find_imported_modules, source_files))
    distributions_by_module = packages_distributions()
    undeclared_modules = []
    for module_name in sorted(imported_modules - sys.stdlib_module_names - {"eegboard"}):
        distribution_names = map(canonicalize_name, distributions_by_module.get(module_name, [module_name]))
        if declared_names.isdisjoint(distribution_names):
            undeclared_modules.append(module_name)
    assert undeclared_modules == []


def test_requires_python_allows_only_pinned_version():
    pinned_version = (ROOT_DIRECTORY / ".python-version").read_text(encoding="utf-8").strip()
    versions = [f"3.{minor_version}" for minor_version in range(30)]
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(versions)) == [pinned_version]
