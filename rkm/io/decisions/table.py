"""The format of a decisions file, which is the CSV table `path,decision,label,hash`.

`decision` is `keep` or `reject`. `label` is a kept image's new class, or empty if it keeps its own.
`hash` is the SHA-256 of the image that was decided on, and may be empty.
"""

import csv
import io
import re
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from rkm.io.names import Record
from rkm.io.tables import TITLE_ROWS, as_name, from_name, open_sheet, unmangled
from rkm.utils.errors import RKMError

KEEP, REJECT = "keep", "reject"
COLUMNS = ["path", "decision", "label", "hash"]
MAX_ROWS = 2_000_000  # A scan has the same limit.
MAX_FOLDER_BYTES = 255
MAX_LABEL_BYTES = 1000
NO_FOLDER_NAME = re.compile(r"[\x00-\x1f\x7f\\]|\A\.|\A\s*\Z")
NO_NAME_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ]\Z|\A(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|\Z)',
    re.IGNORECASE,
)
SHA256 = re.compile(r"[0-9a-f]{64}")
OTHER_SEPARATOR = re.compile(r"[;\t|]")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A spreadsheet would save these as other text: 007, 1.50, 1e5, 3-4, 2024-05-01, mar1 and true.
CONVERTED = re.compile(
    rf"(?!(0|[1-9]\d{{0,10}})\Z)(\d[-+\d.,:/ e%]*|{MONTH}[- ]?\d+|\d+[- ]?{MONTH}|true|false)",
    re.IGNORECASE,
)


class Decision(NamedTuple):
    decision: str  # KEEP or REJECT
    label: str  # the new class of a kept image, or empty


REJECTED = Decision(REJECT, "")


class Row(NamedTuple):
    """One row of a decisions file."""

    line: int
    record: Record  # the path and the hash
    decided: Decision | None
    cells: list[str]  # the cells as written, first those of COLUMNS and then the user's own

    @property
    def notes(self) -> list[str]:
        """The cells in the columns that the user has added."""
        return self.cells[len(COLUMNS) :]


class Contents(NamedTuple):
    """All that a file holds, so that it can be written again without loss."""

    head: list[list[str]]  # any title rows, and then the header in the order of `Row.cells`
    rows: list[Row]


def read_contents(path: Path) -> Contents:
    """Read and validate a decisions file. One that is empty or absent has no rows."""
    if not (path.exists() and path.stat().st_size):
        return Contents([COLUMNS], [])
    with open_sheet(path, COLUMNS[:2], COLUMNS[2:]) as sheet:
        check_row_count(_count_lines(path) - TITLE_ROWS, path)
        places = [sheet.places.get(name) for name in COLUMNS]

        def notes_of(cells: list[str]) -> list[str]:
            return [cell for at, cell in enumerate(cells) if at not in places]

        rows = []
        for line, cells in sheet.rows:
            try:
                known = ["" if at is None else cells[at] for at in places]
                rows.append(_parse_row(line, known + notes_of(cells)))
            except RKMError as error:
                raise RKMError(f"Line {line} of {path}: {error}") from None
        return Contents([*sheet.titles, COLUMNS + notes_of(sheet.header)], rows)


def check_row_count(count: int, path: Path) -> None:
    if count > MAX_ROWS:
        raise RKMError(
            f"{path} is past the limit of {MAX_ROWS:,} rows. Give each set its own file of "
            "decisions, and review a larger set in parts."
        )


def new_row(
    line: int, record: Record, decided: Decision | None, notes: list[str], numbered: bool = False
) -> Row:
    """Return a row whose cells a spreadsheet would save unchanged.

    A `numbered` path is the row of an array. It stays a plain number, since it matches without its
    leading zeros too.
    """
    decision, label = decided or ("", "")
    path = record.path if numbered else _as_literal(record.path)
    label = f"./{label}" if label != label.strip() else _as_literal(label)
    return Row(line, record, decided, [path, decision, label, record.hash, *notes])


def as_line(cells: list[str]) -> str:
    """Return one line of CSV, quoted so that no spreadsheet splits a cell at another separator."""
    has_separator = OTHER_SEPARATOR.search("".join(cells))
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if has_separator else csv.QUOTE_MINIMAL).writerow(cells)
    return text.getvalue()


def as_bytes(head: list[list[str]], lines: Iterable[str]) -> bytes:
    """Return a whole file, given its title rows and header and the lines from `as_line`."""
    # Excel's `sep=;` row is dropped, because this file is separated by commas.
    titles = [as_line(cells) for cells in head if "sep=" not in "".join(cells[:1])]
    return "".join([*titles, *lines]).encode(errors="backslashreplace")


def checked_label(label: str) -> str:
    """Return the label if it is a folder's name, or several joined by `/`, within the set."""
    parts = label.split("/")
    if Path(label).drive or any(map(NO_FOLDER_NAME.search, parts)):
        raise RKMError(
            f"The label {label!r} cannot be a folder's name. Give one such as rose or flower/rose, "
            "with no backslash or line break, and no part that is empty or starts with a dot."
        )
    sizes = [len(part.encode(errors="replace")) for part in parts]
    if max(sizes) > MAX_FOLDER_BYTES or sum(sizes) > MAX_LABEL_BYTES:
        raise RKMError(f"The label {label[:30]!r}… is too long for a folder's name. Shorten it.")
    return label


def checked_new_label(label: str) -> str:
    """Return the label of a class that the set lacks, if Windows allows it as a folder too."""
    if any(map(NO_NAME_ON_WINDOWS.search, checked_label(label).split("/"))):
        raise RKMError(
            f"The label {label!r} cannot be a folder's name on Windows. Give one without "
            '< > : " | ? or *, with no dot or space at its end, and no device such as con or nul.'
        )
    return label


def _count_lines(path: Path) -> int:
    """Count lines without parsing them, so that a file far past the limit is refused at once."""
    feeds = returns = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**24), b""):
            feeds += block.count(b"\n")
            returns += block.count(b"\r")
    return max(feeds, returns)


def _parse_row(line: int, cells: list[str]) -> Row:
    path, word, label, digest = cells[: len(COLUMNS)]
    decided = _parse_decision(word, label)
    digest = digest.strip().lower()
    if digest and not SHA256.fullmatch(digest):
        raise RKMError(
            f"{digest!r} under hash is no SHA-256. Empty the cell to decide by the path alone or, "
            "if the column is your own, rename it."
        )
    if decided and not (path.strip() or digest):
        raise RKMError("It has no path. Fill it in, or remove the row.")
    return Row(line, Record(from_name(path), digest), decided, cells)


@lru_cache(4096)
def _parse_decision(word: str, cell: str) -> Decision | None:
    """Return a row's decision. A label alone keeps its image, and a rejection has no label."""
    decision = word.strip().lower()
    if decision == REJECT:
        return REJECTED
    if decision not in (KEEP, ""):
        raise RKMError(f"{word!r} is no decision. Write {KEEP} or {REJECT}, or leave it empty.")
    label = unmangled(from_name(cell if cell.startswith("./") else cell.strip()))
    return Decision(KEEP, label and checked_label(label)) if decision or label else None


def _as_literal(text: str) -> str:
    """Put `./` in front of text that a spreadsheet would take for a formula, number or date."""
    return f"./{text}" if CONVERTED.fullmatch(text) else as_name(text)
