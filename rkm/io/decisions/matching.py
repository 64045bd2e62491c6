"""Which image of a set each row of a decisions file is about.

A row with a hash belongs to that content, wherever it lies now. A row without one goes by its path.
"""

import posixpath
import re
import warnings
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from rkm.io.decisions.history import History, lost_file, rescue_lost
from rkm.io.decisions.table import KEEP, REJECT, REJECTED, Decision, Row, read_contents
from rkm.io.names import SHOWN, Index, Record, follow
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

# A row that has another separator than the header is read as one cell, such as `a.jpg;reject`.
DECISION_IN_PATH = re.compile(rf"\S[,;|\s]+\"?({KEEP}|{REJECT})\"?([,;|\s]|\Z)", re.IGNORECASE)


class Matched(NamedTuple):
    """The rows of a decisions file, assigned to the images of one set."""

    names: dict[int, str]  # the image that each row is about, by the row's line number
    decisions: dict[str, Decision]  # by the image's name
    unmatched: list[Row]  # the rows that hold a decision, but on no image of the set


def read_decisions(path: Path, index: Index, shared: bool = False) -> dict[str, Decision]:
    """Return a file's decisions by the index's names, and warn of rows that match no image.

    A file in which no row matches is refused, unless it may be `shared` with other sets.
    """
    if not path.exists() or path.is_dir():
        raise RKMError(f"{path} is no file. Give the table of decisions that `rkm review` wrote.")
    matched = match_rows(read_contents(path).rows, index, path)
    check_same_set(matched, path, index, shared)
    check_nothing_lost(path, index, matched.decisions)
    warn_of_unmatched(matched, path, index)
    return matched.decisions


def match_rows(rows: list[Row], index: Index, path: Path) -> Matched:
    """Assign the rows to images, and refuse two rows that disagree on one. `path` is their file."""
    names = _match_by_path([row for row in rows if not row.record.hash], index, path)
    names |= _match_by_content([row for row in rows if row.record.hash], index)
    first_rows: dict[str, Row] = {}
    for row in rows:
        if row.decided and row.line in names:
            first = first_rows.setdefault(names[row.line], row)
            if first.decided != row.decided:
                raise RKMError(
                    f"Lines {first.line} and {row.line} of {path} decide differently on "
                    f"{names[row.line]!r}. Remove one of them."
                )
    decisions = {name: row.decided for name, row in first_rows.items() if row.decided}
    unmatched = [row for row in rows if row.decided and row.line not in names]
    return Matched(names, decisions, unmatched)


def check_same_set(matched: Matched, path: Path, index: Index, shared: bool) -> None:
    """Refuse a file that is about another set altogether.

    A `shared` file may hold nothing but other sets' rows if those have hashes, because such a row
    can never apply to an image of this set by mistake.
    """
    unmatched = matched.unmatched
    if matched.decisions or not unmatched or _are_deleted_rejects(unmatched, index):
        return
    if not (shared and any(row.record.hash for row in unmatched)):
        raise RKMError(
            f"{path} seems to be about another folder: none of its images, such as "
            f"{_cited(unmatched[0])}, is in {index.source}. Give the folder that it was made for, "
            "or another file of decisions."
        )


def warn_of_unmatched(matched: Matched, path: Path, index: Index) -> None:
    unmatched = matched.unmatched
    if unmatched:
        listed = ", ".join(map(_cited, unmatched[:SHOWN])) + ", …" * (len(unmatched) > SHOWN)
        warnings.warn(
            f"{path} has {plural(len(unmatched), 'row')} that no image in {index.source} matches: "
            f"{listed}. Such rows are about another set, or about files that were deleted or "
            "replaced. They stay, and have no effect here.",
            stacklevel=3,
        )


