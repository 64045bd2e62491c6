"""Writing the table of `rkm scan`, and reading it or that of `rkm outliers`, of any release.

This module loads no torch, so that the review starts quickly.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rkm.io import tables
from rkm.io.tables import Sheet, from_name, from_text, open_sheet, unmangled
from rkm.numerics.feedback import Prior
from rkm.scan.checks import CHECK_NAMES
from rkm.utils.errors import RKMError, setting

UNREADABLE = "unreadable"
LEAK = "leak"  # An image that is no copy gets this alone if it has a look-alike in a later split.
# A copy gets these further findings if its group spans several splits or several classes.
SPANS = {LEAK: "splits", "conflict": "classes"}
OUTLIER = "outlier"  # This is the finding of a flagged row that names no check.
LIKE_REJECTED = "like_rejected"  # Only a review's decisions give this one, and it flags nothing.
FINDINGS = (UNREADABLE, *CHECK_NAMES, *SPANS, OUTLIER, LIKE_REJECTED)
# Rejecting an image that has only other findings than these says nothing about what it shows.
VISUAL_FINDINGS = ("damaged", "low_quality", "off_topic", "defect", OUTLIER)
SCORES = ("score", *CHECK_NAMES, LIKE_REJECTED)
# In `duplicate_of`, this precedes the name of an image in the reference set. No name in a folder
# has two slashes in a row, so it is never taken for one of the table's own images.
IN_REFERENCE = "reference://"
HEAT_MAP_KEY = "rkm heat map"  # A heat map holds its image's hash in a PNG text chunk of this name.

MAX_ROWS = 2_000_000  # A scan has the same limit.
CHUNK = 5_000  # The cells of this many rows are held at once.
DECIMALS = 3
BOOLEANS = {
    "true": True,
    "1": True,
    "yes": True,
    "false": False,
    "0": False,
    "no": False,
    "": False,
}
# This allows "640.0" or "640,00", but not "1,200": read as a decimal, that would be 1.2 pixels.
WHOLE_NUMBER = re.compile(r"(\d{1,15})([.,]00?)?")
WHOLE_COLUMNS = ("width", "height", "similar_group")


@dataclass
class Table:
    """A table by columns, in the order of the file. What the file lacks is empty, or NaN."""

    path: Path
    names: list[str]
    flagged: np.ndarray
    findings: dict[str, np.ndarray]  # the mask of each finding that occurs
    learnt: dict[str, np.ndarray]  # where only decisions suggest one, which then flags nothing
    ranks: np.ndarray  # each row's place by the scan and a review's decisions together
    scores: dict[str, np.ndarray]  # under each of `SCORES` that has any
    reasons: list[str]
    sizes: np.ndarray  # width and height
    hashes: np.ndarray  # hexadecimal, as bytes
    labels: list[str] | None  # None if the file has no such column
    suggestions: list[str]
    representatives: np.ndarray  # the row that is kept of each one's group of copies, or -1
    similar_groups: np.ndarray  # the number that copies and look-alikes share, or 0
    quality: np.ndarray  # the predicted opinion, from 0 to 100
    heat_maps: list[str]
    layout: str  # as the scan was told it, if it was

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def by_score(self) -> np.ndarray:
        """All rows by the checks alone: the flagged ones first, and each part from its worst."""
        scores = self.scores.get("score", np.zeros(len(self)))
        scores = np.where(np.isnan(scores), np.where(self.flagged, np.inf, -np.inf), scores)
        return np.lexsort((-scores, ~self.flagged))

    @cached_property
    def order(self) -> np.ndarray:
        """All rows in the order to look at: by their ranks if they have any, or else `by_score`."""
        return self.by_score[np.argsort(self.ranks[self.by_score], kind="stable")]

    def findings_of_checks(self) -> dict[str, np.ndarray]:
        """Return the findings that flag their images, which are all but the learnt ones."""
        masks = {
            name: mask & ~self.learnt.get(name, np.False_) for name, mask in self.findings.items()
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def findings_of(self, row: int) -> list[str]:
        return [name for name, mask in self.findings.items() if mask[row]]


def prior_of(
    order: np.ndarray,
    scores: Mapping[str, np.ndarray],
    findings: Mapping[str, np.ndarray],
    representatives: np.ndarray,
) -> Prior:
    """Return what the checks say of a set's images, as the learning from decisions takes it."""
    checks = np.array([scores[name] for name in VISUAL_FINDINGS if name in scores])
    looks_bad = np.zeros(len(order), bool)
    for name in findings.keys() & VISUAL_FINDINGS:
        looks_bad |= findings[name]
    others = [mask for name, mask in findings.items() if name not in VISUAL_FINDINGS]
    return Prior(order, checks.reshape(-1, len(order)).T, looks_bad, others, representatives)


