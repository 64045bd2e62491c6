"""Write docs/api.md from the signatures and docstrings of the public names: python -m docs.api"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import rkm
from rkm import extend, machines

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- `python -m docs.api` writes this page. Edit the docstrings instead. -->

# API reference

This page lists every public name. Most work needs only [`Scanner`](#scanner),
[`Repairer`](#repairer) or [`RobustGenRKM`](#robustgenrkm). Each entry links to the source, whose
docstring explains the parameters. `help(Scanner)` and the site that `make docs` builds show it too.

The estimators follow scikit-learn, so they also have `get_params` and `set_params`. Bad input
raises a `ValueError` that names the cause and the remedy."""


def summary(thing: object) -> str:
    """Return the first paragraph of a docstring, on one line."""
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def call(name: str, function: Callable[..., Any]) -> str:
    """Return a signature with its defaults, and without `self` or annotations."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def attributes(owner: type) -> list[str]:
    """Return the names under a class's docstring heading "Attributes", and fitted properties."""
    section = (inspect.getdoc(owner) or "").partition("Attributes\n----------\n")[2]
    lines = re.findall(r"^\w[\w, ]*", section.split("\n\n")[0], re.MULTILINE)
    names = [name.strip() for line in lines for name in line.split(",")]
    properties = inspect.getmembers(owner, inspect.isdatadescriptor)
    fitted = [name for name, _ in properties if re.fullmatch("[a-z].*_", name)]
    return list(dict.fromkeys(names + fitted))


def methods(owner: type) -> Iterator[str]:
    """Describe the public methods, but not those that scikit-learn or torch add."""
    for name, method in inspect.getmembers(owner, inspect.isroutine):
        is_ours = str(getattr(method, "__module__", "")).startswith("rkm.")
        if is_ours and not name.startswith("_") and name != "extra_repr" and summary(method):
            yield f"- `{call(name, method)}`: {summary(method)}"


def entry(name: str, thing: Any) -> Iterator[str]:
    """Yield the paragraphs on one public name."""
    yield f"### `{name}`"
    if not thing.__module__.startswith("rkm."):
        yield f"This is an alias of the type `{thing}`."
        return
    yield f"{summary(thing)} ([Source](../{thing.__module__.replace('.', '/')}.py))"
    # Users receive the other classes, or subclass them, and never call them.
    if inspect.isfunction(thing) or hasattr(thing, "get_params") or hasattr(thing, "forward"):
        signature = textwrap.fill(call(name, thing), 88, subsequent_indent="    ")
        yield f"```text\n{signature}\n```"
    if inspect.isclass(thing) and thing.__bases__[0] in (extend.Model, extend.Weighting):
        yield f"It has the methods of `{thing.__bases__[0].__name__}`."
    elif inspect.isclass(thing):
        if names := attributes(thing):
            yield f"Attributes: {', '.join(f'`{each}`' for each in names)}."
        yield "\n".join(methods(thing))


def section(module: ModuleType) -> Iterator[str]:
    yield f"## `{module.__name__}`"
    for name in module.__all__:
        yield from entry(name, getattr(module, name))


def page() -> str:
    paragraphs = [text for module in (rkm, machines, extend) for text in section(module) if text]
    return "\n\n".join([INTRODUCTION, *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
