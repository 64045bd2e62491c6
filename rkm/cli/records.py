"""How the commands know an earlier output: by its kind, and by a record of its set of images.

The records lie in the user's state folder, so that an output holds nothing but its result. An
output without a record is judged by its content, in `rkm.cli.origins`.
"""

import csv
import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from rkm.utils.paths import state_folder

SAMPLE = 256  # This many hashes stand for a set of any size.
DIGITS = 16  # Only this many digits of each hash are kept.
IMAGES = "images"  # This is the name of a folder's record.


@dataclass(frozen=True)
class Fingerprint:
    """A set of images, by where it lies and by what it holds."""

    source: str
    size: int  # the number of different images
    sample: list[str]  # the lowest hashes, which are a random sample that no renaming changes

    @classmethod
    def of(cls, source: Path, hashes: Iterable[str]) -> Self:
        distinct = shortened(hashes)
        return cls(os.path.realpath(source), len(distinct), sorted(distinct)[:SAMPLE])

    def matches(self, source: Path, hashes: Iterable[str]) -> bool:
        """Return whether these images are the same set, with whatever has happened to it since."""
        present = shortened(hashes)
        share = len(present.intersection(self.sample)) / max(len(self.sample), 1)
        if not Path(self.source).exists():  # It has been renamed, or this is another set.
            return share > 1 / 2
        if source.samefile(self.source):
            return share * self.size >= min(self.size, len(present)) / 4
        # Both exist, so a subfolder, an export or a merger is another set. Only a copy is not.
        return share == 1 and len(present) == self.size


def shortened(hashes: Iterable[str]) -> set[str]:
    return {digest[:DIGITS] for digest in hashes if digest}


def remember(output: Path, fingerprint: Fingerprint) -> None:
    """Record the file as it is now. A home that cannot be written must not fail the command."""
    with suppress(OSError), atomic_path(_record_file(output)) as scratch:
        scratch.write_text(json.dumps(asdict(fingerprint)))


def recall(output: Path) -> Fingerprint | None:
    """Return the set for which a command wrote these very bytes to this place, if one did."""
    try:
        return Fingerprint(**json.loads(_record_file(output).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def is_changed(output: Path) -> bool:
    """Return whether a command has written to this place, but never what is there now."""
    record = _record_file(output)
    with suppress(OSError):
        return any(record.parent.glob("*.json")) and not record.exists()
    return False


def remember_images(output: Path, fingerprint: Fingerprint, checksums: Iterable[str]) -> None:
    """Record the images that a command has written to a folder."""
    record = {"set": asdict(fingerprint), "checksums": sorted(checksums)}
    with suppress(OSError), atomic_path(_place(output) / IMAGES) as scratch:
        scratch.write_text(json.dumps(record))


def recall_images(output: Path, source: Path, hashes: Iterable[str]) -> set[str]:
    """Return the checksums of the images that were written to a folder for this very set."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads((_place(output) / IMAGES).read_text())
        if Fingerprint(**record["set"]).matches(source, hashes):
            return set(record["checksums"])
    return set()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def _record_file(output: Path) -> Path:
    return _place(output) / f"{checksum(output)}.json"


def _place(output: Path) -> Path:
    """Return the folder for the records of all that was written to this path."""
    key = hashlib.sha256(os.fsencode(os.path.realpath(output))).hexdigest()
    return state_folder() / "outputs" / key[:DIGITS]


HEAD = 4096  # bytes
TEXT_COLUMNS = {
    *("path", "reason", "findings", "learnt_findings", "hash"),
    *("label", "suggested_label", "duplicate_of", "heat_map", "layout"),
}


class Kind(NamedTuple):
    """A kind of output file, with the tests for whether a file is one and has been edited."""

    name: str
    recognises: Callable[[Path], bool]
    is_edited: Callable[[Path], bool] = is_changed


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(HEAD), re.DOTALL))

    return recognises


def _model_header(path: Path) -> dict[str, Any]:
    from rkm.io import checkpoint  # It loads torch, which the report of a scan does without.

    return checkpoint.header(path)


def _holding(wanted: Callable[[object], bool]) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        try:
            return wanted(_model_header(path).get("kind"))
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


def _has_moved_threshold(path: Path) -> bool:
    """Return whether a model has a threshold of its own, which only a user's program can save."""
    return "offset" in _model_header(path).get("extras", {})


def _is_edited_table(path: Path) -> bool:
    """Return whether a table was edited. Without a record, its own rules show that."""
    if is_changed(path):
        return True
    previous = True, math.inf
    try:
        for place, row in enumerate(_rows_as_written(path), 1):
            flagged = {"True": True, "False": False}[row["flagged"]]
            learnt = row.get("learnt_findings", "")
            if "findings" in row and (row["findings"] != learnt) != flagged:
                return True
            if bool(row["reason"]) != (flagged or bool(learnt)):
                return True
            if "learnt_rank" in row:  # Decisions have set the order.
                if row["learnt_rank"] != str(place):
                    return True
                continue
            score = float(row["score"] or "inf")
            if flagged > previous[0] or score > previous[1]:  # The worst come first.
                return True
            previous = flagged, score
    except (csv.Error, KeyError, ValueError):
        return True
    return False


def _rows_as_written(path: Path) -> Iterator[dict[str, str]]:
    """Yield the rows. Raise ValueError at one that another program saved, with other quotes."""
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
        rb"(,label,suggested_label,duplicate_of(,similar_group,quality)?"
        rb"(,like_rejected,learnt_findings,learnt_rank)?,heat_map)?"
        rb"(,bit_depth)?(,layout)?\r?\n"
    ),
    _is_edited_table,
)
SUMMARY = Kind("summary of a scan", _starting(rb'\{\s*"kind": "rkm scan",'))
REPORT = Kind("report", _starting(rb"\s*<!doctype html>.*: rkm report</title>"))
MODEL = Kind(
    "model", _holding(lambda kind: kind not in (None, "repair", "multiview")), _has_moved_threshold
)
EMBEDDINGS = Kind("file of embeddings", _unit_rows, lambda path: False)
