"""A scan's table together with the images that it describes, wherever those lie now."""

import math
import os
import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from posixpath import dirname, join

import numpy as np
from click import format_filename

from rkm.io.decoding import named_like_an_image
from rkm.io.image_set import Rows
from rkm.io.labels import CONTAINER, SPLIT, Folder, Folders
from rkm.io.layouts.annotations import AUTO, Annotations
from rkm.io.layouts.tree import Tree
from rkm.io.listing import list_files
from rkm.io.names import CLOSED, MISSING, Index, Record, folded, follow
from rkm.io.sources import as_image_set
from rkm.io.tables import unmangled
from rkm.scan.table import read_table
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

PathLike = str | os.PathLike[str]

CHANGED = "changed"  # the fault of a file whose hash is no longer the table's
# A review hashes this many files, evenly spread. If none has changed, it trusts the table's hashes.
PROBED_FILES = 50
RESCAN = "Give the one that was scanned, or scan this one."


class ReviewedSet:
    """The rows of a scan's table, each matched to its image in a folder or an array.

    A row follows its image if that was renamed or moved since the scan. Only a name that the
    folder's listing holds is ever opened, whatever the table says.

    With `hash_all`, every image is hashed at once. Otherwise a file is taken to have the hash that
    the table records, until `fault` or the index reads it. `layout` replaces the scan's.
    """

    def __init__(
        self, images: Path, table: Path, hash_all: bool = False, layout: str | None = None
    ) -> None:
        if not images.exists():
            raise RKMError(f"{images} does not exist. Give the folder or array that was scanned.")
        if table.is_dir():
            raise RKMError(f"{table} is a folder. Give the images first, and then their table.")
        self.images = images
        self.table = read_table(table)
        self.hashes = [digest.decode() for digest in self.table.hashes.tolist()]
        self.array: np.ndarray | None = None  # the uint8 pixels, if the set is an array
        self.closed_folders: dict[str, str] = {}  # the cause for each folder that cannot be listed
        if images.is_dir():
            self.files = list_files(images, self.closed_folders, [])
            self.index = Index(images, self.files)
        else:
            rows = as_image_set(images)
            assert isinstance(rows, Rows)
            self.files = rows.names
            self.array = rows.images
            self.index = Index(images, self.files)
            self.index.row_hashes = dict(zip(rows.names, rows.hashes, strict=True))

        # `names` holds each row's name today, and `present` whether the set has such a file.
        self.names, self.present = _match_names(self.table.names, self.index)
        self._check_folder_level()
        scanned_names = list(self.names)
        self._hash_images(hash_all or self.array is not None)
        self._follow_moved_images()
        self._check_same_set()
        self._tell_index(scanned_names)
        self.annotations = self._annotations(layout or self.table.layout or AUTO)
        self.classes = Classes(self.table.labels, scanned_names, self.names, self.annotations)
        self.labels = self.classes.labels

    def __len__(self) -> int:
        return len(self.names)

    def file(self, row: int) -> Path:
        assert self.present[row]
        return self.images / self.names[row]

    def fault(self, row: int) -> str | None:
        """Hash the row's image again, and return its `known_fault`."""
        if self.present[row]:
            self.index.read([self.names[row]])
        return self.known_fault(row)

    def known_fault(self, row: int) -> str | None:
        """Return MISSING, CLOSED, CHANGED or None, as of the last time that the image was read.

        Only a table with hashes can show that an image has changed.
        """
        name = self.names[row]
        if not self.present[row]:
            closed = tuple(folder.removeprefix("./") for folder in self.closed_folders)
            return CLOSED if name.startswith(closed) else MISSING
        if name in self.index.faults:
            return self.index.faults[name]
        if self.hashes[row] and self.index.known[name] != self.hashes[row]:
            return CHANGED
        return None

    def known_faults(self) -> list[str | None]:
        return [self.known_fault(row) for row in range(len(self))]

    def warn_of_missing(self) -> None:
        for folder, cause in self.closed_folders.items():
            warnings.warn(f"{self.images / folder}: {cause}. Check its rights.", stacklevel=3)
        absent = np.flatnonzero(~self.present).tolist()
        missing = [row for row in absent if self.known_fault(row) == MISSING]
        if missing:
            warnings.warn(
                f"{self.images} lacks {plural(len(missing), 'image')} of {self.table.path}, such "
                f"as {self.names[missing[0]]!r}. Scan it again to bring the table up to date.",
                stacklevel=3,
            )

    def command_line(self, command: str, decisions: Path | None) -> str:
        """Return `rkm review` or `rkm export` for this set, in a form that is safe to paste."""
        words = ["rkm", command, _as_argument(self.images), _as_argument(self.table.path)]
        if decisions:
            words += ["--decisions", _as_argument(decisions)]
        return shlex.join(words)

    def _annotations(self, layout: str) -> Annotations:
        if self.array is not None:
            return Annotations()
        listed = set(self.names)
        images = {x for x in self.files if x in listed or named_like_an_image(Path(x))}
        return Annotations(Tree(self.images, self.files, images), layout)

    def _hash_images(self, hash_all: bool) -> None:
        """Give the index the table's hashes, and read the true ones if they may differ."""
        rows = np.flatnonzero(self.present).tolist()
        self.index.known |= {self.names[row]: self.hashes[row] for row in rows if self.hashes[row]}
        step = max(1, math.ceil(len(rows) / PROBED_FILES))
        if hash_all or any(self.fault(row) == CHANGED for row in rows[::step]):
            self.index.read([self.names[row] for row in rows])

    def _follow_moved_images(self) -> None:
        """Give each row whose image has been renamed or moved that image's new name."""
        sought = {}
        for row, fault in enumerate(self.known_faults()):
            # A path that leads out of the folder was never one of its images.
            is_inside = not self.names[row].startswith(("/", "../"))
            if fault in (MISSING, CHANGED) and self.hashes[row] and is_inside:
                sought[Record(self.names[row], self.hashes[row])] = row
        if not sought:
            return
        settled = set(self.names) - {record.path for record in sought}
        free = [name for name in self.index.images if name not in settled]
        found = follow(sought, dict(zip(free, self.index.hashes(free), strict=True)))
        taken = set(found.values())
        for record, row in sought.items():
            if record in found:
                self.names[row] = found[record]
                self.present[row] = True
            elif record.path in taken:
                # This row's image is gone, and another image of the table now has its name.
                self.names[row] = f"{record.path} (as scanned)"
                self.present[row] = False

    def _tell_index(self, scanned_names: list[str]) -> None:
        """Tell the index which images have moved and which are gone.

        A decision on an image that is gone then stays with its row, and passes to no other file.
        """
        pairs = zip(scanned_names, self.names, strict=True)
        self.index.moved = {old: new for old, new in pairs if old != new}
        absent = np.flatnonzero(~self.present).tolist()
        self.index.add_absent({self.names[row]: self.hashes[row] for row in absent})

    def _check_folder_level(self) -> None:
        """Refuse a folder that lies above or below the scanned one, and suggest that one."""
        if self.present.any() or self.array is not None:
            return
        first = self.names[0]
        deeper = [name for name in self.files if name.endswith(f"/{first}")]
        suggestions = [self.images / name.removesuffix(first) for name in deeper]
        folder = self.images.resolve()
        if any(name.startswith(f"{folder.name}/") for name in self.names):
            suggestions.append(folder.parent)
        if suggestions:
            raise self._other_set(f"none of its paths is there. Did you mean {suggestions[0]}?")

    def _check_same_set(self) -> None:
        """Refuse a table of which no image is there as it was scanned."""
        if self.array is not None and not any(self.hashes) and not self.present.all():
            raise self._other_set(f"that has only {plural(len(self.files), 'row')}. {RESCAN}")
        faults = self.known_faults()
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


