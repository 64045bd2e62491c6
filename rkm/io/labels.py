"""The classes and splits of images, from the folders that they lie in or from a user's table."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from rkm.io.layouts.words import TRAIN, family_of, role_in, role_of
from rkm.io.names import Index
from rkm.io.tables import from_text, read_columns, unmangled
from rkm.utils.errors import RKMError

SPLIT = re.compile(
    r"(train(ing)?|val(id|idation)?|dev|test(ing)?)([-_ ]?(set|data|images|\d{4}))?", re.IGNORECASE
)

# Such a folder only holds a set's files, unless it has classes beside it, such as `videos`.
CONTAINER = re.compile(r"(JPEG|PNG)?images|image|imgs?|img_dir|leftImg8bit|labels", re.IGNORECASE)

Folder = tuple[str, ...]  # the names on the way from the set's own folder


class Folders:
    """The roles of a set's folders: which are splits, and which are classes.

    A name does not settle it: `test` is a split beside `train`, and a class beside `control`.
    `names` are the relative POSIX paths of the set's images. The methods take any such path.

    A set's annotations may give `listed_splits` by image, which outrank the folders, and
    `image_folders`, which are no classes, as none above them is.
    """

    def __init__(
        self,
        names: Iterable[str],
        listed_splits: Mapping[str, str] | None = None,
        image_folders: Collection[str] = (),
    ) -> None:
        self._listed_splits = listed_splits or {}
        self._image_folders = {tuple(folder.split("/")) for folder in image_folders}
        self._class_places: dict[str, list[int]] = {}
        self._children: dict[Folder, set[str]] = defaultdict(set)
        for parent in {name.rpartition("/")[0] for name in names} - {""}:
            folder = tuple(parent.split("/"))
            for depth, child in enumerate(folder):
                self._children[folder[:depth]].add(child)
        self._splits: set[Folder] = set()
        self._repeated: set[Folder] = set()  # splits that were unpacked as `train/train/`
        self._class_depths: set[int] = set()  # at which there are folders, and no split
        parents: list[Folder] = [()]
        while parents:
            parents = self._assign_roles(parents)

    def add_splits(self, splits: set[Folder]) -> None:
        """Take these folders for splits, whatever lies beside them."""
        self._splits |= splits
        self._class_places.clear()

    def label_of(self, name: str) -> str:
        """Return a file's folders without its split, so that `train/rose/1.jpg` is a `rose`."""
        folders = name.split("/")
        return "/".join(folders[depth] for depth in self._places_of_class(name))

    def split_of(self, name: str) -> str:
        """Return the name of the split that holds the file, or an empty string."""
        own, listed = self.folder_split_of(name), self._listed_splits.get(name)
        return listed if listed and not (own and role_of(own) == role_of(listed)) else own

    def folder_split_of(self, name: str) -> str:
        """Return the split that the file's folders name, whatever a list says."""
        _, split, _ = self._parts(name)
        return split[0] if split else ""

    def relabelled(self, name: str, label: str) -> str:
        """Return where the file would lie if it were of another class, in the same split."""
        *old, file = name.split("/")
        places = self._places_of_class(name)
        folders = label.split("/")
        for depth, folder in enumerate(old):
            if depth not in places:
                folders.insert(depth, folder)
        return "/".join([*folders, file])

    def _places_of_class(self, name: str) -> list[int]:
        """Return the depths of those of a file's folders that name its class."""
        parent = name.rpartition("/")[0]
        if parent not in self._class_places:
            above, split, below = self._parts(name)
            folder = above + split + below
            ends = (end for end in range(len(folder), 0, -1) if folder[:end] in self._image_folders)
            self._class_places[parent] = [
                depth
                for depth in range(next(ends, 0), len(folder))
                if not len(above) <= depth < len(above) + len(split)
                and not self._is_container(folder[: depth + 1])
            ]
        return self._class_places[parent]

    def _is_container(self, folder: Folder) -> bool:
        siblings = {*self._inside(folder[:-1]), folder[-1]}
        return bool(CONTAINER.fullmatch(folder[-1])) and all(
            CONTAINER.fullmatch(each) or (*folder[:-1], each) in self._splits for each in siblings
        )

    def _parts(self, name: str) -> tuple[Folder, Folder, Folder]:
        """Return a file's folders above its split, those of the split itself, and those below."""
        folder = tuple(name.split("/")[:-1])
        for depth, child in enumerate(folder):
            end = depth + 1
            if child in self._children.get(folder[:depth], ()):
                is_split = folder[:end] in self._splits
            else:
                is_split = depth not in self._class_depths and bool(SPLIT.fullmatch(child))
            if is_split:
                if folder[:end] in self._repeated and folder[end : end + 1] == (child,):
                    end += 1
                return folder[:depth], folder[depth:end], folder[end:]
        return folder, (), ()

    def _assign_roles(self, parents: list[Folder]) -> list[Folder]:
        """Find the splits in these folders of one depth, and return their other subfolders."""
        folders = [(*parent, child) for parent in parents for child in self._inside(parent)]
        splits = {(*parent, child) for parent in parents for child in self._splits_in(parent)}
        # A folder without siblings goes by its cousins: `rail/train` beside `road/car` is a class.
        split_names = {split[-1] for split in splits}
        only_split_names = all(SPLIT.fullmatch(folder[-1]) for folder in folders)
        for folder in folders:
            is_alone = len(self._inside(folder[:-1])) == 1
            is_likely = only_split_names or folder[-1] in split_names or self._inside(folder)
            if is_alone and is_likely and SPLIT.fullmatch(folder[-1]):
                splits.add(folder)
        self._splits |= splits
        if len(splits) > 1 and all(self._inside(split) == {split[-1]} for split in splits):
            self._repeated |= splits
        if folders and not splits:
            self._class_depths.add(len(parents[0]))
        return [folder for folder in folders if folder not in splits]

    def _splits_in(self, parent: Folder) -> set[str]:
        """Return the subfolders that their siblings show to be splits."""
        inside = {child: self._inside((*parent, child)) for child in self._inside(parent)}
        named = {child for child in inside if SPLIT.fullmatch(child)}
        # So are folders such as `seg_train` and `seg_test`, which differ only in that word.
        families = {family_of(child) for child in inside if role_in(child) == TRAIN}
        kin = {child for child in inside if family_of(child) in families}
        if len(kin) > len(families):
            named |= kin
        others = inside.keys() - named
        classes = set().union(*(inside[child] for child in named))
        # A folder of any name that holds only the splits' classes is one more split.
        alike = {child for child in others if inside[child] and inside[child] <= classes}
        has_training = any(role_of(child) == TRAIN for child in named)
        if len(named) > 1:
            share_classes = len(classes) < sum(len(inside[child]) for child in named)
            are_splits = not others or has_training or share_classes
        else:
            # `train/cat` beside `extra/cat` or `unsorted/`, but not `train/steam` beside `car/van`.
            others_fit = all(child in alike or not inside[child] for child in others)
            are_splits = has_training and bool(classes) and len(others) == 1 and others_fit
            # `test/cat` beside `cat/` and `dog/` is a split of their classes.
            are_splits = are_splits or bool(classes & others)
        return named | alike if are_splits else set()

    def _inside(self, folder: Folder) -> set[str]:
        return self._children.get(folder, set())


