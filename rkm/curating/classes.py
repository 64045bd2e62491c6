"""The class of each image of a table, spelt as its folder is."""

import posixpath
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rkm.images.labels import SPLIT, Folder, Folders
from rkm.images.names import folded
from rkm.runtime.tables import unmangled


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
