"""Import of a user's modules from the source texts that were hashed.

The files may be on another machine or may have been edited since, and Python's bytecode cache misses an edit of equal
length that is made within the same second.
"""

import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType

SOURCES_FILE_NAME = "sources.pickle"
STUB_TEXT = f"from {__name__} import import_exported_module\nimport_exported_module(__name__, __file__)\n"


@dataclass(frozen=True)
class ModuleSource:
    """The text of a module, and the path from which it was read."""

    path: Path
    text: str


def register_module_sources(sources: Mapping[str, ModuleSource]) -> None:
    """Make the next import of each module in `sources` execute its text, so that no earlier state remains."""
    for name in sources:
        sys.modules.pop(name, None)
    _FINDER.sources = dict(sources)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def export_module_sources(sources: Mapping[str, ModuleSource], directory: Path) -> None:
    """Write stubs through which a child process that has `directory` on its `sys.path` imports `sources`."""
    for stub_path in directory.glob("*.py"):
        stub_path.unlink()
    (directory / SOURCES_FILE_NAME).write_bytes(pickle.dumps(dict(sources)))
    for name in sources:
        (directory / f"{name.partition('.')[0]}.py").write_text(STUB_TEXT, encoding="utf-8")
    invalidate_caches()


def import_exported_module(name: str, stub_path: str) -> None:
    """Replace the stub module `name`, which `export_module_sources` wrote, with the real module."""
    register_module_sources(pickle.loads(Path(stub_path).with_name(SOURCES_FILE_NAME).read_bytes()))
    import_module(name)


class _SourceLoader(SourceFileLoader):
    source: ModuleSource

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source.text, self.source.path, "exec", dont_inherit=True)


class _SourceFinder(MetaPathFinder):
    sources: dict[str, ModuleSource]

    def find_spec(self, fullname: str, *_: object) -> ModuleSpec | None:
        # A module that is imported already is being reloaded, which must read its file.
        if fullname not in self.sources or fullname in sys.modules:
            return None
        source = self.sources[fullname]
        loader = _SourceLoader(fullname, str(source.path))
        loader.source = source
        return spec_from_file_location(fullname, source.path, loader=loader)


_FINDER = _SourceFinder()
