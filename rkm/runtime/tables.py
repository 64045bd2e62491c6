"""Tables of files: written so that spreadsheets keep names as text, and read as they save them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError

MAX_BYTES = 500_000_000  # five million rows of a hundred characters
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # a spreadsheet's CSV UTF-8, Unicode text and plain CSV
DELIMITERS = "\x1f,;\t|"  # no text has the first, so it keeps the commas of a lone column
TITLE_ROWS = 50  # at most, above the header
FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)\s*[-+=@＝＋－＠]")
REMEDY = "Save it from your spreadsheet as CSV UTF-8"


def write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row starts with a file's name."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(header) + "\r\n")
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [_as_name(str(name)), *(as_text(x) if isinstance(x, str) else x for x in rest)]
            for name, *rest in rows
        )


def read_column(path: Path, name: str) -> list[tuple[int, str]]:
    """The filled cells below the heading `name`, which is in lower case, with their lines."""
    return [(line, cell) for line, (cell,) in read_columns(path, [name])]


def read_columns(
    path: Path, needed: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, list[str]]]:
    """The cells below these lower-case headings, with their line, for each row that has any."""
    from charset_normalizer import from_bytes

    if path.stat().st_size > MAX_BYTES:
        raise RKMError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Check the path.")
    # File names look like mojibake to its measure of mess, so that is given no say.
    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=100).best()
    text, names, lacking = str(decoded or ""), [*needed, *optional], list(needed)
    try:
        for delimiter in DELIMITERS:
            rows = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            for row in islice(rows, TITLE_ROWS):
                headings = [cell.strip().lower() for cell in row]
                if absent := [name for name in needed if name not in headings]:
                    lacking = min(lacking, absent, key=len)
                    continue
                for name in names:
                    if headings.count(name) > 1:
                        raise RKMError(f"{path} has two columns named {name}. Rename one.")
                places = [headings.index(name) if name in headings else -1 for name in names]
                lines = (
                    (rows.line_num, [row[at] if 0 <= at < len(row) else "" for at in places])
                    for row in rows
                )
                return [(line, cells) for line, cells in lines if "".join(cells).strip()]
    except csv.Error as error:
        raise RKMError(f"{path} is not a CSV table ({error}). {REMEDY}.") from error
    name = lacking[0]
    raise RKMError(f"{path} has no column named {name}. {REMEDY}, with {name} as a heading.")


def as_text(cell: str) -> str:
    """With `./` in front if a spreadsheet could take it for a formula. A number is none."""
    return f"./{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The reverse of `as_text`."""
    return cell[2:] if cell.startswith("./") and FORMULA.match(cell[2:]) else cell


def _as_name(name: str) -> str:
    """`./=1+1.png` is the same file as `=1+1.png`, and no spreadsheet takes it for a formula."""
    return name if not name or name[0].isalnum() or name[0] == "_" else f"./{name}"
