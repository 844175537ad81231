"""Builds the manual: ``python -m sphinx -W docs docs/_build``."""

import mmdkit

project = "mmdkit"
release = mmdkit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
suppress_warnings = ["ref.ref"]  # inherited docstrings link into scikit-learn's manual
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "special-members": "__call__"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # docstrings give types in users' terms
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme_options = {"page_width": "1100px", "description": "Inference by MMD"}
html_show_copyright = False
highlight_language = "pycon"


def _skip_routing(app, what, name, member, skip, options):
    """scikit-learn writes these methods, and documents them in its own manual."""
    return True if name.endswith(("_request", "_routing")) else None


def setup(app):
    app.connect("autodoc-skip-member", _skip_routing)
