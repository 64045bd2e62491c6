"""Writing a table's folder. No file is replaced or removed unless `make paper` wrote it."""

import json
import re
from pathlib import Path

from paper.figures import plan_figures
from paper.records import Record
from paper.results import (
    RESULTS,
    SETTINGS,
    Result,
    Settings,
    as_csv,
    as_json,
    gather,
    load_table,
    settings_of,
)
from paper.tables import as_markdown
from rkm.experiments.figures import save_figure
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

PAGE = "table.md"
OPENING = "# The paper's experiments\n\nWritten by `make paper`."
FIGURE_LINK = re.compile(r"^!\[Figure \d\]\((figure[1-5](?:-\w+)*\.png)\)$", re.MULTILINE)


def write_outputs(records: list[Record], folder: Path, figures: bool, keep: bool) -> None:
    """Write the tables, and the figures if asked to. `keep` retains the other data sets."""
    results, settings = gather(records), settings_of(records)
    if keep:
        earlier_results, earlier_settings = load_table(folder)
        results = [each for each in earlier_results if each.dataset not in settings] + results
        settings = earlier_settings | settings
    if figures:
        links = write_figures(records, folder, keep)
    elif keep:
        links = _links(own_figures(folder))
    else:
        links = []
        for path in own_figures(folder):  # They show the runs of the table that is replaced.
            path.unlink()
    tables = {
        RESULTS: as_csv(results),
        SETTINGS: as_json(settings),
        PAGE: as_markdown(results, settings, records, links),
    }
    for name, text in tables.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {folder / PAGE} and {RESULTS}.")


def write_figures(records: list[Record], folder: Path, keep: bool = False) -> list[str]:
    """Write figure1.png to figure5.png, and return for each a link or why it is missing.

    With `keep` the earlier figures stay, and the new ones have their data sets' names added.
    """
    earlier = own_figures(folder)
    kept = earlier if keep else set()
    drawn, missing = {}, []
    for number, figure in enumerate(plan_figures(records), 1):
        stem = f"figure{number}"
        if figure.excerpts:
            name = "-".join([stem, *figure.excerpts]) if keep else stem
            drawn[folder / f"{name}.png"] = figure
        elif not any(path.name.startswith(stem) for path in kept):
            missing.append(f"Figure {number} is not drawn: it needs {figure.needs}.")
    for path in drawn.keys() - earlier:
        check_absent(path)
    for path in earlier - kept:
        path.unlink()
    for path, figure in drawn.items():
        save_figure(figure.draw(figure.excerpts), path)
    return _links(kept | drawn.keys()) + missing


def own_figures(folder: Path) -> set[Path]:
    """Return the figures that the folder's table shows."""
    page = _text(folder / PAGE)
    names = FIGURE_LINK.findall(page) if page.startswith(OPENING) else []
    return {folder / name for name in names if (folder / name).is_file()}


def check_tables(folder: Path) -> None:
    """Refuse a folder in which the tables would replace somebody else's files."""
    header = ",".join(Result._fields) + "\n"
    is_own = {
        PAGE: _text(folder / PAGE).startswith(OPENING),
        RESULTS: _text(folder / RESULTS).startswith(header),
        SETTINGS: _is_settings(_text(folder / SETTINGS)),
    }
    for name in is_own:
        if not is_own[name]:
            check_absent(folder / name)


def check_absent(path: Path) -> None:
    if path.exists():
        raise RKMError(
            f"{path} would be replaced, and this command did not write it. "
            "Move it away, or choose another --output."
        )


def _links(figures: set[Path]) -> list[str]:
    ordered = sorted(figures, key=lambda path: path.stem)
    return [f"![Figure {path.stem.removeprefix('figure')[0]}]({path.name})" for path in ordered]


def _is_settings(text: str) -> bool:
    try:
        return bool([Settings(**each) for each in json.loads(text).values()])
    except (ValueError, TypeError, AttributeError):
        return False


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
