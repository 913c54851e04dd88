"""A layer imports only from lower layers, and the quick commands load no heavy library."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import eegboard

ROOT = Path(__file__).parents[1]
LAYERS = {
    "_utils": ROOT / "src/eegboard/_utils",
    **{name: ROOT / name for name in ("datasets", "methods", "benchmark", "leaderboard")},
}
HEAVY_LIBRARIES = {"torch", "braindecode", "moabb", "mlflow", "transformers", "sklearn", "mne", "pandas"}
MAX_MODULES_PER_DIRECTORY = 14


def list_modules(directory):
    submissions_directory = ROOT / "leaderboard/methods"
    return [path for path in directory.rglob("*.py") if not path.is_relative_to(submissions_directory)]


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    imports = set()
    for path in list_modules(LAYERS[layer]):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imports |= {(alias.name, path.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imports |= {(f"{node.module}.{alias.name}", path.name) for alias in node.names}
    internal_imports = {(name, file_name) for name, file_name in imports if name.split(".")[0] == "eegboard"}
    allowed_prefixes = tuple(f"eegboard.{name}." for name in list(LAYERS)[: list(LAYERS).index(layer) + 1])
    assert internal_imports
    assert not {(name, file_name) for name, file_name in internal_imports if not name.startswith(allowed_prefixes)}


def test_directories_have_few_modules():
    directories = [*LAYERS.values(), ROOT / "src/eegboard/cli"]
    counts = Counter(path.parent for root in directories for path in list_modules(root) if path.stem != "__init__")
    assert not {directory: count for directory, count in counts.items() if count > MAX_MODULES_PER_DIRECTORY}


@pytest.mark.parametrize("name", eegboard.__all__)
def test_public_name_has_docstring(name):
    assert getattr(eegboard, name).__doc__


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["board", ROOT / "leaderboard/results", "--site", "site"]])
def test_quick_commands_load_no_heavy_library(arguments, tmp_path):
    command = [sys.executable, "-P", "-X", "importtime", "-m", "eegboard", *arguments]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported_names = {line.rpartition("|")[2].strip().split(".")[0] for line in process.stderr.splitlines()}
    assert "eegboard" in imported_names
    assert not imported_names & HEAVY_LIBRARIES
