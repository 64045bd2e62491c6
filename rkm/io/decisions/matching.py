"""Which image of a set each row of a file of decisions is about.

A row with a hash belongs to that content, wherever it lies now. A row without one goes by its path.
"""

import posixpath
import re
import warnings
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from rkm.io.decisions.history import History, State
from rkm.io.decisions.table import (
    COLUMNS,
    KEEP,
    REJECT,
    Decision,
    Row,
    as_bytes,
    as_line,
    new_row,
    read_contents,
)
from rkm.io.names import SHOWN, Index, Record, follow
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

RUN_TOGETHER = re.compile(rf"\S[,;|\s]+\"?({KEEP}|{REJECT})\"?([,;|\s]|\Z)", re.IGNORECASE)


class Matched(NamedTuple):
    names: dict[int, str]  # of each row that is about an image of the set, by its line
    decisions: dict[str, Decision]  # by name
    unmatched: list[Row]  # that decide on no image of the set


def read_decisions(path: Path, index: Index, shared: bool = False) -> dict[str, Decision]:
    """The decisions by the index's names. A warning names the rows that match no image.

    A file in which no row matches is refused, unless it may be `shared` with other sets.
    """
    if not path.exists() or path.is_dir():
        raise RKMError(f"{path} is no file. Give the table of decisions that `rkm review` wrote.")
    matched = match(read_contents(path).rows, index, path)
    check_folder(matched, path, index, shared)
    check_nothing_lost(path, index, matched.decisions)
    warn_of_unmatched(matched, path, index)
    return matched.decisions


def match(rows: list[Row], index: Index, path: Path) -> Matched:
    names = _by_path([row for row in rows if not row.record.hash], index, path)
    names |= _by_content([row for row in rows if row.record.hash], index)
    deciding: dict[str, Row] = {}
    for row in rows:
        if row.decided and row.line in names:
            first = deciding.setdefault(names[row.line], row)
            if first.decided != row.decided:
                raise RKMError(
                    f"Lines {first.line} and {row.line} of {path} decide differently on "
                    f"{names[row.line]!r}. Remove one of them."
                )
    decisions = {name: row.decided for name, row in deciding.items() if row.decided}
    return Matched(names, decisions, [x for x in rows if x.decided and x.line not in names])


def check_folder(matched: Matched, path: Path, index: Index, shared: bool) -> None:
    """Refuse a file that is about another set altogether.

    Rows with a hash never pass to this set's images, so a `shared` file may hold only those.
    """
    gone = matched.unmatched
    if matched.decisions or not gone or _deleted_as_rejected(gone, index):
        return
    if not (shared and any(row.record.hash for row in gone)):
        raise RKMError(
            f"{path} seems to be about another folder: none of its images, such as "
            f"{_cited(gone[0])}, is in {index.source}. Give the folder that it was made for, or "
            "another file of decisions."
        )


def warn_of_unmatched(matched: Matched, path: Path, index: Index) -> None:
    if gone := matched.unmatched:
        listed = ", ".join(map(_cited, gone[:SHOWN])) + ", …" * (len(gone) > SHOWN)
        warnings.warn(
            f"{path} has {plural(len(gone), 'row')} that no image in {index.source} matches: "
            f"{listed}. Such rows are about another set, or about files that were deleted or "
            "replaced. They stay, and have no effect here.",
            stacklevel=3,
        )


def lost_file(path: Path) -> Path:
    """Where decisions wait that an older copy of their file has overwritten."""
    return path.with_name(f"{path.stem}.lost.csv")


def rescue_lost(path: Path, history: History) -> None:
    """If another program has written the file, put what that undid into `lost_file`."""
    if not (path.is_file() and path.stat().st_size and history.is_behind(path.read_bytes())):
        return
    with history.lock:
        if not history.is_behind(content := path.read_bytes()):  # a review had not finished
            return
        states: dict[Record, State] = {
            row.record: row.decided for row in read_contents(path).rows if row.decided
        }
        if undone := history.undone(states):
            lost = {row.record: row.decided for row in read_contents(lost_file(path)).rows}
            lost |= {record: state and Decision(*state) for record, state in undone.items()}
            write_lost(path, [new_row(0, record, state, []) for record, state in lost.items()])
        history.accept(states, content)


