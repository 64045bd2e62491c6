"""Finding the decisions on a set of images without being told which file holds them.

Each review records in the user's state folder which file it writes for which set. A file without
such a record, as from release 1.0 or another machine, is found if it lies in a usual place.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm.io.decisions.matching import check_nothing_lost, match_rows, read_decisions
from rkm.io.decisions.table import KEEP, REJECT, Decision, read_contents
from rkm.io.image_set import ImageSet
from rkm.io.names import Index
from rkm.io.tables import from_name, open_sheet
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import state_folder

DEFAULT_NAME = "decisions.csv"


@dataclass(frozen=True)
class SetDecisions:
    """The decision on each image of a set, and the files that the decisions came from."""

    words: list[str]  # "keep", "reject" or "" for each image
    files: dict[Path, list[str]] = field(default_factory=dict)  # each file's own words
    searched: bool = False  # whether the files were looked for, and not named by the caller
    labels: dict[int, str] = field(default_factory=dict)  # the new class of each relabelled row

    @property
    def kept(self) -> np.ndarray:
        return np.array([word == KEEP for word in self.words], bool)

    @property
    def rejected(self) -> np.ndarray:
        return np.array([word == REJECT for word in self.words], bool)

    def describe(self) -> str:
        """Return a line for each file that was used, or one that says that none was found."""
        if self.searched and not self.files:
            return "Using no decisions, as no review of these images was found."
        return "\n".join(
            f"Using the decisions in {short_path(path)}: {words.count(KEEP):,} kept, "
            f"{words.count(REJECT):,} rejected."
            for path, words in self.files.items()
        )


def decisions_for(
    images: ImageSet,
    decisions: str | os.PathLike[str] | Sequence[str | None] | None = None,
    near: Sequence[Path] = (),
) -> SetDecisions:
    """Return the decision on each image, from the source that `decisions` names.

    None uses all the reviews of these images, and a rejection in any of them holds. A
    `decisions.csv` in the working folder or in one of the folders `near` counts too. Images that
    exist only in memory have no reviews to find.

    A path uses that file alone. A sequence holds "keep", "reject" or "" for each image. An empty
    file or an empty sequence therefore means that no decisions are used.
    """
    if not (decisions is None or isinstance(decisions, str | os.PathLike)):
        return SetDecisions(_checked_words(decisions, len(images)))
    if decisions is None and images.source is None and images.path(0) is None:
        return SetDecisions([""] * len(images))

    index = SetIndex(images)
    if decisions is None:
        try:
            found = _search(index, [Path(), *near])
        except RKMError as error:
            remedy = f"To use another file, name it with {parameter('decisions')}."
            raise RKMError(f"{error} {remedy}") from error
    else:
        found = {Path(decisions): read_decisions(Path(decisions), index)}

    words = [""] * len(images)
    files = {}
    labels: dict[int, str] = {}
    for path, by_name in found.items():
        files[path] = [by_name[x].decision if x in by_name else "" for x in index.name_of_row]
        words = [_stricter(*pair) for pair in zip(words, files[path], strict=True)]
        rows = ((row, by_name[x]) for row, x in enumerate(index.name_of_row) if x in by_name)
        labels |= {row: decided.label for row, decided in rows if decided.label}
    return SetDecisions(words, files, decisions is None, labels)


def find_review(
    index: Index, table: Path, given: Path | None
) -> tuple[Path | None, dict[str, Decision]]:
    """Return the file that decides on a scanned set, if there is one, and its decisions.

    It is the given file, or else the one beside the table, or else that of the set's only review.
    """
    path = given or table.with_name(DEFAULT_NAME)
    if not given and not os.path.lexists(path):
        reviews = recorded_reviews(index.source)
        if not reviews:
            return None, {}
        if len(reviews) > 1:
            raise RKMError(
                f"There is no {path}, and {index.source} has several reviews, such as "
                f"{short_path(reviews[0])} and {short_path(reviews[1])}. Name one with "
                f"{parameter('decisions')}."
            )
        path = reviews[0]
    decided = read_decisions(path, index, shared=not given)
    return (path if decided else None), decided


def check_decisions_file(path: Path) -> None:
    """Refuse a missing or faulty file now, since reading the images can take long."""
    if not path.is_file():
        raise RKMError(
            f"{path} is no file. Give {parameter('decisions')} the table that `rkm review` wrote."
        )
    read_contents(path)


def record_review(images: Path, decisions: Path) -> None:
    """Note in the user's state folder that this file holds decisions on this folder or array."""
    text = json.dumps([os.path.realpath(images), os.path.realpath(decisions)])
    name = hashlib.sha256(text.encode()).hexdigest()[:32]
    try:
        with atomic_path(_records_folder() / f"{name}.json") as scratch:
            scratch.write_text(text)
    except OSError as error:
        warnings.warn(
            f"Cannot write to {_records_folder()}: {error.strerror}. Name {decisions} with "
            f"{parameter('decisions')} when you fit or repair, or set XDG_STATE_HOME to a folder "
            "that can be written.",
            stacklevel=2,
        )


