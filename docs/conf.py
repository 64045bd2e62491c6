"""The docs as a site: `make docs`."""

from importlib.metadata import version as installed

from sphinx.application import Sphinx

project, copyright, release = "rkm", "the rkm contributors", installed("rkm")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"  # `name` in a docstring, as in Markdown
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
strip_signature_backslash = True  # or fitted attributes lose their last underscore

INCLUDED = {
    "../metrics/paper/table.md": "paper-table.md",
    "../CHANGELOG.md": "changelog.md",
    "CHANGELOG.md": "changelog.md",
}


def link_within_the_site(app: Sphinx, page: str, text: list[str]) -> None:
    """Point the links to files outside docs/ at the pages that include those files."""
    for link, included_by in INCLUDED.items():
        text[0] = text[0].replace(f"]({link})", f"]({included_by})")


def setup(app: Sphinx) -> None:
    app.connect("source-read", link_within_the_site)
    app.connect("include-read", lambda app, _, page, text: link_within_the_site(app, page, text))
    # scikit-learn adds `set_*_request` methods to every estimator.
    app.connect("autodoc-skip-member", lambda _, __, name, *___: name.endswith("_request") or None)
