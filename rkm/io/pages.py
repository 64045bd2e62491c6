"""Writing HTML pages that work offline, and in which users' text stays text.

A report is a page to send, so it also has a bounded size and names no folder of its machine. Both
reports extend the template `base.html`, and `rkm.io.panels` makes their images.
"""

import base64
import io
import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from rkm.utils.atomic import atomic_path
from rkm.utils.progress import plural

MAX_BYTES = 5_000_000  # Mail adds a third to this, and most servers take 10 MB or more.
MAX_TEXT = 600  # The characters of a name or a reason beyond these are cut.
# A report lists the start of its set's lowest hashes, by which a later command knows that set.
SET_SAMPLE, SET_DIGITS = 100, 10
# A path that starts at a root, a drive, a home or a parent. Its folders may hold spaces, so they
# are taken to end at the last slash of the clause, or before the next path of a list.
_PATH_START = r"""(?:(?<!\S)|(?<=\s['"(]))(?:/|[A-Za-z]:[/\\]|\\\\|~/|\.\.[/\\])(?=\S)"""
OUTER_FOLDERS = re.compile(rf"{_PATH_START}(?:(?!; |, {_PATH_START}).)*(?<=[/\\])", re.DOTALL)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Report:
    """The page of `rkm report` as `html`. `flagged` and `hashes` have an entry for each image."""

    html: str = field(repr=False)
    flagged: np.ndarray
    hashes: Sequence[str] = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. It is one file, and needs no script and no network."""
        write(Path(path), self.html)


class Step(NamedTuple):
    """Something that a report's reader should do next."""

    text: str
    command: str = ""


def template(package: str, name: str) -> Template:
    """Load a package's Jinja template. Every value that it shows is escaped."""
    loader = ChoiceLoader([PackageLoader(package, "."), PackageLoader("rkm.io", ".")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(number="{:,}".format, plural=plural, share=share, sendable=sendable)
    return environment.get_template(name)


def data_url(file: io.BytesIO, kind: str = "png") -> str:
    """Return an image file as an address that holds the image itself."""
    return f"data:image/{kind};base64," + base64.b64encode(file.getvalue()).decode()


def write(path: Path, html: str) -> None:
    """Write a page atomically."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(_encoded(html))


def small_enough(render: Callable[[int], str], most: int) -> str:
    """Return the page with `most` examples, or with as many fewer as MAX_BYTES demands."""
    html = render(most)
    while most > 1 and len(_encoded(html)) > MAX_BYTES:
        most = most * 3 // 4
        html = render(most)
    return html


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of the items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[place] for place in places.round().astype(int)]


def share(count: int, total: int) -> str:
    """Return a percentage that is 0 or 100 only if that is exact."""
    percent = 100 * count / max(total, 1)
    if 0 < percent < 0.1:
        return "under 0.1%"
    return "over 99.9%" if 99.9 < percent < 100 else f"{percent:.1f}%"


def sendable(text: str) -> str:
    """Return a name or a message without the folders of any path that leads out of the set."""
    text = OUTER_FOLDERS.sub("…/", text)
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]}…{text[-MAX_TEXT // 2 :]}"


def set_sample(hashes: Iterable[str]) -> list[str]:
    """Return a few short hashes that stand for a set, whatever its images are named."""
    return sorted({digest[:SET_DIGITS] for digest in hashes if digest})[:SET_SAMPLE]


class Commands:
    """Spells a report's commands so that they are safe to paste, and hold no absolute path.

    A path within the working folder is given from there. Any other is cut down to its name, and
    `shortened` lists those, so that the page can say so.
    """

    def __init__(self) -> None:
        self.shortened: list[str] = []

    def line(self, *words: str | Path) -> str:
        """Return the `rkm` command with these arguments."""
        return shlex.join(["rkm", *(x if isinstance(x, str) else self._argument(x) for x in words)])

    def folder_apart(self, name: str, images: str | Path) -> str:
        """Return a name for an output folder, which the commands refuse within the images."""
        is_within = (Path.cwd() / name).is_relative_to(Path(images).resolve())
        return f"../{name}" if is_within else name

    def unknown(self, name: str) -> str:
        """Return a name for which the reader must put a path."""
        if name not in self.shortened:
            self.shortened.append(name)
        return name

    def _argument(self, path: Path) -> str:
        relative = _from_working_folder(path)
        text = relative.as_posix() if relative else path.resolve().name
        # A control character could end the paste, and a byte that is no UTF-8 would not survive it.
        printable = "".join(character if character.isprintable() else "_" for character in text)
        if not relative or printable != text:
            self.unknown(printable)
        return f"./{printable}" if printable.startswith("-") else printable


def _from_working_folder(path: Path) -> PurePath | None:
    """Return the way down to a path, or None if there is none or it would name the user's home."""
    if not path.is_absolute() and ".." not in path.parts:
        return path
    here, whole = Path.cwd(), path.parent.resolve() / path.name
    is_above_home = here in Path(os.path.expanduser("~")).parents  # noqa: PTH111, as it may be unknown
    if whole.is_relative_to(here) and not is_above_home and path.name != "..":
        return whole.relative_to(here)
    return None


def _encoded(html: str) -> bytes:
    return html.encode(errors="backslashreplace")
