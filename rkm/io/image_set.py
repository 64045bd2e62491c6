"""A user's images at their own sizes, opened one at a time: a folder, paths or an array."""

import hashlib
import os
import shutil
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.arrays import as_images, check_full_range, load_array, row_names
from rkm.io.bit_depth import choose_depth
from rkm.io.content import Content, content_of, content_of_file
from rkm.io.decoding import Opened
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.labels import Folders, below_common_folder, numbered
from rkm.io.listing import links_to_follow, list_files, skipped_note
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

MAX_IMAGES = 2_000_000  # at about 6 kB of memory each


class Inspected(NamedTuple):
    digest: str
    fault: str | None  # if the header shows one
    deep: bool = False
    has_more_frames: bool = False


class ImageSet(ABC):
    def __init__(self, names: list[str], places: list[str]) -> None:
        if len(names) > MAX_IMAGES:
            raise RKMError(
                f"{len(names):,} images are past the limit of {MAX_IMAGES:,}. Scan them in parts."
            )
        self.names, self.places = names, places  # the second are relative to the set's folder
        self.folders = Folders(places)
        self.hashes = [""] * len(names)  # SHA-256 of the content
        self.unreadable: dict[int, str] = {}  # row to cause, as far as is known
        self.notes: list[str] = []
        self.bit_depth: int | None = None  # that 16-bit files are read at, where they declare none

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: np.ndarray) -> Self:
        """The same set with only these rows, in this order. Folders keep their roles."""
        part, old_rows = copy(self), rows.tolist()
        part.names = [self.names[row] for row in old_rows]
        part.places = [self.places[row] for row in old_rows]
        part.hashes = [self.hashes[row] for row in old_rows]
        part.unreadable = {
            new: self.unreadable[old] for new, old in enumerate(old_rows) if old in self.unreadable
        }
        return part

    def labels(self) -> list[str]:
        return [sys.intern(self.folders.label_of(place)) for place in self.places]

    def class_numbers(self) -> np.ndarray:
        return numbered(self.labels())[1]

    def stored_size(self, row: int) -> int:
        """In bytes, where that differs among pictures of one size."""
        return 0

    def location(self, row: int) -> tuple[str, int]:
        """What holds the picture once links are followed, and how many links lead there."""
        return self.names[row], 0

    def encoding(self, row: int) -> str:
        """The same for pictures that one camera or program may have saved with one setting."""
        return ""

    def identity(self, row: int) -> str:
        """The same for two pictures only if they have the same pixels."""
        return self.hashes[row]

    def path(self, row: int) -> Path | None:
        """Return the image's file, or None if it has none."""
        return None

    @abstractmethod
    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        """Decode one image. It may raise Unreadable."""

    @abstractmethod
    def content(self, row: int) -> Content:
        """What it holds beyond the view of `open`. May raise Unreadable."""

    @abstractmethod
    def copy(self, row: int, target: Path) -> None:
        """Write an image file with the very same pixels."""


class Files(ImageSet):
    def __init__(
        self,
        folder: Path,
        names: list[str],
        outcomes: list[Inspected],
        bit_depth: int | None,
        listed: bool = False,
    ) -> None:
        super().__init__(names, below_common_folder(names) if listed else names)
        self.folder = folder
        self.listed = listed  # whether the names are the user's own paths, from anywhere
        self.hashes = [outcome.digest for outcome in outcomes]
        self.unreadable = {row: each.fault for row, each in enumerate(outcomes) if each.fault}
        self.deep = {row for row, outcome in enumerate(outcomes) if outcome.deep}
        deep = [folder / names[row] for row in sorted(self.deep)]
        self.bit_depth, self.notes = choose_depth(deep, bit_depth)
        if count := sum(outcome.has_more_frames for outcome in outcomes):
            self.notes.append(f"Read only the first frame of {plural(count, 'file')}.")

    def take(self, rows: np.ndarray) -> Self:
        part = super().take(rows)
        part.deep = {new for new, old in enumerate(rows.tolist()) if old in self.deep}
        return part

    def identity(self, row: int) -> str:
        return self.hashes[row] + (f"@{self.bit_depth}" if row in self.deep else "")

    def stored_size(self, row: int) -> int:
        with suppress(OSError):
            return (self.folder / self.names[row]).stat().st_size
        return 0

    def location(self, row: int) -> tuple[str, int]:
        path = self.folder / self.names[row]
        return os.path.realpath(path), links_to_follow(path)

    def encoding(self, row: int) -> str:
        path = self.folder / self.names[row]
        with suppress(Unreadable, NotAnImage), decoding.own_limits(), decoding.opened(path) as file:
            return f"{path.suffix.lower()} {file.jpeg_tables}"
        return ""

    def content(self, row: int) -> Content:
        return content_of_file(self.folder / self.names[row])

    def path(self, row: int) -> Path:
        return self.folder / self.names[row]

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        return decoding.decoded(self.path(row), self.bit_depth, least_side)

    def copy(self, row: int, target: Path) -> None:
        path = self.folder / self.names[row]
        if row not in self.deep:
            shutil.copyfile(path, target)
            return
        with decoding.own_limits(), decoding.decoded(path, self.bit_depth) as (picture, _, _):
            picture.save(target, "PNG")  # apart from its set, its depth could not be told


