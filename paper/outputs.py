"""Writing a table's folder. No file is replaced or removed unless `make paper` wrote it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from paper.comparison import MARKS, comparison_files
from paper.figures import FigureData, plan_figures
from paper.markup import markdown_text
from paper.naming import joined, named
from paper.plan import slug
from paper.records import Record
from paper.results import RESULTS, SETTINGS, Settings, Table, as_csv, as_json, load_table, table_of
from paper.tables import as_markdown
from rkm.experiments.figures import save_figure
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

PAGE = "table.md"
OPENING = "# The paper's experiments\n\nWritten by `make paper`."
STARTS = {PAGE: OPENING, RESULTS: "dataset,method,metric,mean,std,seeds,published,by_seed", **MARKS}
# The page names each figure's PNG in a link, and its PDF and arrays in the caption.
FIGURE_NAME = re.compile(r"(?:(?<!\\)\]\(|(?<!\\)`)(figure[1-5](?:-\w+)*\.(?:png|pdf|npz))[)`]")
SUFFIXES = (".png", ".pdf", ".npz")


def write_outputs(
    records: list[Record],
    folder: Path,
    figures: bool,
    keep: bool,
    metrics: Sequence[str] | None = None,
) -> None:
    """Write the tables, and the figures if asked to. `keep` retains the other rows and figures."""
    earlier = load_table(folder) if keep else Table([], {})
    records = named(records, earlier)
    table = joined(earlier, table_of(records))
    texts = comparison_files(table, metrics)
    if figures:
        blocks = write_figures(records, folder, keep)
    elif keep:
        blocks = _blocks(own_figures(folder))
    else:
        blocks = []
        for path in own_figures(folder):  # They show the runs of the table that is replaced.
            path.unlink()
    texts[RESULTS] = as_csv(table.results)
    texts[SETTINGS] = as_json(table.settings)
    texts[PAGE] = as_markdown(table, records, blocks)
    for name, text in texts.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {folder / PAGE}, {RESULTS}, and comparison.md, .csv and .tex.")


def write_figures(records: list[Record], folder: Path, keep: bool = False) -> list[str]:
    """Write Figures 1 to 5, and return the page's paragraphs: each figure, or why it is missing.

    With `keep` the earlier figures stay and are drawn again, and the names of the new ones have
    their data sets and setting added.
    """
    earlier = own_figures(folder)
    kept = earlier if keep else set()
    new, missing = {}, []
    for figure in plan_figures(records):
        stem = f"figure{figure.number}"
        if figure.excerpts:
            name = "-".join([stem, *figure.excerpts]) + slug(figure.setting) if keep else stem
            new[folder / f"{name}.npz"] = figure
        elif not any(path.name.startswith(stem) for path in kept):
            missing.append(f"Figure {figure.number} is not drawn: it needs {figure.kind.needs}.")
    stored = (path for path in kept if path.suffix == ".npz" and path not in new)
    drawn = {path: FigureData.load(path) for path in stored} | new
    written = {path.with_suffix(suffix) for path in drawn for suffix in SUFFIXES}
    for path in written - earlier:
        check_absent(path)
    for path in earlier - kept:
        path.unlink()
    for path, figure in new.items():
        figure.save(path)
    for path, figure in drawn.items():
        for suffix in (".png", ".pdf"):
            save_figure(figure.draw(), path.with_suffix(suffix))
    as_they_were = sorted(path.name for path in kept - written if path.suffix == ".png")
    if as_they_were:
        print(f"No arrays were kept for {', '.join(as_they_were)}, so these stay as they are.")
    return _blocks(kept | written) + missing


def own_figures(folder: Path) -> set[Path]:
    """Return the files of the figures that the folder's page shows."""
    page = _text(folder / PAGE)
    names = FIGURE_NAME.findall(page) if page.startswith(OPENING) else []
    return {folder / name for name in names if (folder / name).is_file()}


def check_tables(folder: Path) -> None:
    """Refuse a folder in which the tables would replace somebody else's files."""
    is_own = {name: _text(folder / name).startswith(start) for name, start in STARTS.items()}
    is_own[SETTINGS] = _is_settings(_text(folder / SETTINGS))
    for name in is_own:
        if not is_own[name]:
            check_absent(folder / name)


def check_absent(path: Path) -> None:
    if path.exists():
        raise RKMError(
            f"{path} would be replaced, and this command did not write it. "
            "Move it away, or choose another --output."
        )


def _blocks(paths: set[Path]) -> list[str]:
    """Return each figure's link and caption. Those of release 1.0 have a title instead."""
    blocks = []
    for stem in sorted({path.with_suffix("") for path in paths}):
        png, pdf, arrays = map(stem.with_suffix, SUFFIXES)
        if png in paths:
            blocks.append(f"![Figure {stem.name.removeprefix('figure')[0]}]({png.name})")
        words = [markdown_text(FigureData.load(arrays).caption)] if arrays in paths else []
        others = [f"`{path.name}`" for path in (pdf, arrays) if path in paths]
        if others:
            blocks.append(" ".join([*words, f"Also in {' and '.join(others)}."]))
    return blocks


def _is_settings(text: str) -> bool:
    try:
        return bool([Settings(**each) for each in json.loads(text).values()])
    except (ValueError, TypeError, AttributeError):
        return False


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