def read_lost(
    path: Path, index: Index, decisions: dict[str, Decision]
) -> dict[str, Decision | None]:
    """Return the set's decisions that an older copy overwrote and that `decisions` still lacks.

    None stands for an image whose decision the reviewer had taken back.
    """
    rows = read_contents(lost_file(path)).rows
    matched = match_rows(rows, index, lost_file(path))
    lost = {name: matched.decisions.get(name) for name in matched.names.values()}
    return {name: decided for name, decided in lost.items() if decided != decisions.get(name)}


def check_nothing_lost(path: Path, index: Index, decisions: dict[str, Decision]) -> None:
    """Refuse to go on while overwritten decisions wait to be restored or discarded."""
    rescue_lost(path, History(path))
    lost = read_lost(path, index, decisions)
    if lost:
        raise RKMError(
            f"{path} has lost {plural(len(lost), 'decision')} of a review, such as that on "
            f"{next(iter(lost))!r}, as when a spreadsheet saves an older copy over it. They are in "
            f"{lost_file(path)}. Open `rkm review` to restore them or, if you removed them on "
            "purpose, delete that file."
        )


def _match_by_path(rows: list[Row], index: Index, path: Path) -> dict[int, str]:
    """Return the image of each row by its line number, going by the row's path.

    The path is the one in the scan's table, so it follows an image that has moved since the scan.
    """
    as_scanned = Index(index.source, list({*index.moved, *index.names})) if index.moved else index
    names = {}
    for row in rows:
        cell = row.cells[0]
        name = as_scanned.only(cell, row.line, path) if cell.strip() else None
        if name:
            names[row.line] = index.moved.get(name, name)
        elif not row.decided and DECISION_IN_PATH.search(cell):
            raise RKMError(
                f"Line {row.line} of {path} has its decision in the path's cell. Separate its "
                "cells as the header's are."
            )
    return names


def _match_by_content(rows: list[Row], index: Index) -> dict[int, str]:
    """Return the image of each row by its line number, going by the row's hash.

    That is the file at the row's path if it has the row's content, or else another file that has.
    """
    at_path = {}  # the images that each record's path may mean
    for row in rows:
        spellings = index.find(row.cells[0]) if row.cells[0].strip() else []
        moved = [index.moved[row.record.path]] if row.record.path in index.moved else []
        at_path[row.record] = spellings + moved
    index.hashes(list({name for names in at_path.values() for name in names}))
    # If only one of several exact copies is left, it is taken not to be the rejected one.
    rejected = {row.record for row in rows if row.decided == REJECTED}
    found: dict[Record, str] = {}

    def match_in_place(allowed: Container[str]) -> None:
        taken = set(found.values())
        # A row with the exact path of an image goes before one that spells it differently.
        for record in sorted(at_path, key=lambda record: record.path not in at_path[record]):
            same = [name for name in at_path[record] if index.known[name] == record.hash]
            free = [name for name in same if name in allowed and name not in taken]
            if free and record not in found:
                found[record] = free[0]
                taken.add(free[0])

    def match_elsewhere(names: Iterable[str]) -> None:
        free = list(set(names) - set(found.values()))
        hashes = dict(zip(free, index.hashes(free), strict=True))
        found.update(follow(at_path.keys() - found.keys(), hashes, rejected))

    renamed = set(index.moved.values()) - index.absent
    match_in_place(index.exact - index.absent - renamed)
    match_elsewhere(renamed)
    # If the scan's table shows that a row's image was deleted, the row must not pass to a copy.
    match_in_place(index.absent)
    if len(found) < len(at_path):
        match_elsewhere(index.images)
    return {row.line: found[row.record] for row in rows if row.record in found}


def _are_deleted_rejects(unmatched: list[Row], index: Index) -> bool:
    """Return whether these rows may be the set's own rejects, which the user has since removed."""
    folders = {posixpath.dirname(row.record.path) for row in unmatched}
    return (
        not index.numbered
        and all(row.decided == REJECTED for row in unmatched)
        and not folders.isdisjoint(map(posixpath.dirname, index.names))
    )


def _cited(row: Row) -> str:
    return f"{row.record.path!r} (line {row.line})"
