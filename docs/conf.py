"""Sphinx configuration. `tox -e docs` builds the manual in build/docs."""

import sys
from importlib.metadata import version as get_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "eegboard"
release = get_version("eegboard")
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "generated_pages"]

myst_heading_anchors = 4
default_role = "code"
highlight_language = "none"
smartquotes = False  # would turn the two hyphens of an option into a dash

add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the numpydoc sections give the types
autodoc_inherit_docstrings = False
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

html_theme = "furo"
html_title = "eegboard manual"
html_show_copyright = False
html_copy_source = False
