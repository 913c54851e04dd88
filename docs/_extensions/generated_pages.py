"""Sphinx extension that appends generated content to index.md, api.md and commands.md."""

import annotationlib
import inspect
import re
import subprocess
import sys
import types
from functools import cached_property
from typing import Any

from sphinx.application import Sphinx

import eegboard


def build_toctrees(index_source: str) -> str:
    """Return a hidden toctree for each section of the index, with the pages that the section's table links to."""
    toctrees = []
    for section in index_source.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        page_names = re.findall(r"^\| \[.*?\]\(([\w-]+)\.md\)", section, flags=re.MULTILINE)
        toctrees.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *page_names, "```"]))
    return "\n\n".join(toctrees)


def build_command_reference() -> str:
    """Return Typer's Markdown for every command, without the section on the top-level command."""
    command = [sys.executable, "-X", "utf8", "-m", "typer", "eegboard.cli", "utils", "docs", "--name", "eegboard"]
    markdown = subprocess.check_output(command, encoding="utf-8")
    return markdown[markdown.index("\n## ") :]


def build_api_reference() -> str:
    """Return an autodoc section for each public name, and for each type that those names return."""
    public_objects = {name: getattr(eegboard, name) for name in sorted(eegboard.__all__, key=str.lower)}
    sections = {"Functions": [], "Classes": [], "Returned types": []}
    for name, public_object in public_objects.items():
        title = "Classes" if inspect.isclass(public_object) else "Functions"
        sections[title].append(build_directive(f"eegboard.{name}", public_object))
    for returned_type in find_returned_types(list(public_objects.values())):
        qualified_name = f"{returned_type.__module__}.{returned_type.__name__}"
        sections["Returned types"].append(build_directive(qualified_name, returned_type))
    return "\n\n".join(f"## {title}\n\n" + "\n\n".join(directives) for title, directives in sections.items())


def build_directive(qualified_name: str, documented_object: Any) -> str:
    if not inspect.isclass(documented_object):
        return f"```{{eval-rst}}\n.. autofunction:: {qualified_name}\n```"
    return f"```{{eval-rst}}\n.. autoclass:: {qualified_name}\n   :members:\n   :exclude-members: model_config\n```"


def find_returned_types(public_objects: list[Any]) -> list[type]:
    """Return the classes of eegboard that `public_objects` or their members return, at any depth."""
    visited_objects = list(public_objects)
    for current_object in visited_objects:  # grows during the iteration
        for annotation in get_output_annotations(current_object):
            for identifier in re.findall(r"\w+", annotation):
                referenced_class = resolve_class(identifier, current_object.__module__)
                if referenced_class is not None and referenced_class not in visited_objects:
                    visited_objects.append(referenced_class)
    return sorted(visited_objects[len(public_objects) :], key=lambda returned_type: returned_type.__name__)


def get_output_annotations(documented_object: Any) -> list[str]:
    """Return a function's return annotation, or a class's bases and the output types of its public members."""
    annotations = annotationlib.get_annotations(documented_object, format=annotationlib.Format.STRING)
    if not inspect.isclass(documented_object):
        return [annotations.get("return", "")]
    output_annotations = [annotation for name, annotation in annotations.items() if not name.startswith("_")]
    output_annotations += map(repr, types.get_original_bases(documented_object))  # with their type arguments
    for name, member in vars(documented_object).items():
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, cached_property):
            member = member.func
        function = inspect.unwrap(member)
        if inspect.isfunction(function) and not name.startswith("_"):
            output_annotations += get_output_annotations(function)
    return output_annotations


def resolve_class(identifier: str, module_name: str) -> type | None:
    """Return the public class of eegboard that `identifier` names in a module, or None if it names another object."""
    modules = [sys.modules[module_name]]
    if not hasattr(modules[0], identifier):  # imported under TYPE_CHECKING, or in a function
        modules = [module for name, module in sys.modules.items() if name.startswith("eegboard.")]
    for module in modules:
        value = vars(module).get(identifier)
        if inspect.isclass(value) and value.__module__.startswith("eegboard.") and not identifier.startswith("_"):
            return value
    return None


def append_generated_content(app: Sphinx, page_name: str, source: list[str]) -> None:
    if page_name == "index":
        source[0] += "\n" + build_toctrees(source[0])
    elif page_name == "api":
        source[0] += "\n" + build_api_reference()
    elif page_name == "commands":
        source[0] += "\n" + build_command_reference()


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", append_generated_content)
    return {"parallel_read_safe": True}
