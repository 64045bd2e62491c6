"""The format of a file of decisions: the CSV table `path,decision,label,hash`.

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
MAX_ROWS = 2_000_000  # as for a scan
MAX_FOLDER, MAX_LABEL = 255, 1000  # bytes
NO_FOLDER_NAME = re.compile(r"[\x00-\x1f\x7f\\]|\A\.|\A\s*\Z")
NO_NAME_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ]\Z|\A(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|\Z)',
    re.IGNORECASE,
)
SHA256 = re.compile(r"[0-9a-f]{64}")
DELIMITER = re.compile(r"[;\t|]")
# What a spreadsheet would save as another text: 007, 1.50, 1e5, 3-4, 2024-05-01, mar1, true.
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CONVERTED = re.compile(
    rf"(?!(0|[1-9]\d{{0,10}})\Z)(\d[-+\d.,:/ e%]*|{MONTH}[- ]?\d+|\d+[- ]?{MONTH}|true|false)",
    re.IGNORECASE,
)


class Decision(NamedTuple):
    decision: str
    label: str


class Row(NamedTuple):
    line: int
    record: Record
    decided: Decision | None
    cells: list[str]  # as written: those of COLUMNS, and then the user's own

    @property
    def notes(self) -> list[str]:
        return self.cells[len(COLUMNS) :]


class Contents(NamedTuple):
    """All that a file holds, so that it can be written again without loss."""

    head: list[list[str]]  # any titles, and the header in the order of the cells
    rows: list[Row]


def read_contents(path: Path) -> Contents:
    """A file that is empty or absent has no rows."""
    if not (path.exists() and path.stat().st_size):
        return Contents([COLUMNS], [])
    with open_sheet(path, COLUMNS[:2], COLUMNS[2:]) as sheet:
        check_row_count(_count_lines(path) - TITLE_ROWS, path)
        places = [sheet.places.get(name) for name in COLUMNS]

        def own(cells: list[str]) -> list[str]:
            return [cell for at, cell in enumerate(cells) if at not in places]

        rows = []
        for line, cells in sheet.rows:
            try:
                known = ["" if at is None else cells[at] for at in places]
                rows.append(_parse_row(line, known + own(cells)))
            except RKMError as error:
                raise RKMError(f"Line {line} of {path}: {error}") from None
        return Contents([*sheet.titles, COLUMNS + own(sheet.header)], rows)


def check_row_count(count: int, path: Path) -> None:
    if count > MAX_ROWS:
        raise RKMError(
            f"{path} is past the limit of {MAX_ROWS:,} rows. Give each set its own file of "
            "decisions, and review a larger set in parts."
        )


def new_row(
    line: int, record: Record, decided: Decision | None, notes: list[str], numbered: bool = False
) -> Row:
    """A `numbered` path is an array's row, which may lose its zeros and so is left a number."""
    decision, label = decided or ("", "")
    path = record.path if numbered else _lasting(record.path)
    label = f"./{label}" if label != label.strip() else _lasting(label)
    return Row(line, record, decided, [path, decision, label, record.hash, *notes])


def as_line(cells: list[str]) -> str:
    """A cell with another table's delimiter is quoted too, so that no spreadsheet splits it."""
    risky, text = DELIMITER.search("".join(cells)), io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if risky else csv.QUOTE_MINIMAL).writerow(cells)
    return text.getvalue()


def as_bytes(head: list[list[str]], lines: Iterable[str]) -> bytes:
    # Excel's hint at the delimiter would be wrong for ours.
    titles = [as_line(cells) for cells in head if "sep=" not in "".join(cells[:1])]
    return "".join([*titles, *lines]).encode(errors="backslashreplace")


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


def checked_new_label(label: str) -> str:
    """A class that the set lacks must also be a folder's name on Windows and its disks."""
    if any(map(NO_NAME_ON_WINDOWS.search, checked_label(label).split("/"))):
        raise RKMError(
            f"The label {label!r} cannot be a folder's name on Windows. Give one without "
            '< > : " | ? or *, with no dot or space at its end, and no device such as con or nul.'
        )
    return label


def _count_lines(path: Path) -> int:
    """Quickly, so that a file far past the limit is refused before its rows are read."""
    feeds = returns = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**24), b""):
            feeds += block.count(b"\n")
            returns += block.count(b"\r")
    return max(feeds, returns)


def _parse_row(line: int, cells: list[str]) -> Row:
    path, word, label, digest = cells[: len(COLUMNS)]
    decided, digest = _parse_decision(word, label), digest.strip().lower()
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
    """A label alone keeps its image. A rejected image has none."""
    decision = word.strip().lower()
    if decision == REJECT:
        return Decision(REJECT, "")
    if decision not in (KEEP, ""):
        raise RKMError(f"{word!r} is no decision. Write {KEEP} or {REJECT}, or leave it empty.")
    label = unmangled(from_name(cell if cell.startswith("./") else cell.strip()))
    return Decision(KEEP, label and checked_label(label)) if decision or label else None


def _lasting(text: str) -> str:
    """With `./` in front if a spreadsheet would take it for a formula, a number or a date."""
    return f"./{text}" if CONVERTED.fullmatch(text) else as_name(text)