class Classes:
    """The class of each row, and where an image belongs once it has another.

    Classes come from the images' folders, or from a table of labels that the user gave to the scan.
    Those that come from folders follow a folder that was renamed since the scan.

    `labels` is the scan table's column, if it has one. `scanned_names` are the rows' names in that
    table, and `names` are those that their images have now.
    """

    def __init__(
        self,
        labels: Sequence[str] | None,
        scanned_names: Sequence[str],
        names: Sequence[str],
        annotations: Annotations,
    ) -> None:
        splits = _splits_shown_by_labels(labels or [], scanned_names)
        # Trainers find boxes, masks and files in other folders by an image's path. So in such a
        # set, an image that gets its first class does not move into a new folder for it.
        apart = (
            dirname(x) != dirname(name) for name, own in annotations.files.items() for x in own
        )
        self.has_annotated_paths = annotations.has_drawings or any(apart)
        # The table of an earlier release may list masks, whose folders have no role.
        self.folders = annotations.folders(x for x in names if x not in annotations.claimed)
        self.folders.add_splits(splits)
        by_folder = _folder_labels(self.folders, names)
        by_scanned_folder = by_folder
        if scanned_names != names:
            scanned_folders = annotations.folders(scanned_names)
            scanned_folders.add_splits(splits)
            by_scanned_folder = _folder_labels(scanned_folders, scanned_names)
        given = by_scanned_folder if labels is None else labels

        pairs = set(zip(given, by_scanned_folder, strict=True))
        self.from_table = any(label and _key(label) != _key(folder) for label, folder in pairs)
        if any(given) and not self.from_table:
            self.labels = by_folder
        else:
            self.labels = [sys.intern(label.strip()) for label in given]
        self.existing = {*self.labels, *by_folder} - {""}
        self._spellings = defaultdict(list)
        for label in self.existing:
            self._spellings[_key(label)].append(label)

    def canonical(self, label: str) -> str:
        """Return the existing class that a typed label means, or else the label itself.

        A label means a class if that is the only one that differs from it in nothing but spaces,
        case or the encoding of accents.
        """
        if not label or label in self.existing:
            return label
        alike = self._spellings.get(_key(label), [])
        return alike[0] if len(alike) == 1 else label.strip()

    def of_unlisted(self, name: str) -> str:
        """Return the class of an image that the scan's table lacks."""
        return "" if self.from_table else self.folders.label_of(name)

    def new_path(self, name: str, label: str, new_label: str) -> str:
        """Return where a relabelled image belongs. It moves only if its folder named its class."""
        folder = self.folders.label_of(name)
        is_by_folder = folder != "" and _key(folder) == _key(label)
        is_by_folder = is_by_folder or not (self.from_table or self.has_annotated_paths)
        if is_by_folder and new_label not in ("", folder):
            return self.folders.relabelled(name, new_label)
        return name