def write_lost(path: Path, rows: list[Row]) -> None:
    if not rows:
        lost_file(path).unlink(missing_ok=True)
        return
    with atomic_path(lost_file(path)) as scratch:
        scratch.write_bytes(as_bytes([COLUMNS], (as_line(row.cells) for row in rows)))


def read_lost(
    path: Path, index: Index, decisions: dict[str, Decision]
) -> dict[str, Decision | None]:
    """The set's decisions that were overwritten and are still lacking. None had taken one back."""
    rows = read_contents(lost_file(path)).rows
    matched = match(rows, index, lost_file(path))
    lost = {name: matched.decisions.get(name) for name in matched.names.values()}
    return {name: decided for name, decided in lost.items() if decided != decisions.get(name)}


def check_nothing_lost(path: Path, index: Index, decisions: dict[str, Decision]) -> None:
    rescue_lost(path, History(path))
    if lost := read_lost(path, index, decisions):
        raise RKMError(
            f"{path} has lost {plural(len(lost), 'decision')} of a review, such as that on "
            f"{next(iter(lost))!r}, as when a spreadsheet saves an older copy over it. They are in "
            f"{lost_file(path)}. Open `rkm review` to restore them or, if you removed them on "
            "purpose, delete that file."
        )


def _by_path(rows: list[Row], index: Index, path: Path) -> dict[int, str]:
    """A path is as in the scan's table, and so goes with its image if that has moved since."""
    scanned = Index(index.source, list({*index.moved, *index.names})) if index.moved else index
    names = {}
    for row in rows:
        cell = row.cells[0]
        if name := cell.strip() and scanned.only(cell, row.line, path):
            names[row.line] = index.moved.get(name, name)
        elif not row.decided and RUN_TOGETHER.search(cell):
            raise RKMError(
                f"Line {row.line} of {path} has its decision in the path's cell. Separate its "
                "cells as the header's are."
            )
    return names


def _by_content(rows: list[Row], index: Index) -> dict[int, str]:
    """The file at a row's path if it has the row's content, or else another that has."""
    places = {}
    for row in rows:
        moved = [index.moved[row.record.path]] if row.record.path in index.moved else []
        places[row.record] = (index.find(row.cells[0]) if row.cells[0].strip() else []) + moved
    index.hashes(list({name for names in places.values() for name in names}))
    # If only one of several exact copies is left, it is not the one that was rejected.
    rejected = {row.record for row in rows if row.decided == (REJECT, "")}
    found: dict[Record, str] = {}

    def take_own_places(allowed: Container[str]) -> None:
        taken = set(found.values())
        # A row with the very path of an image comes before one that needs another spelling.
        for record in sorted(places, key=lambda record: record.path not in places[record]):
            same = [name for name in places[record] if index.known[name] == record.hash]
            free = [name for name in same if name in allowed and name not in taken]
            if free and record not in found:
                found[record] = free[0]
                taken.add(free[0])

    def follow_to(names: Iterable[str]) -> None:
        free = list(set(names) - set(found.values()))
        hashes = dict(zip(free, index.hashes(free), strict=True))
        found.update(follow(places.keys() - found.keys(), hashes, rejected))

    renamed = set(index.moved.values()) - index.absent
    take_own_places(index.exact - index.absent - renamed)
    follow_to(renamed)
    # A row whose image a scan's table shows to be deleted does not pass to a copy that stayed.
    take_own_places(index.absent)
    if len(found) < len(places):
        follow_to(index.images)
    return {row.line: found[row.record] for row in rows if row.record in found}


def _deleted_as_rejected(gone: list[Row], index: Index) -> bool:
    """Whether these may be the set's own rejects, which the user has since removed."""
    folders = {posixpath.dirname(row.record.path) for row in gone}
    return (
        not index.numbered
        and all(row.decided == (REJECT, "") for row in gone)
        and not folders.isdisjoint(map(posixpath.dirname, index.names))
    )


def _cited(row: Row) -> str:
    return f"{row.record.path!r} (line {row.line})"
