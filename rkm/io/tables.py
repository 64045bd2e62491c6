"""Writing CSV tables that spreadsheets keep as text, and reading them as spreadsheets save them."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

MAX_BYTES = 2_000_000_000  # This holds the largest scan, at a thousand characters a row.
MAX_LINE = 2**20  # characters
# UTF-32 comes first, because one of its marks starts with one of UTF-16's.
MARKS = {
    "utf_32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf_16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
DELIMITERS = "\x1f,;\t|"  # No text has the first, so a lone column keeps its commas.
TITLE_ROWS = 50  # At most this many rows may stand above the header.
FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)\s*[-+=@＝＋－＠]")
REMEDY = "Save it from your spreadsheet as CSV UTF-8"
END = "\x04"  # This is read as a last line, which a quotation that is never closed swallows.
ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
WINDOWS_BYTES = {ord(bytes([n]).decode("cp1252", "ignore") or chr(n)): n for n in range(128, 160)}


class Sheet(NamedTuple):
    """A table that is being read."""

    titles: list[list[str]]  # the rows above the header
    header: list[str]  # as it is written
    places: dict[str, int]  # of each heading, in lower case and with _ between its words
    rows: Iterator[tuple[int, list[str]]]  # the filled ones with their line, at the header's width


def write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table atomically. The first cell of each row must be a file's name."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(header) + "\r\n")
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [as_name(str(name)), *(as_text(x) if isinstance(x, str) else x for x in rest)]
            for name, *rest in rows
        )


def read_column(path: Path, name: str) -> list[tuple[int, str]]:
    """Return the line and text of each filled cell below a heading, given in lower case."""
    return [(line, cell) for line, (cell,) in read_columns(path, [name])]


def read_columns(
    path: Path, needed: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, list[str]]]:
    """Return the line and the cells below these lower-case headings, for each filled row."""
    with open_sheet(path, needed, optional) as sheet:
        places = [sheet.places.get(name) for name in (*needed, *optional)]
        lines = ((n, ["" if at is None else row[at] for at in places]) for n, row in sheet.rows)
        return [(line, cells) for line, cells in lines if "".join(cells).strip()]


@contextmanager
def open_sheet(path: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Sheet]:
    """Open a table that has the `needed` lower-case headings, to be read a row at a time.

    It is in UTF-8, unless a byte order mark says otherwise. The separator is the one that gives
    those headings. `csv.Sniffer` is misled by a title row and by a table of one column.
    """
    encoding, lacking = _encoding(path), list(needed)
    try:
        for delimiter in DELIMITERS:
            with path.open(encoding=encoding, newline="") as file:
                lines = chain(_lines(file, path), [END])
                rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                titles: list[list[str]] = []
                for row in islice(rows, TITLE_ROWS):
                    headings = list(map(as_heading, row))
                    absent = [name for name in needed if name not in headings]
                    if absent:
                        lacking = min(lacking, absent, key=len)
                        titles.append(row)
                        continue
                    for name in (*needed, *optional):
                        if headings.count(name) > 1:
                            raise RKMError(f"{path} has two columns named {name}. Rename one.")
                    places = {name: at for at, name in enumerate(headings)}
                    yield Sheet(titles, row, places, _filled(rows, len(row), path))
                    return
    except csv.Error as error:
        raise RKMError(f"{path} is not a CSV table ({error}). {REMEDY}.") from error
    name = lacking[0]
    raise RKMError(f"{path} has no column named {name}. {REMEDY}, with {name} as a heading.")


def as_heading(cell: str) -> str:
    """Return `file_name` for "File name"."""
    return "_".join(cell.lower().replace("-", " ").split())


def as_text(cell: str) -> str:
    """Put `./` before a cell that a spreadsheet could take for a formula. A number is none."""
    return f"./{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[2:] if cell.startswith("./") and FORMULA.match(cell[2:]) else cell


def as_name(name: str) -> str:
    """Write `=1+1.png` as `./=1+1.png`, which is the same file and no formula."""
    return name if not name or name[0].isalnum() or name[0] == "_" else f"./{name}"


def from_name(cell: str) -> str:
    """Undo `as_name`, and the escapes that stand for bytes which are no UTF-8."""
    name = cell.removeprefix("./")
    return ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), name) if "\\" in name else name


def unmangled(cell: str) -> str:
    """Turn `Ã©` back into `é`. Excel opens UTF-8 as Windows-1252, and saves what it has shown."""
    try:
        return cell.translate(WINDOWS_BYTES).encode("latin_1").decode()
    except UnicodeError:
        return cell


def encoding_of(start: bytes) -> str:
    """Return the encoding of a text that starts so. It is UTF-8 unless a mark says otherwise."""
    return next((name for name, marks in MARKS.items() if start.startswith(marks)), "utf_8_sig")


def _encoding(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise RKMError(f"{path} is over the limit of {MAX_BYTES // 10**6:,} MB. Check the path.")
    with path.open("rb") as file:
        return encoding_of(file.read(len(codecs.BOM_UTF32)))


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    not_utf8 = RKMError(f"{path} is not text in UTF-8. {REMEDY}.")
    try:
        for line in iter(lambda: file.readline(MAX_LINE), ""):
            if "\0" in line:  # It is a workbook, or UTF-16 without its mark.
                raise not_utf8
            if len(line) == MAX_LINE:
                raise csv.Error(f"a line has over {MAX_LINE:,} characters")
            yield line
    except UnicodeError as error:
        raise not_utf8 from error


def _filled(rows: Any, width: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line and cells of each row that has any text, padded to the header's width."""
    before = last = rows.line_num
    for row in rows:
        if row == [END]:
            return
        before, last = last, rows.line_num
        if row and not row[-1].endswith(END) and (row[0].strip() or "".join(row).strip()):
            yield last, row if len(row) >= width else row + [""] * (width - len(row))
    raise RKMError(f"A quotation mark in line {before + 1} of {path} is never closed. Remove it.")
