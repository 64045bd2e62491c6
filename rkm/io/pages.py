"""Writing HTML pages that work offline, and in which users' text stays text."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from rkm.utils.atomic import atomic_path


def template(package: str, name: str, **filters: Callable[..., Any]) -> Template:
    """Load a package's Jinja template. Every value that it shows is escaped."""
    loader = PackageLoader(package, ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(filters)
    return environment.get_template(name)


def data_url(png: io.BytesIO) -> str:
    """Return a PNG as an address that holds the image itself."""
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def write(path: Path, html: str) -> None:
    """Write a page atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="backslashreplace")
