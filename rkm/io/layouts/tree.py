"""The files of a set as the layouts see them, and which image a file is named after."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple, TypeVar

from rkm.io.layouts.words import are_other_splits, is_named_for_images, signature
from rkm.io.names import folded
from rkm.io.tables import encoding_of
from rkm.utils.errors import RKMError

MAX_BYTES = 2_000_000_000  # This is four times the largest file of COCO 2017.
CLASS_LISTS = ("classes.txt", "labels.txt", "labelmap.txt", "_darknet.labels", "label_list.txt")
TERMS = re.compile(
    r"(readme|licen[cs]e|notice|copying)(\D*|.*\.md)"
)  # Such a file is no annotation, wherever it lies.

Item = TypeVar("Item")


class Counterparts(NamedTuple):
    """Files that are named after images, and that lie beside them or in one kind of folder."""

    folder: str  # its name, such as `labels`, or empty for files beside their images
    images: dict[str, list[str]]  # those that each file belongs to; nearly always one
    orphans: list[str]  # the other such files in those folders

    def are_mostly_matched(self) -> bool:
        return len(self.images) >= len(self.orphans)


class Tree:
    """A folder's listing. Only a name that it holds is ever opened."""

    def __init__(self, root: Path, files: Sequence[str], images: Collection[str]) -> None:
        self.root = root
        self.files = files
        self.images = [name for name in files if name in images]
        self.others = [name for name in files if name not in images]  # No layout has claimed these.
        self._partners: dict[str, list[str]] = {}
        self._places: dict[str, dict[str, list[str]]] = {}

    def without(self, files: Collection[str]) -> "Tree":
        """Return a tree in which these files are neither images nor unclaimed."""
        images = [name for name in self.images if name not in files]
        tree = copy(self) if images == self.images else Tree(self.root, self.files, set(images))
        tree.others = [name for name in self.others if name not in files]
        return tree

    def ending_in(self, *suffixes: str) -> list[str]:
        """Return the unclaimed files with one of these lower-case suffixes."""
        return [name for name in self.others if name.lower().endswith(suffixes)]

    def read_bytes(self, name: str, count: int = -1) -> bytes:
        """Return a file's content, or its first bytes. An error's message follows the name."""
        path = self.root / name
        if not path.is_file():  # Reading a pipe or a device might never end.
            raise OSError(0, "it is no regular file")
        if count < 0 and path.stat().st_size > MAX_BYTES:
            raise OSError(0, f"it is over the limit of {MAX_BYTES // 10**9} GB")
        with path.open("rb") as file:
            return file.read(count)

    def read_text(self, name: str, errors: str = "surrogateescape") -> str:
        """Return a file's text with its line endings. Bytes that are no UTF-8 survive an export."""
        content = self.read_bytes(name)
        return content.decode(encoding_of(content), errors)

    def start_of(self, name: str, count: int = 4096) -> str:
        """Return the start of a file, by which its kind is known, or nothing if it is closed."""
        try:
            content = self.read_bytes(name, count)
        except OSError:
            return ""
        return content.decode(encoding_of(content), "replace")

    def broken(self, name: str, cause: str) -> RKMError:
        """Return the error for a file on which many images depend."""
        return RKMError(f"Cannot read {self.root / name}: {cause}. Mend it.")

    def class_list(self, near: str) -> list[str] | None:
        """Return the names in the class list that lies nearest to a folder, if there is one."""
        lists = [
            name
            for name in self.files
            if basename(name).lower() in CLASS_LISTS or name.endswith(".names")
        ]
        if not lists:
            return None
        nearest = max(lists, key=lambda name: (shared_depth(name, near), -len(name)))
        lines = map(str.strip, self.start_of(nearest, 2**24).splitlines())
        return [line for line in lines if line and not line.startswith("#")]

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        """The images in each folder."""
        return grouped((dirname(name), name) for name in self.images)

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        """The images by their stems, without folders or case."""
        return grouped((folded(stem_of(basename(name))), name) for name in self.images)

    @cached_property
    def by_part(self) -> dict[str, list[str]]:
        """The folders of images, by the name of each folder on the way to them."""
        return grouped((folded(part), x) for x in self.by_folder for part in set(x.split("/")))

    def folders_akin_to(self, path: str) -> list[str]:
        """Return the folders of images that share the most telling part of a path, or else all.

        With a folder for each of many videos, this keeps a search from trying every one.
        """
        sharing = filter(None, map(self.by_part.get, folded(path).split("/")))
        return min(sharing, key=len, default=None) or list(self.by_folder)

    def share_of_their_folders(self, images: Collection[str]) -> float:
        """Return which share these images are of all those in the folders that hold any of them."""
        count = sum(len(self.by_folder.get(folder, ())) for folder in set(map(dirname, images)))
        return len(images) / max(count, 1)

    def counterparts(self, files: Iterable[str], loosely: bool = False) -> list[Counterparts]:
        """Match files to the images that they are named after, and group them by their folders.

        With `loosely`, their stems may differ in words such as `mask`.
        """
        groups: dict[str, Counterparts] = {}
        group_of_folder: dict[str, Counterparts] = {}
        unmatched = []
        for file in files:
            images = self.images_of(file, loosely)
            if not images:
                unmatched.append(file)
                continue
            folder = dirname(file)
            if folder not in group_of_folder:
                own = [part for part in folder.split("/") if part not in images[0].split("/")[:-1]]
                name = own[0] if own else ""
                group_of_folder[folder] = groups.setdefault(name, Counterparts(name, {}, []))
            group_of_folder[folder].images[file] = images
        for file in unmatched:
            above = (groups[part] for part in file.split("/")[:-1] if part in groups)
            group = group_of_folder.get(dirname(file)) or next(above, None)
            own_name = basename(file).lower()
            if group and own_name not in CLASS_LISTS and not TERMS.fullmatch(own_name):
                group.orphans.append(file)
        return list(groups.values())

    def images_of(self, file: str, loosely: bool = False) -> list[str]:
        """Return the images that `labels/a.txt` or `masks/a.jpg.png` is named after."""
        folder, stem = dirname(file), stem_of(basename(file))
        found = self.by_stem.get(folded(stem)) or [
            image
            for image in self.by_stem.get(folded(stem_of(stem)), ())
            if folded(basename(image)) == folded(stem)
        ]
        candidates = {stem: found}
        if loosely:
            key = " ".join(signature(stem))
            candidates[f"/{key}"] = self._by_stem_signature.get(key, [])
            start = stem.partition("_mask_")[0]  # An image may have `a_mask_1` and `a_mask_2`.
            candidates.setdefault(start, self.by_stem.get(folded(start), []))
        for key, images in candidates.items():
            # The frames of many videos may share a name, so their folders are listed once.
            places = self._places.get(key) or grouped((dirname(name), name) for name in images)
            if len(places) > 1:
                self._places[key] = places
            if folder in places:
                return places[folder]
            if not places:
                continue
            partners = self._partners_of(folder)
            found = [image for partner in partners for image in places.get(partner, ())]
            if found:
                return found
            # One flat folder of annotations may serve several folders of images.
            if signature(folder) not in self._by_signature and len(places) == 1:
                return [] if are_other_splits(folder, *places) else images
        # A sample may have a folder of its own, with its image and a mask for each object.
        siblings = (
            self._by_signature.get(signature(folder), ()) if loosely and signature(folder) else ()
        )
        images = [image for sibling in siblings for image in self.by_folder[sibling][:2]]
        return (
            images if len(images) == 1 and stem_of(basename(images[0])) in folder.split("/") else []
        )

    def _partners_of(self, folder: str) -> list[str]:
        """Return the folders of images that a folder of annotations mirrors best."""
        if folder not in self._partners:
            own = signature(folder)
            partners = self._by_signature.get(own)
            if not partners:
                shared = {
                    other: len({*own} & {*signature(other)})
                    for other in self.folders_akin_to(folder)
                    if not are_other_splits(folder, other)
                }
                most = max(shared.values(), default=0)
                partners = [other for other, count in shared.items() if count == most]
            named = [other for other in partners if is_named_for_images(other)]
            # A word such as `color` may be a folder's own name, and so settle a tie.
            same = {x: len({*x.split("/")} & {*folder.split("/")}) for x in named or partners}
            self._partners[folder] = [x for x in same if same[x] == max(same.values())]
        return self._partners[folder]

    @cached_property
    def _by_signature(self) -> dict[tuple[str, ...], list[str]]:
        return grouped((signature(folder), folder) for folder in self.by_folder)

    @cached_property
    def _by_stem_signature(self) -> dict[str, list[str]]:
        return grouped((" ".join(signature(stem_of(basename(x)))), x) for x in self.images)


def stem_of(name: str) -> str:
    """Return a path without its suffix, but with its folders."""
    return posixpath.splitext(name)[0]


def shared_depth(one: str, other: str) -> int:
    """Return how many leading folders two paths share."""
    return len([*takewhile(bool, map(eq, one.split("/"), other.split("/")))])


def spread_sample(items: Sequence[Item], count: int) -> Sequence[Item]:
    """Return at most about this many items, from all over the sequence."""
    return items[:: max(1, len(items) // count)]


def grouped(pairs: Iterable[tuple[Item, str]]) -> dict[Item, list[str]]:
    """Return the names by their keys."""
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return dict(groups)
