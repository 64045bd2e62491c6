"""A person's word on images: the table `path,decision,label`, which `rkm review` writes.

`decision` is `keep` or `reject`. `label` is a kept image's new class, or empty if it keeps its own.
"""

import posixpath
import re
import warnings
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rkm.images.names import Index
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import plural
from rkm.runtime.tables import from_name, open_sheet, unmangled

KEEP, REJECT = "keep", "reject"
COLUMNS = ["path", "decision", "label"]
MAX_FOLDER, MAX_LABEL = 255, 1000  # bytes
NO_FOLDER_NAME = re.compile(r"[\x00-\x1f\x7f\\]|\A\.|\A\s*\Z")
RUN_TOGETHER = re.compile(rf"\S[,;|\s]+\"?({KEEP}|{REJECT})\"?([,;|\s]|\Z)", re.IGNORECASE)


class Decision(NamedTuple):
    decision: str
    label: str


class Entry(NamedTuple):
    """A row of the file."""

    line: int
    name: str | None  # None if no file has the path
    decided: Decision | None
    cells: list[str]  # as written: those of COLUMNS, and then the user's own


class Contents(NamedTuple):
    head: list[list[str]]  # any titles, and the header in the order of the cells
    entries: list[Entry]
    decisions: dict[str, Decision]


def read_decisions(path: Path, index: Index) -> dict[str, Decision]:
    """By the index's names. Rows of files that are gone are passed over, with a warning."""
    if not path.is_file():
        raise RKMError(f"{path} is no file. Give the table of decisions that `rkm review` wrote.")
    contents = read_contents(path, index)
    check_folder(contents, path, index)
    return contents.decisions


def read_contents(path: Path, index: Index) -> Contents:
    """All that the file holds, so that it can be written again without loss."""
    if not path.stat().st_size:
        return Contents([COLUMNS], [], {})
    entries: list[Entry] = []
    decisions: dict[str, Decision] = {}
    with open_sheet(path, COLUMNS[:2], COLUMNS[2:]) as sheet:
        places = [sheet.places.get(name) for name in COLUMNS]

        def own(row: list[str]) -> list[str]:
            return [cell for at, cell in enumerate(row) if at not in places]

        for line, row in sheet.rows:
            cell, word, label = cells = ["" if at is None else row[at] for at in places]
            try:
                decided = _parsed(word, label)
            except RKMError as error:
                raise RKMError(f"Line {line} of {path}: {error}") from None
            if decided and not cell.strip():
                raise RKMError(f"Line {line} of {path} has no path. Fill it in, or remove the row.")
            name = index.only(cell, line, path) if cell.strip() else None
            if not (name or decided) and RUN_TOGETHER.search(cell):
                raise RKMError(
                    f"Line {line} of {path} has its decision in the path's cell. Separate its "
                    "cells as the header's are."
                )
            if name and decided and decisions.setdefault(name, decided) != decided:
                first = next(each.line for each in entries if each.name == name and each.decided)
                raise RKMError(
                    f"Lines {first} and {line} of {path} decide differently on {name!r}. "
                    "Remove one of them."
                )
            entries.append(Entry(line, name, decided, cells + own(row)))
        return Contents([*sheet.titles, COLUMNS + own(sheet.header)], entries, decisions)


def check_folder(contents: Contents, path: Path, index: Index) -> None:
    """Refuse the decisions on another set, and warn of those on files that are gone."""
    if not (gone := [entry for entry in contents.entries if entry.decided and not entry.name]):
        return
    example = f"{gone[0].cells[0]!r} (line {gone[0].line})"
    if not contents.decisions and not _deleted_as_rejected(gone, index):
        raise RKMError(
            f"{path} seems to be about another folder: none of its paths, such as {example}, is in "
            f"{index.source}. Give the folder that it was made for, or another file of decisions."
        )
    warnings.warn(
        f"{path} decides on {plural(len(gone), 'file')} that {index.source} does not hold, such as "
        f"{example}. Such rows stay, and have no effect.",
        stacklevel=3,
    )


def checked_label(label: str) -> str:
    """A class is a folder's name, or several with `/` between, and never leads out of its set."""
    parts = label.split("/")
    if Path(label).drive or any(map(NO_FOLDER_NAME.search, parts)):
        raise RKMError(
            f"The label {label!r} cannot be a folder's name. Give one such as rose or flower/rose, "
            "with no backslash or line break, and no part that is empty or starts with a dot."
        )
    sizes = [len(part.encode(errors="replace")) for part in parts]
    if max(sizes) > MAX_FOLDER or sum(sizes) > MAX_LABEL:
        raise RKMError(f"The label {label[:30]!r}… is too long for a folder's name. Shorten it.")
    return label


@lru_cache(4096)
def _parsed(word: str, cell: str) -> Decision | None:
    """A label alone keeps its image. A rejected image has none."""
    decision, label = word.strip().lower(), unmangled(from_name(cell.strip()))
    if decision == REJECT:
        return Decision(REJECT, "")
    if decision not in (KEEP, ""):
        raise RKMError(f"{word!r} is no decision. Write {KEEP} or {REJECT}, or leave it empty.")
    return Decision(KEEP, label and checked_label(label)) if decision or label else None


def _deleted_as_rejected(gone: list[Entry], index: Index) -> bool:
    """Whether these may be the set's own rejects, which the user has since removed."""
    folders = {posixpath.dirname(from_name(entry.cells[0])) for entry in gone}
    return (
        not index.numbered
        and all(entry.decided == (REJECT, "") for entry in gone)
        and not folders.isdisjoint(map(posixpath.dirname, index.names))
    )
