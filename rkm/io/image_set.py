"""`ImageSet`, the one form in which estimators and commands hold a user's images.

A set is lazy. It knows its images' names and sizes, and decodes an image only when asked to.
`rkm.io.sources.as_image_set` makes one from whatever the user gives.
"""

import hashlib
import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.arrays import row_names
from rkm.io.bit_depth import choose_depth
from rkm.io.content import Content, content_of, content_of_file
from rkm.io.decoding import Opened
from rkm.io.file_memory import recalled
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.labels import Folders, below_common_folder, numbered
from rkm.io.layouts.annotations import Annotations
from rkm.io.listing import links_to_follow
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

MAX_IMAGES = 2_000_000  # Each image takes about 6 kB of memory in a scan.


class ImageSet(ABC):
    """Named images at their own sizes. An image is addressed by its row, counted from 0."""

    names: list[str]  # paths as the user knows them, or row numbers
    sizes: np.ndarray  # (N, 2): each upright width and height, or zeros for an unreadable file

    def __init__(self, names: list[str], places: list[str] | None = None) -> None:
        check_count(len(names))
        self.names = names
        # The paths below the set's own folder, which give the images their classes and splits.
        self.places = places or [""] * len(names)
        self.folders = Folders(self.places)
        self.annotations = Annotations()
        self.given_labels: list[str] | None = None  # A data set's own labels replace the folders.
        self.source: Path | None = None  # the folder, .npy or .npz, if the set came from one
        self.unreadable: dict[int, str] = {}  # the cause for each row that has failed so far
        self.notes: list[str] = []  # what the user should be told of how the set was read
        self.deep: set[int] = set()  # the rows with more than 8 bits a sample
        self.bit_depth: int | None = None  # the depth of those that do not declare their own

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def hashes(self) -> list[str]:
        """The SHA-256 of each image's content. It is empty for a file that cannot be opened."""
        return [self._hash(row) for row in range(len(self))]

    def annotate(self, annotations: Annotations) -> None:
        """Attach what the set's folder records of its images, which may give classes and splits."""
        self.annotations = annotations
        if annotations:
            self.folders = annotations.folders(self.places)
        if annotations.labels:
            self.given_labels = [annotations.labels.get(name, "") for name in self.names]

    def take(self, rows: np.ndarray) -> Self:
        """Return a set of only these rows, in this order. Its folders keep their roles."""
        part, old_rows = copy(self), rows.tolist()
        part.names = [self.names[row] for row in old_rows]
        part.places = [self.places[row] for row in old_rows]
        part.sizes = self.sizes[rows]
        if "hashes" in vars(self):
            part.hashes = [self.hashes[row] for row in old_rows]
        if self.given_labels:
            part.given_labels = [self.given_labels[row] for row in old_rows]
        part.unreadable = {
            new: self.unreadable[old] for new, old in enumerate(old_rows) if old in self.unreadable
        }
        part.deep = {new for new, old in enumerate(old_rows) if old in self.deep}
        return part

    def labels(self) -> list[str]:
        """Return each image's class, or an empty string if it has none."""
        if self.given_labels:
            return list(self.given_labels)
        return [sys.intern(self.folders.label_of(place)) for place in self.places]

    def class_numbers(self) -> np.ndarray:
        """Return each image's class as its place among the sorted classes."""
        return numbered(self.labels())[1]

    def identity(self, row: int) -> str:
        """Return a key that two images share only if they decode to the same pixels."""
        return self.hashes[row] + (f"@{self.bit_depth}" if row in self.deep else "")

    def path(self, row: int) -> Path | None:
        """Return the image's file, or None if it has none."""
        return None

    def stored_size(self, row: int) -> int:
        """Return the size of the image's file in bytes, or 0 if it has none."""
        return 0

    def location(self, row: int) -> tuple[str, int]:
        """Return where the image lies once links are followed, and how many links lead there."""
        return self.names[row], 0

    def encoding(self, row: int) -> str:
        """Return a key shared by files that one camera or program may have saved alike."""
        return ""

    @abstractmethod
    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        """Decode one image as a viewer would show it. This may raise Unreadable.

        With `least_side`, the image may come smaller than it is, but no edge is shorter than that.
        """

    @abstractmethod
    def content(self, row: int) -> Content:
        """Describe what `open` does not show, such as further frames. This may raise Unreadable."""

    def copy(self, row: int, target: Path) -> None:
        """Write an image file that decodes to the very same pixels."""
        with decoding.own_limits(), self.open(row) as opened:
            opened.image.save(target, "PNG")

    @abstractmethod
    def _hash(self, row: int) -> str: ...