def recorded_reviews(images: Path) -> list[Path]:
    """Return the decisions files of the reviews of exactly this set, the latest first."""
    files = [review.decisions for review in _reviews() if review.source == images.resolve()]
    return sorted(files, key=lambda path: -path.stat().st_mtime_ns)


def short_path(path: Path) -> str:
    """Return the path as printable text, relative to the working folder if it lies within that."""
    here = Path(os.path.realpath(Path()))
    shortest = path.relative_to(here) if here in path.parents else path
    return os.fsencode(shortest).decode(errors="replace")


class _Review(NamedTuple):
    source: Path  # the folder or array that was reviewed
    decisions: Path


class SetIndex(Index):
    """An index that takes its names and hashes from an `ImageSet`, and so reads no image again.

    Files that were given as a list are named relative to their common folder.
    """

    def __init__(self, images: ImageSet) -> None:
        first_file = images.path(0)
        self.image_set = images
        self.name_of_row = images.places if first_file else images.names
        self.is_selection = first_file is not None and images.source is None
        if first_file and self.is_selection:
            whole = os.path.abspath(first_file)  # noqa: PTH100, since links must stay
            source = Path(whole[: -len(images.places[0])])
        else:
            source = images.source or Path("the images in memory")  # Only messages use this name.
        super().__init__(source, list(dict.fromkeys(self.name_of_row)))
        if first_file:
            self.known = dict(zip(self.name_of_row, images.hashes, strict=True))

    @cached_property
    def row_hashes(self) -> dict[str, str]:
        return dict(zip(self.name_of_row, self.image_set.hashes, strict=True))


def _checked_words(decisions: Sequence[str | None], count: int) -> list[str]:
    given = np.array(decisions, object)
    if given.shape == (0,):
        return [""] * count
    if given.shape != (count,) or not all(word in (KEEP, REJECT, "", None) for word in given):
        raise RKMError(
            f'decisions is not valid. Give "keep", "reject" or "" for each of the {count:,} '
            "images, or the path of a file that `rkm review` wrote."
        )
    return [str(word or "") for word in given]


def _stricter(first: str, second: str) -> str:
    return REJECT if REJECT in (first, second) else first or second


def _search(index: SetIndex, near: Sequence[Path]) -> dict[Path, dict[str, Decision]]:
    """Return each file that decides on images of the set, with its decisions by image name.

    A recorded review of the set, or of a folder above or within it, certainly belongs to the set.
    The review of a folder that no longer exists may belong to it, since the set may have moved. So
    may a `decisions.csv` in or beside the set, or in one of the folders `near`.
    """
    root = index.source.resolve()
    found: dict[Path, dict[str, Decision]] = {}
    candidates = [(folder / DEFAULT_NAME).resolve() for folder in (*near, root.parent, root)]
    of_other_sets = set()
    for source, path in _reviews():
        if source == root and not index.is_selection:
            found[path] = _read(path, index)
        elif not source.exists():
            candidates.append(path)
        elif _overlaps(source, root, index):
            found[path] = _read_overlapping(path, source, root, index) | found.get(path, {})
        else:
            of_other_sets.add(path)
    for path in dict.fromkeys(candidates):
        if path not in found and path.is_file():
            trusts_paths = path not in of_other_sets and _paths_fit(path, index)
            found[path] = _read(path, index, trusts_paths)
    return {path: decisions for path, decisions in found.items() if decisions}


