"""The files of a clean set that are no copies: the rows of an array, labels, or a list."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from rkm.io.arrays import load_array
from rkm.io.tables import write_table
from rkm.review.export.choice import Chosen
from rkm.review.export.layout import Layout
from rkm.review.export.writing import Writer
from rkm.review.reviewed_set import ReviewedSet
from rkm.utils.errors import RKMError

LABELS, ROWS = "labels.csv", "rows.csv"
CHUNK_BYTES = 2**26


def extras(audit: ReviewedSet, chosen: list[Chosen], layout: Layout) -> dict[str, Writer]:
    if audit.array is not None:
        rows = [int(each.name) for each in chosen]
        table = [(at, x.new_label or x.label, rows[at]) for at, x in enumerate(chosen)]
        return {
            audit.images.name: partial(_write_rows, audit.images, rows),
            ROWS: partial(write_table, header=["path", "label", "source_row"], rows=table),
        }
    if not audit.classes.are_own:
        return {}
    name, labels = LABELS, sorted(layout.labels.items())
    while name in layout.sources:  # as the companion of a labels.jpg
        name = f"clean-{name}"
    return {name: partial(write_table, header=["path", "label"], rows=labels)}


def listing(chosen: list[Chosen], suffix: str) -> Writer:
    """By the names in the source, since nothing is moved: a table, or in .txt a name a line."""
    if suffix.lower() != ".txt":
        rows = [(each.name, each.new_label or each.label) for each in chosen]
        return partial(write_table, header=["path", "label"], rows=rows)
    names = [each.name for each in chosen]
    if broken := [name for name in names if "\n" in name or "\r" in name]:
        raise RKMError(f"The name {broken[0]!r} has a line break. Give -o a name in .csv.")
    return lambda file: file.write_bytes(os.fsencode("\n".join([*names, ""])))


def _write_rows(source: Path, rows: list[int], target: Path) -> None:
    """In their own type. Of an .npz, every array that has a row for each image is cut."""
    images = load_array(source)
    if isinstance(images, np.memmap):
        shape, step = (len(rows), *images.shape[1:]), max(1, CHUNK_BYTES // images[0].nbytes)
        header = {"descr": np.lib.format.dtype_to_descr(images.dtype), "fortran_order": False}
        # Not through a memory map, which answers a full disk by killing the process.
        with target.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
            for start in range(0, len(rows), step):
                file.write(images[rows[start : start + step]].tobytes())
        return
    count = len(images)
    del images
    try:
        with np.load(source) as archive:
            arrays = {k: a[rows] if a.shape[:1] == (count,) else a for k, a in archive.items()}
    except ValueError as error:
        raise RKMError(
            f"{source} holds Python objects beside its images. Save it without them, or use "
            "--mode list."
        ) from error
    with target.open("wb") as file:
        np.savez(file, **arrays)
