"""Writing a clean set as a list of names, which leaves the images where they are."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from rkm.io.names import Index
from rkm.io.tables import write_table
from rkm.review.export.destination import Manifest, check_stays_inside, with_parents
from rkm.review.export.plan import Writer
from rkm.review.export.writing import annotations_beside, check_file, remove_file, write_file
from rkm.review.selection import Chosen
from rkm.utils.errors import RKMError, parameter


def write_list(
    output: Path,
    chosen: list[Chosen],
    splits: Mapping[str, str],
    annotations: Mapping[str, bytes],
    manifest: Manifest,
    index: Index,
) -> None:
    """Write the list, and beside it these filtered annotations under their names."""
    writers = {output: _list_writer(chosen, splits, output.suffix)}
    for name, content in annotations.items():
        writers.setdefault(output.parent / name, partial(Path.write_bytes, data=content))
    stale = [name for name in annotations_beside(output) if name not in annotations]
    if annotations or stale:
        check_stays_inside(
            with_parents(map(os.path.dirname, [*annotations, *stale])), output.parent, index.source
        )
    for path, write in writers.items():
        check_file(path, write, manifest, index)
    for name in stale:
        remove_file(output.parent / name)
    for path, write in writers.items():
        origins = dict.fromkeys(annotations if path == output else (), "")
        write_file(path, write, replace(manifest, origins=origins))
    if output.suffix.lower() == ".txt" and any(image.new_label for image in chosen):
        warnings.warn("A .txt list has no labels. One in .csv has your new ones.", stacklevel=3)


def _list_writer(chosen: list[Chosen], splits: Mapping[str, str], suffix: str) -> Writer:
    """Return the writer of a list of the images' names in the source.

    A `.txt` file has a name on each line. Any other is a table that also has the labels.
    """
    if suffix.lower() != ".txt":
        header = ["path", "label", "split"][: 2 + bool(splits)]
        rows = [(x.name, x.final_label, splits.get(x.name))[: len(header)] for x in chosen]
        return partial(write_table, header=header, rows=rows)
    if splits:
        raise RKMError(f"A .txt list has no splits. Give {parameter('output')} a name in .csv.")
    for image in chosen:
        if "\n" in image.name or "\r" in image.name:
            raise RKMError(
                f"The name {image.name!r} has a line break. Give {parameter('output')} a name "
                "in .csv."
            )
    text = "".join(f"{image.name}\n" for image in chosen)
    return lambda path: path.write_bytes(os.fsencode(text))