def resemblance_reason(example: str, new_label: str = "") -> str:
    """Return the reason of a learnt finding. An example without a new label was rejected."""
    return f"like {example}, which was {f'relabelled as {new_label}' if new_label else 'rejected'}"


def named_findings(
    given: str | Iterable[str], option: str, words: Mapping[str, Iterable[str]]
) -> set[str]:
    """Return the findings that a list or a text such as "Damaged, off-topic" names.

    `option` is the parameter that was given it. `words` has what else that accepts in place of a
    list, such as "none", with the findings that each stands for. An empty list is "none".
    """
    if isinstance(given, Iterable) and not isinstance(given, str):
        text = ",".join(map(str, given)) or "none"
    else:
        text = str(given)
    names = set(text.lower().replace(",", " ").replace("-", "_").split())
    for word, findings in words.items():
        if names == {word}:
            return set(findings)
    # The plural is accepted too, as in "duplicates".
    names = {name.removesuffix("s") if name not in FINDINGS else name for name in names}
    if not names or not names.issubset(FINDINGS):
        raise RKMError(
            f"{setting(option, given)}: give some of {', '.join(FINDINGS)}, "
            f"or {' or '.join(words)}."
        )
    return names


def write_table(path: Path, columns: Mapping[str, Sequence[Any]], order: Iterable[int]) -> None:
    """Write the rows of these columns in the given order, with their scores rounded."""

    def cells(row: int) -> list[Any]:
        values = (column[row] for column in columns.values())
        return [round(x, DECIMALS) if isinstance(x, float) else x for x in values]

    tables.write_table(path, list(columns), map(cells, order))


def link_to(file: Path, table: Path) -> str:
    """Return the cell by which a table refers to a file, so that the two can move together."""
    folder = os.path.relpath(file.parent.resolve(), table.resolve().parent)
    return Path(folder, file.name).as_posix()


def read_table(path: Path) -> Table:
    """Read a table, which a spreadsheet may have saved. A doubtful cell raises RKMError."""
    if not path.is_file():
        raise RKMError(f"{path} is no file. Give the table that `rkm scan IMAGES` wrote.")
    with open_sheet(path, ["path"], list(READERS)) as sheet:
        if "flagged" not in sheet.places:
            raise RKMError(
                f"{path} has no column named flagged. Give the table that `rkm scan` or "
                "`rkm outliers` wrote."
            )
        columns = _read_columns(sheet, path)
    names = columns["path"]
    if not names:
        raise RKMError(f"{path} lists no image. Write it again with `rkm scan`.")
    empty = [""] * len(names)
    unknown = np.full(len(names), np.nan)
    flagged = np.array(columns["flagged"])
    reasons = columns.get("reason", empty)
    scores = {name: columns[name] for name in SCORES if name in columns}
    findings, learnt = _findings(
        flagged, columns.get("findings", empty), columns.get("learnt_findings", empty), reasons
    )
    return Table(
        path,
        names,
        flagged,
        findings,
        learnt,
        columns.get("learnt_rank", unknown),
        {name: values for name, values in scores.items() if not np.isnan(values).all()},
        reasons,
        np.column_stack([columns.get(side, unknown) for side in ("width", "height")]),
        columns.get("hash", np.zeros(len(names), "S1")),
        columns.get("label"),
        columns.get("suggested_label", empty),
        _representatives(names, columns.get("duplicate_of", empty), path),
        np.nan_to_num(columns.get("similar_group", unknown)).astype(int),
        columns.get("quality", unknown),
        columns.get("heat_map", empty),
        next(filter(None, columns.get("layout", ())), ""),
    )


def _read_columns(sheet: Sheet, path: Path) -> dict[str, Any]:
    """Convert the known columns a chunk at a time, since the cells as text take far more memory."""
    parts: dict[str, list[Any]] = {name: [] for name in READERS if name in sheet.places}
    count = 0
    for chunk in iter(lambda: list(islice(sheet.rows, CHUNK)), []):
        count += len(chunk)
        if count > MAX_ROWS:
            raise RKMError(f"{path} has over {MAX_ROWS:,} rows, the limit. Review it in parts.")
        lines, rows = zip(*chunk, strict=True)
        cells = list(zip(*rows, strict=False))
        for name, converted in parts.items():
            try:
                converted.append(READERS[name](cells[sheet.places[name]]))
            except ValueError:
                raise _bad_cell(name, cells[sheet.places[name]], lines, path) from None
    return {name: _joined(converted) for name, converted in parts.items()}


def _joined(chunks: list[Any]) -> Any:
    if chunks and isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    return [value for chunk in chunks for value in chunk]


