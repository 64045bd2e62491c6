"""Which files in a table's folder `make paper` wrote. It replaces and removes no others."""

import json
import re
from pathlib import Path

from paper import archive
from paper.results import Result
from rkm.utils.errors import RKMError

PAGE = "table.md"
OPENING = "# The paper's experiments\n\nWritten by `make paper`."
FIGURE_LINK = re.compile(r"^!\[Figure \d\]\((figure[1-5](?:-\w+)*\.png)\)$", re.MULTILINE)


def own_figures(folder: Path) -> set[Path]:
    """Those that the folder's table shows."""
    page = _text(folder / PAGE)
    names = FIGURE_LINK.findall(page) if page.startswith(OPENING) else []
    return {folder / name for name in names if (folder / name).is_file()}


def check_tables(folder: Path) -> None:
    """Refuse a folder in which the tables would replace another's files."""
    header = ",".join(Result._fields) + "\n"
    recognised = {
        PAGE: _text(folder / PAGE).startswith(OPENING),
        archive.RESULTS: _text(folder / archive.RESULTS).startswith(header),
        archive.SETTINGS: _is_settings(_text(folder / archive.SETTINGS)),
    }
    for name, own in recognised.items():
        if not own:
            check_absent(folder / name)


def check_absent(path: Path) -> None:
    if path.exists():
        raise RKMError(
            f"{path} would be replaced, and this command did not write it. "
            "Move it away, or choose another --output."
        )


def _is_settings(text: str) -> bool:
    try:
        return bool([archive.Settings(**each) for each in json.loads(text).values()])
    except (ValueError, TypeError, AttributeError):
        return False


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