def below_common_folder(paths: Sequence[str]) -> list[str]:
    """Return paths from anywhere as relative to the deepest folder that holds them all."""
    whole = [os.path.abspath(path).replace(os.sep, "/") for path in paths]  # noqa: PTH100
    start = os.path.commonprefix(whole).rfind("/") + 1  # noqa: RUF071, as drives may differ
    return [path[start:] for path in whole]


def numbered(labels: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the different labels in sorted order, and each label's place among them."""
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return np.array([*places], object), np.fromiter(map(places.__getitem__, labels), int)


def read_labels(table: Path, index: Index) -> list[str]:
    """Read a table's `label` for each of the index's names. It is empty for one without a row."""
    if not table.is_file():
        raise RKMError(f"{table} is no file. Give a CSV table with the columns path and label.")
    labels: dict[str, str] = {}
    unmatched = []
    for line, (cell, given) in read_columns(table, ["path", "label"]):
        label = unmangled(from_text(given.strip()))
        name = index.only(cell, line, table) if cell.strip() else None
        if not name:
            unmatched.append((line, cell))
        elif label and labels.setdefault(name, label) != label:
            raise RKMError(
                f"{table} labels {name!r} both {labels[name]!r} and, in line {line}, {label!r}. "
                "Give each image one label."
            )
    if unmatched:
        raise RKMError(index.complaint(unmatched, table))
    return [labels.get(name, "") for name in index.names]
