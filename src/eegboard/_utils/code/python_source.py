"""Static analysis of Python source text: its hash and its imports."""

import ast
import importlib.util
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash

Import = tuple[str, tuple[str, ...]]  # a module name, and the names that are imported from it


@dataclass(frozen=True)
class SourceAnalysis:
    """The hash of a module's syntax tree, and the imports in it."""

    syntax_hash: str
    imports: tuple[Import, ...]


def read_source(path: Path) -> str:
    """Return the text of the Python file at `path`, decoded as Python decodes it."""
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be loaded: {error}") from error


@lru_cache(maxsize=1024)
def analyze_source(text: str, package: str = "") -> SourceAnalysis:
    """Hash `text` without its comments, docstrings and formatting, and list its imports at any depth.

    Parameters
    ----------
    text : str
        Python source. A syntax error is not raised here, but when the text is executed.
    package : str
        The package against which relative imports are resolved.
    """
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return SourceAnalysis(compute_hash(text), ())
    imports: list[Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _is_placeholder(statement)]
        elif isinstance(node, ast.Import):
            imports += [(alias.name, ()) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                imports.append((module, tuple(alias.name for alias in node.names)))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "eegboard":
            imports.append(("eegboard", (node.attr,)))
    return SourceAnalysis(compute_hash(ast.dump(tree)), tuple(imports))


def _is_placeholder(statement: ast.stmt) -> bool:
    """Return whether `statement` is a docstring, another bare constant or `pass`."""
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Pass)
