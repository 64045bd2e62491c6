"""The table of `rkm scan` or `rkm outliers`, of any release, as columns."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rkm.io.tables import Sheet, from_name, from_text, open_sheet, unmangled
from rkm.scan.columns import CHECK_NAMES, SPANS, UNREADABLE
from rkm.utils.errors import RKMError

MAX_ROWS = 2_000_000  # as for a scan
CHUNK = 5_000  # rows whose cells are held at once
OUTLIER = "outlier"  # a flag that names no check
FINDINGS = (UNREADABLE, *CHECK_NAMES, *SPANS, OUTLIER)
# Spreadsheets save these in their own language.
TRUE = {"true", "1", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda"}
FALSE = {"false", "0", "no", "falsch", "faux", "falso", "onwaar", "fałsz", ""}


@dataclass
class Table:
    """A row's number is its place in the file. What the file lacks is empty, or NaN."""

    path: Path
    names: list[str]
    flagged: np.ndarray
    findings: dict[str, np.ndarray]  # the mask of each that occurs
    scores: dict[str, np.ndarray]  # `score`, and each check that ran
    reasons: list[str]
    sizes: np.ndarray  # width, height
    hashes: np.ndarray  # hexadecimal, as bytes
    labels: list[str] | None  # None if it has no such column
    suggestions: list[str]
    keepers: np.ndarray  # for each row in a group of copies, the kept one's included, that one's
    heat_maps: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def findings_of(self, row: int) -> list[str]:
        return [name for name, mask in self.findings.items() if mask[row]]


def read_table(path: Path) -> Table:
    if not path.is_file():
        raise RKMError(f"{path} is no file. Give the table that `rkm scan IMAGES` wrote.")
    with open_sheet(path, ["path"], list(READERS)) as sheet:
        if "flagged" not in sheet.places:
            raise RKMError(
                f"{path} has no column named flagged. Give the table that `rkm scan` or "
                "`rkm outliers` wrote."
            )
        columns = _columns(sheet, path)
    if not (names := columns["path"]):
        raise RKMError(f"{path} lists no image. Write it again with `rkm scan`.")
    empty, unknown = [""] * len(names), np.full(len(names), np.nan)
    flagged, reasons = np.array(columns["flagged"]), columns.get("reason", empty)
    scores = {name: columns[name] for name in ("score", *CHECK_NAMES) if name in columns}
    return Table(
        path,
        names,
        flagged,
        _findings(flagged, columns.get("findings", empty), reasons),
        {name: values for name, values in scores.items() if not np.isnan(values).all()},
        reasons,
        np.column_stack([columns.get(side, unknown) for side in ("width", "height")]),
        columns.get("hash", np.zeros(len(names), "S1")),
        columns.get("label"),
        columns.get("suggested_label", empty),
        _keepers(names, columns.get("duplicate_of", empty), path),
        columns.get("heat_map", empty),
    )


def _columns(sheet: Sheet, path: Path) -> dict[str, Any]:
    parts: dict[str, list[Any]] = {name: [] for name in READERS if name in sheet.places}
    count = 0
    while chunk := list(islice(sheet.rows, CHUNK)):
        if (count := count + len(chunk)) > MAX_ROWS:
            raise RKMError(f"{path} has over {MAX_ROWS:,} rows, the limit. Review it in parts.")
        lines, rows = zip(*chunk, strict=True)
        cells = list(zip(*rows, strict=False))
        for name, part in parts.items():
            try:
                part.append(READERS[name](cells[sheet.places[name]]))
            except ValueError:
                raise _complaint(name, cells[sheet.places[name]], lines, path) from None
    return {
        name: np.concatenate(part)
        if part and isinstance(part[0], np.ndarray)
        else [cell for cells in part for cell in cells]
        for name, part in parts.items()
    }


def _complaint(name: str, cells: Sequence[str], lines: Sequence[int], path: Path) -> RKMError:
    def fails(cell: str) -> bool:
        try:
            READERS[name]([cell])
        except ValueError:
            return True
        return False

    line, cell = next(pair for pair in zip(lines, cells, strict=True) if fails(pair[1]))
    wanted = {"path": "a file's name", "flagged": "True or False", "hash": "a SHA-256"}
    return RKMError(
        f"Line {line} of {path} has {cell!r} under {name}, which should be "
        f"{wanted.get(name, 'a number')}. Correct it, or write the table again with `rkm scan`."
    )


def _findings(flagged: np.ndarray, cells: list[str], reasons: list[str]) -> dict[str, np.ndarray]:
    """`flagged` has the last word, so a flag that the user has set or cleared by hand holds."""
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(flagged), bool))
    for row in np.flatnonzero(flagged).tolist():
        unnamed = UNREADABLE if reasons[row].startswith(UNREADABLE) else OUTLIER
        for name in cells[row].lower().split() or [unnamed]:
            masks[name][row] = True
    return {name: masks[name] for name in dict.fromkeys([*FINDINGS, *masks]) if name in masks}


def _keepers(names: list[str], cells: list[str], path: Path) -> np.ndarray:
    """-1 outside a group. If the original's row has been removed, its first copy stands in."""
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names):
        twice = next(name for row, name in enumerate(names) if rows[name] != row)
        raise RKMError(f"{path} lists {twice!r} twice. Remove one of its rows.")
    keepers = np.array([rows.setdefault(x, row) if x else -1 for row, x in enumerate(cells)])
    kept = keepers[keepers >= 0]
    keepers[kept] = kept
    return keepers


def _names(cells: Sequence[str]) -> list[str]:
    return [cell and from_name(cell) for cell in cells]


def _paths(cells: Sequence[str]) -> list[str]:
    if "" in (names := _names(cells)):
        raise ValueError
    return names


def _numbers(cells: Sequence[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:  # a decimal comma
        return np.array([float(cell.strip().replace(",", ".") or "nan") for cell in cells])


def _hashes(cells: Sequence[str]) -> np.ndarray:
    digests = [cell.strip().lower() for cell in cells]
    if set(map(len, digests)) - {0, 64}:
        raise ValueError
    return np.array(digests, "S64")


@lru_cache(64)
def _truth(cell: str) -> bool:
    if (word := cell.strip().lower()) not in TRUE | FALSE:
        raise ValueError
    return word in TRUE


@lru_cache(2**16)
def _label(cell: str) -> str:
    """With any spaces at its end and bytes that are no UTF-8, which a folder's name may have."""
    return sys.intern(unmangled(from_name(f"./{from_text(cell)}")))


@lru_cache(2**16)
def _text(cell: str) -> str:
    return sys.intern(unmangled(from_text(cell.strip())))


def _each(read: Callable[[str], Any]) -> Callable[[Sequence[str]], list[Any]]:
    return lambda cells: list(map(read, cells))


READERS: dict[str, Callable[[Sequence[str]], Any]] = {
    "path": _paths,
    "flagged": _each(_truth),
    "hash": _hashes,
    **dict.fromkeys(("score", *CHECK_NAMES, "width", "height"), _numbers),
    **dict.fromkeys(("reason", "findings"), _each(_text)),
    **dict.fromkeys(("label", "suggested_label"), _each(_label)),
    **dict.fromkeys(("duplicate_of", "heat_map"), _names),
}
