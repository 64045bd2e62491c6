"""`Annotations`: all the layouts that a set has, as one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from posixpath import dirname

from rkm.io.labels import Folders
from rkm.io.layouts.base import MISSING, TWO_SPLITS, Annotation, Layout, Size
from rkm.io.layouts.captions import Captions
from rkm.io.layouts.coco import Coco
from rkm.io.layouts.description import annotations_outside, sentences
from rkm.io.layouts.lists import Lists
from rkm.io.layouts.masks import Masks
from rkm.io.layouts.metadata import Metadata
from rkm.io.layouts.other_files import OtherFiles
from rkm.io.layouts.placement import Placement
from rkm.io.layouts.splits import Splits
from rkm.io.layouts.tree import Tree
from rkm.io.layouts.voc import Voc
from rkm.io.layouts.yolo import Yolo
from rkm.utils.errors import RKMError, setting
from rkm.utils.progress import printable

# They claim their files in this order. Masks come first, since the others must not see them.
LAYOUTS: dict[str, type[Layout]] = {
    "masks": Masks,
    "metadata": Metadata,
    "coco": Coco,
    "yolo": Yolo,
    "voc": Voc,
    "captions": Captions,
    "lists": Lists,
    "files": OtherFiles,
}
ALWAYS_READ = (Lists, OtherFiles)  # These only complete another layout, so no choice excludes them.
# An annotation is missing if most images have one. It takes nearly all if the image has one of
# another kind: the Oxford pets all have a mask, and half of them a box.
MOST, NEARLY_ALL = 0.5, 0.9
AUTO = "auto"
FOLDERS = "folders"  # Every image is one to judge, and no file is an annotation.


class Annotations:
    """What a set records of its images. It is false for a set that records nothing.

    `chosen` names the layouts to read, as `layout_names` takes them. A broken or ambiguous file
    raises no error until `check`, since a model can learn from the images all the same.
    """

    def __init__(self, tree: Tree | None = None, chosen: str = AUTO) -> None:
        self.chosen = ",".join(layout_names(chosen))
        # In the end this has only the images to judge, and the unclaimed files.
        self.tree = tree or Tree(Path(), [], ())
        self.layouts: list[Layout] = []
        self._errors: list[RKMError] = []
        self._outside = ""
        if tree and self.chosen != FOLDERS:
            self._recognise(tree)
            self._outside = annotations_outside(tree.root)
        self.files: dict[str, list[str]] = defaultdict(list)  # each image's own
        for layout in self.layouts:
            for image, files in layout.files.items():
                self.files[image] += files
        self.files = dict(self.files)
        self.claimed = set().union(*(layout.claimed() for layout in self.layouts))
        self.shared_files = {x for each in self.layouts for x in (*each.documents, *each.settings)}
        self.labels = {k: label for layout in self.layouts for k, label in layout.labels.items()}
        self.image_folders = set().union(*(layout.image_folders for layout in self.layouts))
        self.has_drawings = any(x.HAS_BOXES or isinstance(x, Masks) for x in self.layouts)
        self.splits = Splits(self.layouts, self.tree)
        self._errors += self.splits.errors
        # Lists say nothing of one image that could be wrong, unless they put it in two splits.
        self.can_be_checked = bool(self.splits.by_image) or any(x.EXPECTED for x in self.layouts)

    def __bool__(self) -> bool:
        return bool(self.layouts)

    def check(self) -> None:
        """Raise the error of the first file that is broken or can be read in two ways."""
        if self._errors:
            raise RKMError(
                f"{self._errors[0]} To take the set for bare images, give "
                f"{setting('layout', FOLDERS)}."
            )

    def read(self, image: str, size: Size) -> Annotation:
        """Return what is recorded of an image of this upright size, and what is wrong with that."""
        annotation = Annotation(self.tree.root / image, size)
        for layout in self.layouts:
            if layout.lacks(image, NEARLY_ALL if self.has_any(image) else MOST):
                annotation.add_fault(MISSING, f"it has no {layout.EXPECTED}")
            layout.read(image, annotation)
        if image in self.splits.in_two:
            annotation.add_fault(TWO_SPLITS, self.splits.in_two[image])
        return annotation

    def has_any(self, image: str) -> bool:
        """Return whether the image has a file or an entry that is more than its name in a list."""
        return any(image in layout.annotated for layout in self.layouts if layout.EXPECTED)

    def object_classes(self, image: str) -> list[str]:
        """Return the different classes of the image's objects."""
        annotation = Annotation(self.tree.root / image, (1, 1))
        for layout in self.layouts:
            if layout.HAS_BOXES:
                layout.read(image, annotation)
        return sorted({shape.label for shape in annotation.shapes})

    def folders(self, names: Iterable[str]) -> Folders:
        """Return the classes and splits of these images, by their folders and by the layouts."""
        return Folders(names, self.splits.by_image, self.image_folders)

    def export(self, placement: Placement) -> dict[str, bytes]:
        """Return the content of each file that an export cannot just copy, by its new name."""
        contents: dict[str, bytes] = {}
        for layout in reversed(self.layouts):
            contents |= layout.export(placement)
        return contents

    @cached_property
    def without_image(self) -> list[str]:
        """The files and entries whose images the set lacks."""
        found = []
        for layout in self.layouts:
            found += [*layout.orphans, *layout.unmatched]
            for document, images in layout.documents.items():
                found += [f"entry {at} of {document}" for at, x in enumerate(images, 1) if not x]
        return found

    def describe(self) -> str:
        """Return some lines on what was recognised, which is nothing for bare images."""
        if not self.layouts:
            return self._outside
        lines = sentences(self.layouts, self.tree.images, self.without_image, self.splits)
        return "\n  ".join(map(printable, lines))

    def as_json(self) -> dict[str, object] | None:
        """Return what `describe` says for a program, or None for bare images."""
        names = [name for name, kind in LAYOUTS.items() if kind in map(type, self.layouts)]
        return {"names": names, "without_image": len(self.without_image)} if names else None

    def _recognise(self, tree: Tree) -> None:
        names = self.chosen.split(",")
        for name, kind in LAYOUTS.items():
            if not (AUTO in names or name in names or kind in ALWAYS_READ):
                continue
            try:
                layout = kind(tree, name in names)
            except RKMError as error:
                self._errors.append(error)
                continue
            if layout:
                self.layouts.append(layout)
                tree = tree.without(layout.claimed())
                if layout.EXPECTED and name not in names:
                    self._errors += _files_of_two_folders(layout, name)
            elif name in names:
                raise RKMError(
                    f"{setting('layout', name)}: {tree.root} holds no {kind.TITLE} for its images. "
                    "Give the folder that holds both, or name another layout."
                )
        self.tree = tree


def layout_names(given: object) -> list[str]:
    """Return the layouts that a text such as "yolo" or "voc,masks" names, in a fixed order."""
    names = set(str(given).lower().replace(",", " ").split())
    if names in ({AUTO}, {FOLDERS}):
        return [*names]
    if not names or not names <= LAYOUTS.keys():
        raise RKMError(
            f"{setting('layout', given)} is not valid. Give {AUTO}, {FOLDERS}, or some of "
            f"{', '.join(LAYOUTS)}."
        )
    return [name for name in LAYOUTS if name in names]


def _files_of_two_folders(layout: Layout, name: str) -> Iterator[RKMError]:
    """Yield an error if one annotation file fits images in several folders."""
    owners: dict[str, str] = {}
    for image, files in layout.files.items() if not layout.documents else ():
        for file in files:
            other = owners.setdefault(file, image)
            if dirname(other) != dirname(image):
                yield RKMError(
                    f"The layout is ambiguous: {layout.tree.root / file} fits both {other!r} and "
                    f"{image!r}. Put it in a subfolder named as its image's is, or give "
                    f"{setting('layout', name)} if it belongs to both."
                )
                return