class Rows(ImageSet):
    def __init__(self, images: np.ndarray) -> None:
        super().__init__(row_names(len(images)), [""] * len(images))
        self.images, shape = images, repr(images.shape[1:]).encode()
        self.hashes = [hashlib.sha256(shape + image.tobytes()).hexdigest() for image in images]

    def take(self, rows: np.ndarray) -> Self:
        part = super().take(rows)
        part.images = self.images[rows]
        return part

    def open(self, row: int, least_side: int | None = None) -> AbstractContextManager[Opened]:
        image = self._picture(row)
        return nullcontext(Opened(image, image.size))

    def content(self, row: int) -> Content:
        return content_of(decoding.from_pixels(self.images[row]))

    def copy(self, row: int, target: Path) -> None:
        self._picture(row).save(target, "PNG")

    def _picture(self, row: int) -> Image.Image:
        return decoding.as_shown(decoding.from_pixels(self.images[row]))


def as_image_set(source: Any, bit_depth: int | None = None) -> ImageSet:
    """From the path of a folder, .npy or .npz, from the paths of image files, or from an array."""
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, str | os.PathLike):
        if not (path := Path(source)).exists():
            raise RKMError(
                f"{path} does not exist. Give a folder of images, a .npy or a .npz file."
            )
        if path.is_dir():
            return _from_folder(path, bit_depth)
        source = load_array(path)
    elif not hasattr(source, "shape") or len(source.shape) == 1:
        source = list(source)
        if all(isinstance(entry, str | os.PathLike) for entry in source):
            return _from_paths([os.fspath(entry) for entry in source], bit_depth)
    images = as_images(source)
    check_full_range(images)
    return Rows(images)


def announced(source: Any, bit_depth: int | None) -> ImageSet:
    """`as_pictures`, with its notes as warnings. Whoever made a `Pictures` has seen them."""
    pictures = as_image_set(source, bit_depth)
    for note in pictures.notes if pictures is not source else ():
        warnings.warn(note, stacklevel=3)
    return pictures


def _from_paths(names: list[str], bit_depth: int | None) -> Files:
    if not names:
        raise RKMError("The list of images is empty. Give at least one.")
    outcomes = _inspect(Path(), names)
    no_image = Inspected("", "it is no image file")
    return Files(Path(), names, [outcome or no_image for outcome in outcomes], bit_depth, True)


def _from_folder(folder: Path, bit_depth: int | None) -> Files:
    refused: dict[str, str] = {}
    notes: list[str] = []
    listed = list_files(folder, refused, notes)
    if len(listed) > MAX_IMAGES:
        raise RKMError(f"{folder} has over {MAX_IMAGES:,} files, the limit. Scan it in parts.")
    outcomes = dict(zip(listed, _inspect(folder, listed), strict=True))
    kept = {name: Inspected("", why) for name, why in refused.items()}
    kept |= {name: outcome for name, outcome in outcomes.items() if outcome}
    others = [name for name in listed if name not in kept]
    notes += [skipped_note(others)] if others else []
    if not kept:
        message = f"{folder} holds no image. Give a folder of PNG, JPEG or TIFF files."
        raise RKMError(" ".join([message, *notes]))
    files = Files(folder, sorted(kept), [kept[name] for name in sorted(kept)], bit_depth)
    files.notes += notes
    return files


def _inspect(folder: Path, names: Sequence[str]) -> list[Inspected | None]:
    """None for what is no image."""

    def inspect(name: str) -> Inspected | None:
        cause, deep, has_more_frames = None, False, False
        try:
            with decoding.opened(folder / name) as source:
                deep, has_more_frames = source.deep, source.has_more_frames()
        except NotAnImage:
            return None
        except Unreadable as error:
            cause = str(error)
        try:
            with (folder / name).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            return Inspected(digest, cause, deep, has_more_frames)
        except OSError as error:
            return Inspected("", error.strerror or str(error))

    with decoding.own_limits(), thread_pool() as pool:
        outcomes = pool.imap(inspect, names, 16)
        return list(progress("list", len(names), "file", iterable=outcomes, delay=1, leave=False))
