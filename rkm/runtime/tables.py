"""Tables of files: written so that spreadsheets keep names as text, and read as they save them."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError

MAX_BYTES = 500_000_000  # five million rows of a hundred characters
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # a spreadsheet's CSV UTF-8, Unicode text and plain CSV
DELIMITERS = "\x1f,;\t|"  # no text has the first, so it keeps the commas of a lone column
TITLE_ROWS = 50  # at most, above the header
REMEDY = "Save it from your spreadsheet as CSV UTF-8"


def write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row starts with a file's name."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(header) + "\r\n")
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            (_as_text(str(name)), *rest) for name, *rest in rows
        )


def read_column(path: Path, name: str) -> list[tuple[int, str]]:
    """The filled cells below the heading `name`, which is in lower case, with their lines."""
    from charset_normalizer import from_bytes

    if path.stat().st_size > MAX_BYTES:
        raise RKMError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Check the path.")
    # File names look like mojibake to its measure of mess, so that is given no say.
    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=100).best()
    text = str(decoded or "")
    try:
        for delimiter in DELIMITERS:
            rows = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            for row in islice(rows, TITLE_ROWS):
                headings = [cell.strip().lower() for cell in row]
                if headings.count(name) > 1:
                    raise RKMError(f"{path} has two columns named {name}. Rename one.")
                if name in headings:
                    at = headings.index(name)
                    return [(rows.line_num, x[at]) for x in rows if x[at:] and x[at].strip()]
    except csv.Error as error:
        raise RKMError(f"{path} is not a CSV table ({error}). {REMEDY}.") from error
    raise RKMError(f"{path} has no column named {name}. {REMEDY}, with {name} as a heading.")


def _as_text(name: str) -> str:
    """`./=1+1.png` is the same file as `=1+1.png`, and no spreadsheet takes it for a formula."""
    return name if not name or name[0].isalnum() or name[0] == "_" else f"./{name}"
