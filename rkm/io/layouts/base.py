"""The interface of a layout, and the form in which all layouts give an image's annotation."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from typing import Any, ClassVar, NamedTuple

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.layouts.placement import Entry, Placement
from rkm.io.layouts.tree import Counterparts, Tree

Size = tuple[int, int]  # width and height
Box = tuple[float, float, float, float]  # left, top, right and bottom
# Rounding lets a box overhang its image. Ultralytics allows this share of a side, too.
OVERHANG = 0.01

MISSING = "missing annotation"
UNPARSABLE = "unparsable annotation"
NO_AREA = "box without area"
OUTSIDE = "box outside the image"
UNKNOWN_CLASS = "unknown class"
WRONG_SIZE = "wrong recorded size"
WRONG_MASK = "mask of another size"
TWO_SPLITS = "listed in two splits"


class Fault(NamedTuple):
    """One thing that is wrong with an image's annotation."""

    kind: str  # one of the constants above
    detail: str  # the file and the place in it

    def __str__(self) -> str:
        return f"{self.kind} ({self.detail})"


class Shape(NamedTuple):
    """An annotated object. Its coordinates are shares of the image's width and height."""

    label: str
    box: Box
    outlines: Sequence[Sequence[float]] = ()  # each as x, y, x, y, …
    run_lengths: dict[str, Any] | None = None  # its mask, as COCO encodes one
    is_faulty: bool = False


@dataclass
class Annotation:
    """All that a set records of one image. The layouts fill it in turn."""

    path: Path  # the image's own file
    size: Size  # as a viewer shows the image
    shapes: list[Shape] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    caption: str = ""
    faults: list[Fault] = field(default_factory=list)
    # The EXIF orientation that makes the annotation upright, if it was made on the stored pixels.
    orientation: int = 1

    def add_fault(self, kind: str, detail: str) -> None:
        self.faults.append(Fault(kind, detail))

    def check_size(self, recorded: Sequence[float], place: str, kind: str = WRONG_SIZE) -> Size:
        """Compare a recorded size with the image's, and return the one that boxes refer to."""
        width, height = self.size
        if tuple(recorded) == self.size:
            return self.size
        if tuple(recorded) == (height, width):
            try:
                with decoding.opened(self.path) as source:
                    if source.size == (height, width):
                        self.orientation = source.orientation
                        return source.size
            except (Unreadable, NotAnImage):
                pass
        self.add_fault(kind, f"{place} has {recorded[0]:g}×{recorded[1]:g} for {width}×{height}")
        return self.size

    def add_shape(self, shape: Shape, place: str, is_known_class: bool) -> None:
        """Add an object, and the faults that it has."""
        left, top, right, bottom = shape.box
        margin_x, margin_y = (max(OVERHANG, 1 / side) for side in self.size)
        count = len(self.faults)
        if not (right > left and bottom > top):
            self.add_fault(NO_AREA, place)
        elif max(-left, right - 1) > margin_x or max(-top, bottom - 1) > margin_y:
            self.add_fault(OUTSIDE, place)
        if not is_known_class:
            self.add_fault(UNKNOWN_CLASS, f"{shape.label[:50]} in {place}")
        self.shapes.append(shape._replace(is_faulty=len(self.faults) > count))


class Layout(ABC):
    """One way to store annotations. It is empty, and so false, for a set that does not use it.

    All names are those of the tree. The constructor raises RKMError for a broken file that concerns
    many images. `is_chosen` says that the user has named this layout, which settles any doubt.
    """

    TITLE: ClassVar[str]
    HAS_BOXES: ClassVar[bool] = False
    EXPECTED: ClassVar[str] = ""  # what an image lacks if it has no annotation, where that is wrong

    def __init__(self, tree: Tree, is_chosen: bool) -> None:
        self.tree = tree
        self.files: dict[str, list[str]] = {}  # each image's own files, such as its mask
        # The image of each entry in a file that lists many, or None where the set lacks it.
        self.documents: dict[str, list[str | None]] = {}
        self.settings: list[str] = []  # the files that list no image, and that `export` rewrites
        self.orphans: list[str] = []  # the files whose images the set lacks
        self.unmatched: list[str] = []  # the other annotations that have no image, by their places
        self.caches: list[str] = []  # A trainer made these from the set as it was.
        self.splits_by_lists = False  # whether a new split leaves the images in their folders
        self.splits: dict[str, str] = {}  # each image's, unless the documents' names tell them
        self.unlabelled: set[str] = set()  # the images that it lists, and has no labels for
        self.labels: dict[str, str] = {}  # each image's class, if the layout gives one
        self.image_folders: set[str] = set()  # Neither these nor those above them are classes.
        self.notes: list[str] = []  # sentences for the user
        self.find(is_chosen)

    def __bool__(self) -> bool:
        return bool(self.files or self.documents or self.settings)

    @abstractmethod
    def find(self, is_chosen: bool) -> None:
        """Fill in the attributes from the tree's unclaimed files."""

    def read(self, image: str, annotation: Annotation) -> None:  # noqa: B027, as some never do
        """Add what this layout records of an image, and what is wrong with that."""

    def export(self, placement: Placement) -> dict[str, bytes]:
        """Return the content of each file that an export cannot just copy, by its new name."""
        return {}

    def add_files(self, counterparts: Counterparts) -> None:
        for file, images in counterparts.images.items():
            for image in images:
                self.files.setdefault(image, []).append(file)
        self.orphans += counterparts.orphans

    def claimed(self) -> set[str]:
        """Return all the files that belong to this layout."""
        own = (file for files in self.files.values() for file in files)
        return {*own, *self.documents, *self.settings, *self.orphans, *self.caches}

    @cached_property
    def annotated(self) -> Collection[str]:
        """The images that have a file or an entry."""
        listed = (image for images in self.documents.values() for image in images if image)
        return {*self.files, *listed}

    @cached_property
    def covered_folders(self) -> set[str]:
        """The folders in which any image is annotated. A test set often has no annotations."""
        return set(map(dirname, self.annotated))

    @cached_property
    def annotated_share(self) -> float:
        """The share of the covered folders' images that have an annotation."""
        return self.tree.share_of_their_folders(self.annotated)

    def lacks(self, image: str, min_share: float) -> bool:
        """Return whether the image has no annotation, though over this share of the others do."""
        is_expected = dirname(image) in self.covered_folders and self.annotated_share > min_share
        return bool(self.EXPECTED) and is_expected and image not in self.annotated

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        """Each image's entries in the documents."""
        entries = defaultdict(list)
        for document, images in self.documents.items():
            for number, image in enumerate(images):
                if image:
                    entries[image].append((document, number))
        return dict(entries)
