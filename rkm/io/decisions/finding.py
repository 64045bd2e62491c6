"""The files of decisions that belong to a set, found without being named.

A review notes in the user's state folder which file it keeps for which set. A file that release
1.0 wrote, or that came from another machine, is found if it lies in one of the usual places.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rkm.io.decisions.matching import check_nothing_lost, match
from rkm.io.decisions.table import Decision, read_contents
from rkm.io.names import Index
from rkm.scan.table import read_table
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from rkm.utils.paths import state_folder

DECISIONS = "decisions.csv"


class Review(NamedTuple):
    source: Path  # the folder or array
    decisions: Path


def remember(images: Path, decisions: Path) -> None:
    paths = [os.path.realpath(images), os.path.realpath(decisions)]
    text = json.dumps(paths)
    name = hashlib.sha256(text.encode()).hexdigest()[:32]
    try:
        with atomic_path(_folder() / f"{name}.json") as scratch:
            scratch.write_text(text)
    except OSError as error:
        warnings.warn(
            f"Cannot write to {_folder()}: {error.strerror}. Give `rkm fit` and `rkm repair` "
            f"--decisions {decisions}, or set XDG_STATE_HOME to a folder that can be written.",
            stacklevel=2,
        )


def remembered(images: Path) -> list[Path]:
    """The files of this very set's reviews, the latest first."""
    files = [review.decisions for review in _reviews() if review.source == images.resolve()]
    return sorted(files, key=lambda path: -path.stat().st_mtime_ns)


def find_decisions(images: Path, near: Sequence[Path]) -> dict[Path, dict[str, Decision]]:
    """Each file that decides on images of this set, with its decisions by their names.

    These are the reviews of the set, of a folder above or within it, and of a set that has moved,
    and a `decisions.csv` in or beside the set or in the folders `near`.
    """
    root, index = images.resolve(), Index(images)
    found = {}
    guessed = [(folder / DECISIONS).resolve() for folder in (*near, root.parent, root)]
    others = set()
    for source, path in _reviews():
        if source == root:
            found[path] = _decisions(path, index)
        elif not source.exists():
            guessed.append(path)
        elif (
            source.is_dir() and root.is_dir() and (root in source.parents or source in root.parents)
        ):
            decisions = _decisions(path, Index(source)).items()
            inside = [
                (source / x, decided) for x, decided in decisions if root in (source / x).parents
            ]
            rebased = {file.relative_to(root).as_posix(): decided for file, decided in inside}
            found[path] = rebased | found.get(path, {})
        else:
            others.add(path)
    for path in dict.fromkeys(guessed):
        if path not in found and path.is_file():
            found[path] = _decisions(path, index, by_path=path not in others and _fits(path, index))
    return {path: decisions for path, decisions in found.items() if decisions}


def _decisions(path: Path, index: Index, by_path: bool = True) -> dict[str, Decision]:
    rows = [row for row in read_contents(path).rows if by_path or row.record.hash]
    decisions = match(rows, index, path).decisions
    check_nothing_lost(path, index, decisions)
    return decisions


def _fits(path: Path, index: Index) -> bool:
    """Whether the rows without a hash may be about this set.

    Most of their paths must be in it and, if a table beside the file has hashes for those paths,
    most of the hashes in one such table must be this set's.
    """
    rows = [row for row in read_contents(path).rows if row.decided and not row.record.hash]
    names = {found[0] for row in rows if (found := index.find(row.cells[0]))}
    if not names or 2 * len(names) < len({row.record.path for row in rows}):
        return False
    agreements = []
    for file in path.parent.glob("*.csv"):
        with suppress(RKMError, OSError):  # it is no table of a scan
            table = read_table(file)
            pairs = zip(table.names, table.hashes.tolist(), strict=True)
            listed = {name: digest.decode() for name, digest in pairs if digest and name in names}
            same = set(listed.values()).intersection(index.hashes(list(listed)))
            agreements += [2 * len(same) >= len(set(listed.values()))] if listed else []
    return any(agreements) or not agreements


def _reviews() -> Iterator[Review]:
    for file in sorted(_folder().glob("*.json")):
        with suppress(OSError, ValueError, TypeError):
            review = Review(*map(Path, json.loads(file.read_text())))
            if review.decisions.is_file():
                yield review


def _folder() -> Path:
    return state_folder() / "reviews"
