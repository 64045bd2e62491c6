"""Write the tables of the README and the docs anew, from `metrics/`: `python -m paper.docs`.

A table stands between `<!-- table: name -->` and `<!-- end -->`, where `name` is the function that
makes it. That of the pipeline's run is here, and the others are in the modules `paper.*_tables`.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paper import benchmark_tables, claim_tables, dirt_tables, real_tables, speed_tables
from paper.benchmark_tables import shown
from paper.markup import markdown_table
from paper.tables import distance_in
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from stages.support.files import METHODS

BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def summary(metrics: Path) -> dict[str, Any]:
    """Read the recorded run, and add each method's distance as `<method>.distance`."""
    found = json.loads((metrics / "summary.json").read_bytes())
    name = distance_in(found, "robust.")
    return found | {f"{method}.distance": found[f"{method}.{name}"] for method in METHODS}


def recorded_run(metrics: Path) -> str:
    found = summary(metrics)
    columns = {
        f"FD, {found['distance.features']}": ("distance", ".1f"),
        "Reconstruction MSE": ("reconstruction_mse", ".4f"),
        "Denoising MAE": ("denoise_mae", ".3f"),
        "Found": ("recall", ".2f"),
        "False": ("false_flags", ".1%"),
    }
    labels = {method: f"`{method}`" for method in METHODS} | {"median": "The median image"}
    rows = []
    for method, label in labels.items():
        values = (shown(found.get(f"{method}.{key}"), form) for key, form in columns.values())
        rows.append([label, *values])
    return markdown_table(["Method", *columns], rows)


TABLES: dict[str, Callable[[Path], str]] = {
    table.__name__: table
    for table in (
        *benchmark_tables.TABLES,
        *claim_tables.TABLES,
        *dirt_tables.TABLES,
        *real_tables.TABLES,
        *speed_tables.TABLES,
        recorded_run,
    )
}


def pages(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each page's path, and the text that it should hold."""

    def block(found: re.Match[str]) -> str:
        name = found[1]
        if name not in TABLES:
            raise RKMError(f"No table is named {name}. There are: {', '.join(TABLES)}.")
        try:
            return f"<!-- table: {name} -->\n{TABLES[name](root / 'metrics')}\n<!-- end -->"
        except (OSError, LookupError) as error:
            raise RKMError(
                f"metrics/ lacks what the table {name} shows ({error!r}). Run that again, "
                "or undo with `git restore metrics`."
            ) from error

    for path in (root / "README.md", *sorted(root.glob("docs/*.md"))):
        yield path, BLOCK.sub(block, path.read_text(encoding="utf-8"))


def main() -> None:
    try:
        texts = dict(pages(Path()))  # All are made first, so that an error changes no page.
    except RKMError as error:
        sys.exit(f"error: {error}")
    for path, text in texts.items():
        if text != path.read_text(encoding="utf-8"):
            with atomic_path(path) as scratch:
                scratch.write_text(text, encoding="utf-8", newline="\n")
            print(f"Rewrote the tables of {path}. Check the words around them.")


if __name__ == "__main__":
    main()