def as_path(name: str, value: object) -> Path:
    """Return the argument of this name as a path, and refuse data that are only in memory."""
    if not isinstance(value, str | os.PathLike):
        raise RKMError(
            f"{name} must be a path, but its type is {type(value).__name__}. A review and an "
            "export work on files, so save it first."
        )
    return Path(value)


def _as_argument(path: Path) -> str:
    """Return the path as text that no command takes for an option."""
    text = format_filename(path)
    return f"./{text}" if text.startswith("-") else text


def _match_names(table_names: list[str], index: Index) -> tuple[list[str], np.ndarray]:
    """Return each row's name as the files spell it, and whether there is such a file."""
    names = list(table_names)
    present = np.array([name in index.exact for name in names])
    taken = set() if present.all() else set(names)
    for row in np.flatnonzero(~present).tolist():
        free = [name for name in index.find(names[row]) if name not in taken]
        if len(free) == 1:
            names[row] = free[0]
            present[row] = True
            taken.add(free[0])
    return names, present


def _splits_shown_by_labels(labels: Sequence[str], names: Sequence[str]) -> set[Folder]:
    """Return the splits that the labels skip, as `cat` skips `train` in `train/cat/1.jpg`."""
    splits = set()
    for label, parent in set(zip(labels, map(dirname, names), strict=False)):
        if not label:
            continue
        folder = tuple(parent.split("/"))
        for depth, name in enumerate(folder):
            rest = "/".join(folder[:depth] + folder[depth + 1 :])
            if SPLIT.fullmatch(name) and _key(rest) == _key(label):
                splits.add(folder[: depth + 1])
                break
    return splits


def _folder_labels(folders: Folders, names: Iterable[str]) -> list[str]:
    """Return each image's class by its folder. A folder is looked up once, for speed."""

    @cache
    def label_of(parent: str) -> str:
        return folders.label_of(join(parent, "any.jpg"))

    return [label_of(name.rpartition("/")[0]) for name in names]


def _key(label: str) -> str:
    """Return a key that is equal for a class and for what a spreadsheet makes of its name."""
    parts = [folded(unmangled(part)).strip() for part in label.split("/")]
    # The tables and decisions of earlier releases have classes such as `images/cat`.
    parts = [part for part in parts if not CONTAINER.fullmatch(part)]
    return "/".join((part.lstrip("0") or "0") if part.isdigit() else part for part in parts)