def _bad_cell(name: str, cells: Sequence[str], lines: Sequence[int], path: Path) -> RKMError:
    """Return the error for the first of a column's cells that cannot be read."""

    def fails(cell: str) -> bool:
        try:
            READERS[name]([cell])
        except ValueError:
            return True
        return False

    line, cell = next(pair for pair in zip(lines, cells, strict=True) if fails(pair[1]))
    expected = {
        "path": "a file's name",
        "flagged": "True or False, in English, or 1 or 0",
        "hash": "a SHA-256",
        **dict.fromkeys(WHOLE_COLUMNS, "a whole number without separators"),
    }
    return RKMError(
        f"Line {line} of {path} has {cell!r} under {name}, which should be "
        f"{expected.get(name, 'a number')}. Correct it, or write the table again with `rkm scan`."
    )


def _findings(
    flagged: np.ndarray, cells: list[str], learnt_cells: list[str], reasons: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return each finding's mask, and the part of it that is learnt.

    A flag that the user has set or cleared by hand holds.
    """
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(flagged), bool))
    learnt: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(flagged), bool))
    for row, cell in enumerate(learnt_cells):
        for name in cell.lower().split():
            masks[name][row] = learnt[name][row] = True
    for row in np.flatnonzero(flagged).tolist():
        unnamed = UNREADABLE if reasons[row].startswith(UNREADABLE) else OUTLIER
        own = [x for x in cells[row].lower().split() if x not in learnt_cells[row].lower().split()]
        for name in own or [unnamed]:
            masks[name][row] = True
    names = dict.fromkeys([*FINDINGS, *masks])
    return {name: masks[name] for name in names if name in masks}, dict(learnt)


def _representatives(names: list[str], duplicate_of: list[str], path: Path) -> np.ndarray:
    """Return the row that is kept of each one's group of copies, or -1 outside any group.

    A copy of a reference image is in no group, so that no other copy can stand in for it.
    """
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names):
        twice = next(name for row, name in enumerate(names) if rows[name] != row)
        raise RKMError(f"{path} lists {twice!r} twice. Remove one of its rows.")
    representatives = np.full(len(names), -1)
    for row, name in enumerate(duplicate_of):
        if name and not name.startswith(IN_REFERENCE):
            # If the user has removed the representative's row, its first copy stands in.
            representatives[row] = rows.setdefault(name, row)
    kept = representatives[representatives >= 0]
    representatives[kept] = kept
    return representatives


# Each reader below converts a column's cells, or raises ValueError.


def _names(cells: Sequence[str]) -> list[str]:
    return [cell and from_name(cell) for cell in cells]


def _paths(cells: Sequence[str]) -> list[str]:
    names = _names(cells)
    if "" in names:
        raise ValueError
    return names


def _scores(cells: Sequence[str]) -> np.ndarray:
    """Read numbers with a decimal point or a decimal comma."""
    return np.array([float(cell.strip().replace(",", ".") or "nan") for cell in cells])


def _whole_numbers(cells: Sequence[str]) -> np.ndarray:
    return np.array(list(map(_whole_number, cells)))


def _hashes(cells: Sequence[str]) -> np.ndarray:
    digests = [cell.strip().lower() for cell in cells]
    if set(map(len, digests)) - {0, 64}:
        raise ValueError
    return np.array(digests, "S64")


@lru_cache(2**16)
def _whole_number(cell: str) -> float:
    if not cell.strip():
        return np.nan
    found = WHOLE_NUMBER.fullmatch(cell.strip())
    if not found:
        raise ValueError
    return float(found[1])


@lru_cache(64)
def _boolean(cell: str) -> bool:
    word = cell.strip().lower()
    if word not in BOOLEANS:
        raise ValueError
    return BOOLEANS[word]


@lru_cache(2**16)
def _label(cell: str) -> str:
    """Keep any spaces at the end and bytes that are no UTF-8, which a folder's name may have."""
    return sys.intern(unmangled(from_name(f"./{from_text(cell)}")))


@lru_cache(2**16)
def _text(cell: str) -> str:
    return sys.intern(unmangled(from_text(cell.strip())))


def _each(read: Callable[[str], Any]) -> Callable[[Sequence[str]], list[Any]]:
    return lambda cells: list(map(read, cells))


READERS: dict[str, Callable[[Sequence[str]], Any]] = {
    "path": _paths,
    "flagged": _each(_boolean),
    "hash": _hashes,
    **dict.fromkeys((*SCORES, "quality", "learnt_rank"), _scores),
    **dict.fromkeys(WHOLE_COLUMNS, _whole_numbers),
    **dict.fromkeys(("reason", "findings", "learnt_findings", "layout"), _each(_text)),
    **dict.fromkeys(("label", "suggested_label"), _each(_label)),
    **dict.fromkeys(("duplicate_of", "heat_map"), _names),
}
