"""The docs' tables, written from `metrics/`.

Each stands between `<!-- table: name -->` and `<!-- end -->`, and `name` is its function.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from paper.docs import benchmarks, headlines, runs
from rkm.utils.errors import RKMError

BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)
TABLES: dict[str, Callable[[Path], str]] = {
    table.__name__: table for module in (benchmarks, headlines, runs) for table in module.TABLES
}


def pages(root: Path) -> Iterator[tuple[Path, str]]:
    """Each page, and what it should hold."""

    def block(found: re.Match[str]) -> str:
        if (name := found[1]) not in TABLES:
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
