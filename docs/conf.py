"""How Sphinx builds the manual. `make docs` runs it, and any warning fails the build."""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx.addnodes import pending_xref

sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[1])]

from tests.test_public_api import HANDLES

project = "Weir"
release = installed_version("weir-agents")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "command_options"]
html_theme = "furo"
html_show_copyright = False

# Docstrings mark code with single backticks, as Markdown does.
default_role = "code"
# Every heading gets the anchor that GitHub would give it, so links work in plain files too.
myst_heading_anchors = 4
smartquotes = False  # which would turn a flag's two hyphens into a dash

add_module_names = False  # an alias would show the private module that defines it
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_maximum_signature_line_length = 90
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"


def leave_builtin_type_unlinked(sphinx, doctree):
    """Sphinx would take `type` in a signature for one of the fields that are called `type`."""
    for reference in doctree.findall(pending_xref):
        if reference["reftarget"] == "type":
            reference.attributes.pop("refspecific", None)


def hide_private_constructors(sphinx, kind, name, thing, *signature):
    """Weir makes these objects, so what their constructors take is not promised."""
    return ("", None) if kind == "class" and thing in HANDLES else None


def setup(sphinx):
    sphinx.connect("autodoc-process-signature", hide_private_constructors)
    sphinx.connect("doctree-read", leave_builtin_type_unlinked)
