"""Whether a file is an earlier output of one kind, and whether someone has changed it since."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkm.cli import records
from rkm.runtime import checkpoint
from rkm.runtime.errors import RKMError

HEAD = 4096  # bytes
TEXT_COLUMNS = {
    *("path", "reason", "findings", "hash"),
    *("label", "suggested_label", "duplicate_of", "heat_map"),
}


class Kind(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]
    is_edited: Callable[[Path], bool] = records.is_changed


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(HEAD), re.DOTALL))

    return recognises


def _holding(wanted: Callable[[object], bool]) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        try:
            return wanted(checkpoint.header(path).get("kind"))
        except RKMError:
            return False

    return recognises


def _unit_rows(path: Path) -> bool:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        return False
    if not isinstance(array, np.ndarray) or array.ndim != 2 or array.dtype != np.float32:
        return False
    lengths = np.linalg.norm(array[-1000:], axis=1)
    return bool((np.isnan(lengths) | (abs(lengths - 1) < 1e-3)).all())


def _has_moved_cut(path: Path) -> bool:
    """Only a program saves a model with its own `offset_`."""
    return "offset" in checkpoint.header(path).get("extras", {})


def _is_edited_table(path: Path) -> bool:
    """Where there is no record, a table's own rules show what was set by hand."""
    if records.is_changed(path):
        return True
    previous = True, math.inf
    try:
        for row in _rows_as_written(path):
            flagged = {"True": True, "False": False}[row["flagged"]]
            if any(bool(row[name]) != flagged for name in ("reason", "findings") if name in row):
                return True
            score = float(row["score"] or "inf")
            if flagged > previous[0] or score > previous[1]:  # the worst come first
                return True
            previous = flagged, score
    except (csv.Error, KeyError, ValueError):
        return True
    return False


def _rows_as_written(path: Path) -> Iterator[dict[str, str]]:
    """Raises ValueError at a row that another program has saved: it quotes other cells."""
    with (
        path.open(encoding="utf-8", newline="") as file,
        path.open(encoding="utf-8", newline="") as text,
    ):
        rows = csv.reader(file)
        header = next(rows)
        text.readline()
        for cells in rows:
            row = dict(zip(header, cells, strict=True))
            line = ",".join(_as_written(name, cell) for name, cell in row.items()) + "\r\n"
            if text.read(len(line)) != line:
                raise ValueError(f"line {rows.line_num} is not as rkm writes it")
            yield row


def _as_written(column: str, cell: str) -> str:
    if cell and column not in TEXT_COLUMNS:
        return cell
    return '"' + cell.replace('"', '""') + '"'


# A table to which the user has added a column has another header, and so is theirs.
OUTLIERS = Kind(
    "table of outliers",
    _starting(rb"path,score,flagged,reason(,bit_depth)?(,hash)?\r?\n"),
    _is_edited_table,
)
SCAN = Kind(
    "scan",
    _starting(
        rb"path,score,flagged,reason,findings,[a-z_,]*width,height,hash"
        rb"(,label,suggested_label,duplicate_of,heat_map)?(,bit_depth)?\r?\n"
    ),
    _is_edited_table,
)
REPAIRS = Kind("table of repairs", _starting(rb"path,repaired,reason,change\r?\n"))
REPORT = Kind("report", _starting(rb"\s*<!doctype html>.*: rkm report</title>"))
SHEET = Kind("sheet", _starting(rb"<!doctype html>.*<title>Repair: before and after</title>"))
MODEL = Kind(
    "model", _holding(lambda kind: kind not in (None, "repair", "multiview")), _has_moved_cut
)
REPAIRER = Kind("repairer", _holding(lambda kind: kind == "repair"))
EMBEDDINGS = Kind("file of embeddings", _unit_rows, lambda path: False)