def _read(path: Path, index: Index, trusts_paths: bool = True) -> dict[str, Decision]:
    """Return a file's decisions. Rows without a hash count only if their paths are trusted."""
    rows = [row for row in read_contents(path).rows if trusts_paths or row.record.hash]
    decisions = match_rows(rows, index, path).decisions
    check_nothing_lost(path, index, decisions)
    return decisions


def _overlaps(folder: Path, root: Path, index: Index) -> bool:
    """Return whether the folder holds any image of the set that lies below `root`."""
    if index.numbered or not folder.is_dir():
        return False
    if root.is_relative_to(folder):
        return True
    if not folder.is_relative_to(root):
        return False
    prefix = f"{folder.relative_to(root).as_posix()}/"
    return any(name.startswith(prefix) for name in index.names)


def _read_overlapping(path: Path, folder: Path, root: Path, index: Index) -> dict[str, Decision]:
    """Return the decisions of the review of `folder` that concern the set, by the set's names.

    The rows are matched against all of that folder. Otherwise the decision on an image outside the
    set would pass to an exact copy inside it.
    """
    whole = Index(folder)
    if root.is_relative_to(folder):
        prefix = "".join(f"{part}/" for part in root.relative_to(folder).parts)
        own_names = {prefix + name: name for name in index.names}
    else:
        prefix = f"{folder.relative_to(root).as_posix()}/"
        own_names = {x.removeprefix(prefix): x for x in index.names if x.startswith(prefix)}
    whole.known = {name: index.known[own_name] for name, own_name in own_names.items()}
    decisions = _read(path, whole)
    return {own_names[name]: decided for name, decided in decisions.items() if name in own_names}


def _paths_fit(path: Path, index: Index) -> bool:
    """Return whether the file's rows without a hash may be about this set.

    At least half of their paths must be in the set. If scan tables beside the file have hashes for
    those paths, at least half of the hashes in one such table must also be this set's.
    """
    rows = [row for row in read_contents(path).rows if row.decided and not row.record.hash]
    names = {name for row in rows for name in index.find(row.cells[0])[:1]}
    if not names or 2 * len(names) < len({row.record.path for row in rows}):
        return False
    agreements = []
    for table in path.parent.glob("*.csv"):
        scanned = _scanned_hashes(table, names)
        if scanned:
            hashes = set(scanned.values())
            agreeing = hashes.intersection(index.hashes(list(scanned)))
            agreements.append(2 * len(agreeing) >= len(hashes))
    return any(agreements) or not agreements


def _scanned_hashes(table: Path, names: set[str]) -> dict[str, str]:
    """Return the hashes that a scan's table has for these names. Any other file has none."""
    with suppress(RKMError, OSError):
        if table.is_file():
            with open_sheet(table, ["path", "flagged", "hash"]) as sheet:
                name_at, hash_at = sheet.places["path"], sheet.places["hash"]
                pairs = ((from_name(row[name_at]), row[hash_at].strip()) for _, row in sheet.rows)
                return {name: digest.lower() for name, digest in pairs if digest and name in names}
    return {}


def _reviews() -> Iterator[_Review]:
    """Yield each recorded review whose decisions file still exists."""
    for file in sorted(_records_folder().glob("*.json")):
        with suppress(OSError, ValueError, TypeError):
            review = _Review(*map(Path, json.loads(file.read_text())))
            if review.decisions.is_file():
                yield review


def _records_folder() -> Path:
    return state_folder() / "reviews"
