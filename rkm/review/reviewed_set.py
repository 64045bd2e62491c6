"""A table together with the images that it is about, wherever those lie now."""

import posixpath
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from rkm.io.labels import SPLIT, Folder, Folders
from rkm.io.listing import list_files
from rkm.io.names import CLOSED, MISSING, Index, Record, folded, follow
from rkm.io.tables import unmangled
from rkm.scan.table import read_table
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural


class StatedFolders(Folders):
    """With folders that are splits because the table says so, whatever lies beside them."""

    def __init__(self, names: Iterable[str], splits: set[Folder]) -> None:
        super().__init__(names)
        self._splits |= splits


class Classes:
    """`scanned` are the rows' names in the table, and `names` those that their images have now."""

    def __init__(
        self, labels: Sequence[str] | None, scanned: Sequence[str], names: Sequence[str]
    ) -> None:
        splits = _splits_by_labels(labels or [], scanned)
        self.folders = StatedFolders(names, splits)
        by_folder = then = _folder_labels(self.folders, names)
        if scanned != names:
            then = _folder_labels(StatedFolders(scanned, splits), scanned)
        given = then if labels is None else labels
        pairs = set(zip(given, then, strict=True))
        # Whether the classes came from the user's table, and not from the folders.
        self.are_own = any(label and _key(label) != _key(folder) for label, folder in pairs)
        is_by_folder = any(given) and not self.are_own
        self.labels = by_folder if is_by_folder else [sys.intern(x.strip()) for x in given]
        self.existing = {*self.labels, *by_folder} - {""}
        self._spellings = defaultdict(list)
        for label in self.existing:
            self._spellings[_key(label)].append(label)

    def spelt(self, label: str) -> str:
        """The one existing class that differs only in spaces, case or the coding of accents."""
        if not label or label in self.existing:
            return label
        alike = self._spellings.get(_key(label), [])
        return alike[0] if len(alike) == 1 else label.strip()

    def of_unlisted(self, name: str) -> str:
        """The class of an image that the table lacks."""
        return "" if self.are_own else self.folders.label_of(name)

    def placed(self, name: str, label: str, new_label: str) -> str:
        """Where a relabelled image belongs. It stays if its folder did not name its class."""
        folder = self.folders.label_of(name)
        by_folder = not self.are_own or (folder != "" and _key(folder) == _key(label))
        if by_folder and new_label not in ("", folder):
            return self.folders.relabelled(name, new_label)
        return name


def _splits_by_labels(labels: Sequence[str], names: Sequence[str]) -> set[Folder]:
    """The folders with a split's name that a label skips, as `cat` does for `train/cat/1.jpg`."""
    splits = set()
    for label, parent in set(zip(labels, map(posixpath.dirname, names), strict=False)):
        folder = tuple(parent.split("/"))
        for depth, name in enumerate(folder if label else ()):
            rest = "/".join(folder[:depth] + folder[depth + 1 :])
            if SPLIT.fullmatch(name) and _key(rest) == _key(label):
                splits.add(folder[: depth + 1])
                break
    return splits


def _folder_labels(folders: Folders, names: Iterable[str]) -> list[str]:
    @lru_cache(None)
    def label_of(parent: str) -> str:
        return folders.label_of(f"{parent}/_" if parent else "_")

    return [label_of(name.rpartition("/")[0]) for name in names]


def _key(label: str) -> str:
    """Equal for a class and for what a table or a spreadsheet makes of its name."""
    parts = [folded(unmangled(part)).strip() for part in label.split("/")]
    return "/".join(part.lstrip("0") or "0" if part.isdigit() else part for part in parts)


CHANGED = "changed"
PROBES = 50  # files, evenly spread. If none of them has changed, a review trusts the table's hashes
RESCAN = "Give the one that was scanned, or scan this one."