class Inspected(NamedTuple):
    """What is known of a file before its pixels are decoded."""

    digest: str
    fault: str | None  # why it is unreadable, if its header shows that already
    size: tuple[int, int] = (0, 0)
    deep: bool = False
    has_more_frames: bool = False


class Files(ImageSet):
    """Image files: those below a folder or, if `listed`, those whose paths the user gave."""

    def __init__(
        self,
        folder: Path,
        names: list[str],
        files: list[Inspected],
        bit_depth: int | None,
        listed: bool = False,
    ) -> None:
        super().__init__(names, below_common_folder(names) if listed else names)
        self.folder, self.listed = folder, listed
        self.source = None if listed else folder
        self.hashes = [file.digest for file in files]
        self.sizes = np.array([file.size for file in files])
        self.unreadable = {row: file.fault for row, file in enumerate(files) if file.fault}
        self.deep = {row for row, file in enumerate(files) if file.deep}
        deep_files = [self.path(row) for row in sorted(self.deep)]
        self.bit_depth, self.notes = choose_depth(deep_files, bit_depth)
        animated = sum(file.has_more_frames for file in files)
        if animated:
            self.notes.append(f"Read only the first frame of {plural(animated, 'file')}.")

    def path(self, row: int) -> Path:
        return self.folder / self.names[row]

    def stored_size(self, row: int) -> int:
        with suppress(OSError):
            return self.path(row).stat().st_size
        return 0

    def location(self, row: int) -> tuple[str, int]:
        return os.path.realpath(self.path(row)), links_to_follow(self.path(row))

    def encoding(self, row: int) -> str:
        path = self.path(row)
        with suppress(Unreadable, NotAnImage), decoding.own_limits(), decoding.opened(path) as file:
            return f"{path.suffix.lower()} {file.jpeg_tables}"
        return ""

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        return decoding.decoded(self.path(row), self.bit_depth, least_side)

    def content(self, row: int) -> Content:
        return content_of_file(self.path(row))

    def copy(self, row: int, target: Path) -> None:
        if row in self.deep:
            super().copy(row, target)  # Apart from its set, the file's depth could not be told.
        else:
            shutil.copyfile(self.path(row), target)

    def _hash(self, row: int) -> str:
        return self.hashes[row]


class Rows(ImageSet):
    """The rows of one uint8 array of shape (N, H, W, C), which may be a memory map."""

    def __init__(self, images: np.ndarray, has_channel_axis: bool = True) -> None:
        super().__init__(row_names(len(images)))
        self.images = images
        self.has_channel_axis = has_channel_axis  # False if the user gave (N, H, W)
        self.sizes = np.tile(images.shape[2:0:-1], (len(images), 1))

    def take(self, rows: np.ndarray) -> Self:
        part = super().take(rows)
        part.images = self.images[rows]
        return part

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        image: Image.Image = decoding.as_shown(decoding.from_pixels(self.images[row]))
        return nullcontext(Opened(image, image.size))

    def content(self, row: int) -> Content:
        return content_of(decoding.from_pixels(self.images[row]))

    def _hash(self, row: int) -> str:
        return pixel_hash(self.images[row])


def pixel_hash(pixels: np.ndarray) -> str:
    """Return the SHA-256 of one image's shape, (H, W, C), and values. Users' tables hold it."""
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def check_count(count: int) -> None:
    """Refuse a set that is too large to scan."""
    if count > MAX_IMAGES:
        raise RKMError(
            f"{count:,} images are past the limit of {MAX_IMAGES:,}. Scan them in parts."
        )


def inspect_files(folder: Path, names: Sequence[str]) -> list[Inspected | None]:
    """Hash each file and read its header. The result is None for a file that is no image."""

    def inspect(name: str) -> Inspected | None:
        try:
            with decoding.opened(folder / name) as source:
                found = Inspected("", None, source.upright_size, source.deep)
                found = found._replace(has_more_frames=source.has_more_frames())
        except NotAnImage:
            return None
        except Unreadable as error:
            found = Inspected("", str(error))
        try:
            with (folder / name).open("rb") as file:
                return found._replace(digest=hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            return Inspected("", error.strerror or str(error))

    def recall(name: str) -> Inspected | None:
        return recalled("header", folder / name, lambda: inspect(name), _is_sound)

    with decoding.own_limits(), thread_pool() as pool:
        results = pool.imap(recall, names, 16)
        return list(progress("list", len(names), "file", iterable=results, delay=1, leave=False))


def _is_sound(file: Inspected | None) -> bool:
    return file is not None and not file.fault
