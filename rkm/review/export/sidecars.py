"""The files of a set that are no images to judge, and which image each belongs to.

A sidecar belongs to an image by its name, as `a.txt` and `a.jpg.xmp` belong to `a.jpg`.
"""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from rkm.io.layouts.lists import OWN_TABLE, Lists
from rkm.io.layouts.tree import Tree, grouped, stem_of
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import Chosen

# This finds the boxes and outlines of Pascal VOC, COCO and LabelMe, and YOLO's lines of numbers.
COORDINATES = re.compile(
    rb'<bndbox>|<polygon|"(bbox|boxes|points|keypoints|segmentation)"\s*:'
    rb"|^\S+([ ,]+-?\d*\.?\d+){4,}\s*$",
    re.MULTILINE,
)
SEARCHED_BYTES = 2**20  # Coordinates are looked for in this much of a sidecar.
IMAGE_SUFFIX = "/"  # In an ending, this stands for the image's suffix: the `.jpg` of `.jpg.xmp`.
# These go with any set. An annotated one also takes along the files that have no such name.
ABOUT_THE_SET = re.compile(
    r"licen[cs]e|readme|notice|copying|copyright|citation|credits|authors|attribution|terms"
    r"|class(es|[-_]?(names|list|map|dict))|label[-_]?(map|list|s\.)|synset|wnids|\.names$",
    re.IGNORECASE,
)
MAY_ANNOTATE = re.compile(r"\.(jsonl?|xml|txt|[ct]sv|ya?ml|mat|pkl|odgt)$", re.IGNORECASE)
PARQUET = "metadata.parquet"  # Hugging Face's, which is compressed and so cannot be searched
MAX_SEARCHED_FOR_NAMES = 2**24  # bytes
MIN_TELLING_STEM = 8  # A shorter name without its suffix could be any word or number.
# An archive or a report would bring back the images that were left out.
NEVER_ALONG = re.compile(r"\.(zip|tar|tgz|gz|bz2|xz|7z|rar)$|(^|/)report\.html$", re.IGNORECASE)


class Sidecars:
    """The files of a folder that are no images, by the image that each belongs to.

    A file's ending is what follows its image's stem, such as `.txt` or `.jpg.xmp`.
    """

    def __init__(self, reviewed: ReviewedSet) -> None:
        self.shared: list[str] = []  # the files that belong to no image, and go with the set
        self.orphans: list[str] = []  # the files that belong to no image, and stay
        self._reviewed = reviewed
        self._by_image: dict[str, dict[str, str]] = defaultdict(dict)  # and then by ending
        self._apart: dict[str, list[str]] = defaultdict(list)  # each image's files in other folders

        annotations = reviewed.annotations
        images = {*reviewed.names, *reviewed.index.images} - annotations.claimed
        files = [name for name in reviewed.files if name not in images]
        if not files:
            return
        images_by_stem = grouped((stem_of(name), name) for name in sorted(images))
        for name in files:
            if name in annotations.shared_files:
                continue
            stem, suffix = posixpath.splitext(name)
            if stem in images:
                self._by_image[stem][IMAGE_SUFFIX + suffix] = name
            elif stem in images_by_stem:
                for image in images_by_stem[stem]:
                    self._by_image[image][suffix] = name
            elif name not in annotations.claimed:
                (self.shared if self._goes_along(name) else self.orphans).append(name)
        for image, own in annotations.files.items():
            beside = self._by_image.get(image, {}).values()
            self._apart[image] += [name for name in own if name not in beside]

    def _goes_along(self, name: str) -> bool:
        """Return whether a file that belongs to no image is a part of the clean set."""
        annotations, own = self._reviewed.annotations, posixpath.basename(name)
        tree = annotations.tree
        if NEVER_ALONG.search(name):
            return False
        is_annotated = any(not isinstance(layout, Lists) for layout in annotations.layouts)
        if not (
            is_annotated or ABOUT_THE_SET.search(own) or own == PARQUET or self._names_images(name)
        ):
            return False
        return not OWN_TABLE.match(tree.start_of(name))

    def _names_images(self, name: str) -> bool:
        """Return whether a file holds annotations, in a layout that is not known."""
        tree = self._reviewed.annotations.tree
        return bool(MAY_ANNOTATE.search(name)) and len(words_in(tree, name) & self._spellings) > 1

    @cached_property
    def _spellings(self) -> set[str]:
        return set().union(*map(spellings, self._reviewed.annotations.tree.images))

    def apart_from(self, image: str) -> list[str]:
        """Return the image's files that its endings do not describe, such as `labels/a.txt`."""
        return self._apart.get(image, [])

    def files_of(self, image: Chosen) -> dict[str, str]:
        """Return the names of the image and its sidecars, by their endings.

        A kind of sidecar that the image lacks comes from a copy that is left out in its favour.
        """
        found = dict(self._by_image.get(image.name, {}))
        for copy in image.copies:
            for ending, name in self._by_image.get(copy, {}).items():
                if ending not in found and self._transfers(name, copy, image.name):
                    found[ending] = name
        suffix = posixpath.splitext(image.name)[1]
        files = {ending.replace(IMAGE_SUFFIX, suffix): name for ending, name in found.items()}
        return files | {suffix: image.name}

    def of_copies(self, image: Chosen) -> list[str]:
        """Return the sidecars of the copies that are left out in the image's favour."""
        beside = [name for copy in image.copies for name in self._by_image.get(copy, {}).values()]
        return beside + [name for copy in image.copies for name in self.apart_from(copy)]

    def _transfers(self, sidecar: str, copy: str, image: str) -> bool:
        """Return whether a copy's sidecar also holds for the image.

        Coordinates hold only for an exact copy, since another may be resized, cropped or mirrored.
        """
        hashes = self._reviewed.index.known
        is_exact = hashes.get(copy) and hashes[copy] == hashes.get(image)
        path = self._reviewed.images / sidecar
        if is_exact or not path.is_file():
            return True
        with path.open("rb") as file:
            return not COORDINATES.search(file.read(SEARCHED_BYTES))


def spellings(image: str) -> set[str]:
    """Return the words by which an unknown file may name an image, such as `1.jpg` or `cat/1`."""
    *folders, name = image.split("/")
    stems = {stem_of(name)} if len(stem_of(name)) >= MIN_TELLING_STEM else set()
    return {name, *stems, *(f"{folder}/{stem_of(name)}" for folder in folders[-1:])}


def words_in(tree: Tree, name: str) -> set[str]:
    """Return a file's words, and the last two parts of each of its paths."""
    text = tree.start_of(name, MAX_SEARCHED_FOR_NAMES)
    paths = set(re.findall(r"[\w./-]+", text))
    return {"/".join(path.split("/")[-count:]) for path in paths for count in (1, 2)}
