"""The files that a user knows to be bad, from a table that names them."""

from pathlib import Path

from rkm.images.names import Index
from rkm.runtime.errors import RKMError
from rkm.runtime.tables import read_column


def known_bad(table: Path, images: Path, test_images: Path | None = None) -> set[str]:
    """The names in `images` that the table's `path` column lists.

    A row may also name one of `test_images`, and is then left out. Any other row is an error.
    """
    own, held_out = Index(images), Index(test_images) if test_images else None
    bad, unmatched = set(), []
    for line, cell in read_column(table, "path"):
        if name := own.only(cell, line, table):
            bad.add(name)
        elif not (held_out and (held_out.find(cell) or held_out.find(own.place(cell)))):
            unmatched.append((line, cell))
    if unmatched:
        raise RKMError(own.complaint(unmatched, table))
    return bad
