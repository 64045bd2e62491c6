"""HTML pages that work offline, and in which users' text stays text."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from rkm.utils.atomic import atomic_path


def template(package: str, name: str, **filters: Callable[..., Any]) -> Template:
    loader = PackageLoader(package, ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(filters)
    return environment.get_template(name)


def data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def write(path: Path, html: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="backslashreplace")