class ReviewedSet:
    """Only a name that the listing of the folder holds is ever opened, whatever the table says.

    If it is `thorough`, every image is hashed at once. Otherwise a file is taken to have the hash
    that the table records, until `fault` or the index reads it.
    """

    def __init__(self, images: Path, table: Path, thorough: bool = False) -> None:
        if not images.exists():
            raise RKMError(f"{images} does not exist. Give the folder or array that was scanned.")
        if table.is_dir():
            raise RKMError(f"{table} is a folder. Give the images first, and then their table.")
        self.images, self.table = images, read_table(table)
        self.array: np.ndarray | None = None  # as stored images
        self.closed_folders: dict[str, str] = {}  # that cannot be listed, each with its cause
        self.hashes = [digest.decode() for digest in self.table.hashes.tolist()]
        if images.is_dir():
            self.files = list_files(images, self.closed_folders, [])
            self.index = Index(images, self.files)
        else:
            from rkm.io.image_set import Rows
            from rkm.io.sources import as_image_set

            rows = as_image_set(images)
            assert isinstance(rows, Rows)
            self.files, self.array = rows.names, rows.images
            self.index = Index(images, self.files)
            self.index.row_hashes = dict(zip(rows.names, rows.hashes, strict=True))
        self.names, self.present = _spelt_as_files(self.table.names, self.index)
        self._check_level()
        scanned = list(self.names)
        self._follow_images(thorough or self.array is not None)
        self._check_set()
        self._list_absent_images(scanned)
        self.classes = Classes(self.table.labels, scanned, self.names)
        self.labels = self.classes.labels

    def __len__(self) -> int:
        return len(self.names)

    def file(self, row: int) -> Path:
        assert self.present[row]
        return self.images / self.names[row]

    def fault(self, row: int) -> str | None:
        """As `known_fault`, after reading the image once more."""
        if self.present[row]:
            self.index.read([self.names[row]])
        return self.known_fault(row)

    def known_fault(self, row: int) -> str | None:
        """MISSING, CLOSED, or CHANGED since the table was written, as far as that has hashes."""
        name, wanted = self.names[row], self.hashes[row]
        if not self.present[row]:
            return CLOSED if self._is_in_closed_folder(name) else MISSING
        if name in self.index.faults:
            return self.index.faults[name]
        return CHANGED if wanted and self.index.known[name] != wanted else None

    def warn_of_missing(self) -> None:
        for folder, cause in self.closed_folders.items():
            warnings.warn(f"{self.images / folder}: {cause}. Check its rights.", stacklevel=2)
        absent = np.flatnonzero(~self.present).tolist()
        gone = [row for row in absent if self.known_fault(row) == MISSING]
        if gone:
            warnings.warn(
                f"{self.images} lacks {plural(len(gone), 'image')} of {self.table.path}, such as "
                f"{self.names[gone[0]]!r}. Scan it again to bring the table up to date.",
                stacklevel=2,
            )

    def _is_in_closed_folder(self, name: str) -> bool:
        return name.startswith(tuple(x.removeprefix("./") for x in self.closed_folders))

    def _follow_images(self, thorough: bool) -> None:
        """Give each row whose image has been renamed or moved that image's new name."""
        index, rows = self.index, np.flatnonzero(self.present).tolist()
        index.known |= {self.names[row]: self.hashes[row] for row in rows if self.hashes[row]}
        probes = [] if thorough else rows[:: -(-len(rows) // PROBES) or 1]
        if thorough or any(self.fault(row) == CHANGED for row in probes):
            index.read([self.names[row] for row in rows])
        faults = [self.known_fault(row) for row in range(len(self))]
        waiting = {
            Record(self.names[row], self.hashes[row]): row
            for row, fault in enumerate(faults)
            if fault in (MISSING, CHANGED) and self.hashes[row] and _is_within(self.names[row])
        }
        if not waiting:
            return
        settled = set(self.names) - {record.path for record in waiting}
        free = [name for name in index.images if name not in settled]
        found = follow(waiting, dict(zip(free, index.hashes(free), strict=True)))
        taken = set(found.values())
        for record, row in waiting.items():
            if record in found:
                self.names[row], self.present[row] = found[record], True
            elif record.path in taken:  # its image is gone, and another of the table has its name
                self.names[row], self.present[row] = f"{record.path} (as scanned)", False

    def _list_absent_images(self, scanned: list[str]) -> None:
        """Decisions on images that are gone still belong to their rows, and to no other file."""
        pairs = zip(scanned, self.names, strict=True)
        self.index.moved = {then: now for then, now in pairs if then != now}
        rows = np.flatnonzero(~self.present).tolist()
        self.index.add_absent({self.names[row]: self.hashes[row] for row in rows})

    def _check_level(self) -> None:
        """Refuse a folder one level too high or too low."""
        if self.present.any() or self.array is not None:
            return
        name, above = self.names[0], self.images.resolve()
        meant = [self.images / x.removesuffix(name) for x in self.files if x.endswith(f"/{name}")]
        if any(name.startswith(f"{above.name}/") for name in self.names):
            meant.append(above.parent)
        if meant:
            raise self._other_set(f"none of its paths is there. Did you mean {meant[0]}?")

    def _check_set(self) -> None:
        faults = [self.known_fault(row) for row in range(len(self))]
        if self.array is not None and not any(self.hashes) and not self.present.all():
            raise self._other_set(f"that has only {plural(len(self.files), 'row')}. {RESCAN}")
        if None in faults:
            return
        if CLOSED in faults:
            raise RKMError(
                f"No image in {self.images} can be opened, such as "
                f"{self.names[faults.index(CLOSED)]!r}. Check your rights to read them."
            )
        if CHANGED in faults:
            name = self.names[faults.index(CHANGED)]
            raise self._other_set(f"names such as {name!r} agree, but the images differ. {RESCAN}")
        raise self._other_set(f"none of its images, such as {self.names[0]!r}, is there. {RESCAN}")

    def _other_set(self, why: str) -> RKMError:
        return RKMError(
            f"{self.table.path} seems to be the table of another set than {self.images}: {why}"
        )


def _is_within(name: str) -> bool:
    """A path that leads out of the folder was never one of its images."""
    return not name.startswith(("/", "../"))


def _spelt_as_files(listed: list[str], index: Index) -> tuple[list[str], np.ndarray]:
    """Each row's name as the files spell it, and whether one does."""
    names = list(listed)
    present = np.array([name in index.exact for name in names])
    taken = set(names) if not present.all() else set()
    for row in np.flatnonzero(~present).tolist():
        if len(free := [name for name in index.find(names[row]) if name not in taken]) == 1:
            names[row], present[row] = free[0], True
            taken.add(free[0])
    return names, present
