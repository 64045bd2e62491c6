"""A table together with the images that it is about."""

import hashlib
import os
import sys
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np

from rkm.curating.table import Table, read_table
from rkm.images.labels import label_of
from rkm.images.listing import list_files
from rkm.images.names import Index
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import plural

MISSING, CLOSED, CHANGED = "missing", "cannot_open", "changed"
PROBES = 50  # files, evenly spread. If all have changed, the table is another set's


class Audit:
    """Only a name that the listing of the folder holds is ever opened, whatever the table says."""

    def __init__(self, images: Path, table: Path) -> None:
        if not images.exists():
            raise RKMError(f"{images} does not exist. Give the folder or array that was scanned.")
        if table.is_dir():
            raise RKMError(f"{table} is a folder. Give the images first, and then their table.")
        self.images, self.table = images, read_table(table)
        self.array: np.ndarray | None = None  # as stored images
        if images.is_dir():
            self.files = list_files(images, {}, [])
        else:
            from rkm.images.pictures import Rows, as_pictures  # which take seconds to import

            rows = as_pictures(images)
            assert isinstance(rows, Rows)
            self.files, self.array, self._row_hashes = rows.names, rows.images, rows.hashes
        self.index = Index(images, self.files)
        self.names, self.present = _matched(self.table, self.index)
        self._check_folder()
        if gone := [self.names[row] for row in np.flatnonzero(~self.present)]:
            self.index = Index(images, self.files + gone)
        self.labels = self.table.labels or [sys.intern(label_of(name)) for name in self.names]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def has_own_labels(self) -> bool:
        """Whether the classes came from the user's table, and not from the folders."""
        pairs = zip(self.names, self.labels, strict=True)
        return any(label and label != label_of(name) for name, label in pairs)

    def label_by_folder(self, name: str) -> str:
        return "" if self.has_own_labels else label_of(name)

    def file(self, row: int) -> Path:
        assert self.present[row]
        return self.images / self.names[row]

    def fault(self, row: int) -> str | None:
        """MISSING, CLOSED, or CHANGED since the table was written, as far as that has hashes."""
        if not self.present[row]:
            return MISSING
        wanted = self.table.hashes[row].decode()
        if self.array is not None:
            return CHANGED if wanted not in ("", self._row_hashes[int(self.names[row])]) else None
        if not os.path.isfile(path := self.file(row)):  # noqa: PTH113, since it never raises
            return MISSING
        try:
            with path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest() if wanted else ""
            return CHANGED if found != wanted else None
        except OSError:  # its rights, or its disk
            return CLOSED

    def warn_of_missing(self) -> None:
        if len(gone := np.flatnonzero(~self.present)):
            warnings.warn(
                f"{self.images} lacks {plural(len(gone), 'image')} of {self.table.path}, such as "
                f"{self.names[gone[0]]!r}. Scan it again to bring the table up to date.",
                stacklevel=2,
            )

    def _check_folder(self) -> None:
        rows = np.flatnonzero(self.present)
        other = f"{self.table.path} seems to be the table of another set than {self.images}"
        remedy = "Give the one that was scanned, or scan this one."
        if not len(rows):
            raise RKMError(
                f"{other}: none of its paths, such as {self.names[0]!r}, is there. "
                + (self._better_folder() or remedy)
            )
        if self.array is not None and not self.present.all():
            raise RKMError(f"{other}, which has only {plural(len(self.files), 'row')}. {remedy}")
        probes = rows[:: -(-len(rows) // PROBES)]
        if all(self.fault(row) == CHANGED for row in probes):
            raise RKMError(
                f"{other}: names such as {self.names[probes[0]]!r} agree, but the images differ. "
                + remedy
            )

    def _better_folder(self) -> str | None:
        """Whether the user is one level too high or too low."""
        name = self.names[0]
        below = (file.removesuffix(name) for file in self.files if file.endswith(f"/{name}"))
        if self.array is None and (folder := next(below, None)):
            return f"Did you mean {self.images / folder}?"
        above = self.images.resolve()
        if name.startswith(f"{above.name}/") and self.array is None:
            return f"Did you mean {above.parent}?"
        return None


def _matched(table: Table, index: Index) -> tuple[list[str], np.ndarray]:
    """Each row's name as the files spell it, and whether one does."""
    names = list(table.names)
    present = np.array([name in index.exact for name in names])
    taken = set(names) if not present.all() else set()
    for row in np.flatnonzero(~present).tolist():
        if len(free := [name for name in index.find(names[row]) if name not in taken]) == 1:
            names[row], present[row] = free[0], True
            taken.add(free[0])
    return names, present
