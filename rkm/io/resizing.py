"""A user's folder, .npy or .npz, as named images of one shape."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.arrays import CHUNK_VALUES, MIN_SIDE, as_images, check_full_range, load_array, row_names
from rkm.io.bit_depth import choose_depth
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.listing import list_files, skipped_note
from rkm.training.sharing import empty_images
from rkm.utils.errors import RKMError, can_set, parameter
from rkm.utils.memory import check_room
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

DEFAULT_SIDE = 64  # a step's time grows with its square, and ten codes hold little more
GREY_TOLERANCE = 4  # levels by which lossy formats may set a grey pixel's channels apart

Shape = tuple[int, int, int]  # height, width, colours
Result = TypeVar("Result")


@dataclass
class Collection:
    images: np.ndarray  # uint8 (N, H, W, C)
    names: list[str]  # paths relative to the folder, or the row numbers of an array
    resized: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)  # name to cause
    notes: list[str] = field(default_factory=list)  # all else that was left out or changed
    source: Path | None = None
    shrunk: int = 0  # of the resized, those that had more pixels
    bit_depth: int | None = None  # that 16-bit files were read at, where they declare none

    def describe(self) -> str:
        count, height, width, colours = self.images.shape
        how = f"{self.resized:,} stretched to that size" if self.resized else "none resized"
        kind = "grey" if colours == 1 else "colour"
        return f"{plural(count, 'image')} as {width}×{height} {kind} ({how})"

    def originals(self, rows: np.ndarray | None = None) -> list[Path] | np.ndarray:
        """These images, by default all, as they were before resizing: paths, or an array."""
        assert self.source is not None
        names = self.names if rows is None else [self.names[row] for row in rows]
        return originals_of(self.source, names)

    def warnings(self) -> list[str]:
        if not self.unreadable:
            return self.notes
        name, cause = next(iter(self.unreadable.items()))
        count = plural(len(self.unreadable), "unreadable file")
        return [f"Left out {count}, such as {name!r}: {cause}.", *self.notes]


def read_images(
    source: Path, side: int | None = None, shape: Shape | None = None, bit_depth: int | None = None
) -> Collection:
    """Read at a model's `shape`, or else choose one whose longer edge is `side`.

    Without either, images keep their median size, shrunk to at most DEFAULT_SIDE.
    """
    if not source.exists():
        raise RKMError(f"{source} does not exist. Give a folder of images, a .npy or a .npz file.")
    with decoding.own_limits():
        if source.is_dir():
            collection = _read_folder(source, side, shape, bit_depth)
        else:
            collection = _read_array(source, side, shape)
    collection.source = source
    _set_colours(collection, shape[2] if shape else None)
    return collection


def originals_of(source: Path, names: list[str]) -> list[Path] | np.ndarray:
    if source.is_dir():
        return [source / name for name in names]
    array, rows = load_array(source), np.array(names, int)
    return array if np.array_equal(rows, np.arange(len(array))) else array[rows]  # unread if whole


def choose_size(sizes: Sequence[tuple[int, int]], side: int | None) -> tuple[int, int]:
    """The median aspect ratio, with the longer edge at `side`."""
    edges = np.array(sizes)
    side = side or min(DEFAULT_SIDE, round(np.median(edges.max(1))))
    aspect = np.exp(np.median(np.log(edges[:, 0] / edges[:, 1])))
    height, width = (side, side / aspect) if aspect >= 1 else (side * aspect, side)
    return max(MIN_SIDE, round(height)), max(MIN_SIDE, round(width))


def _read_folder(
    folder: Path, side: int | None, shape: Shape | None, bit_depth: int | None
) -> Collection:
    unreadable: dict[str, str] = {}
    others: list[str] = []
    notes: list[str] = []

    def each(
        task: Callable[[Path], Result], names: list[str], label: str
    ) -> Iterator[tuple[str, Result]]:
        def attempt(name: str) -> Result | Exception:
            try:
                return task(folder / name)
            except (Unreadable, NotAnImage) as error:
                return type(error)(str(error))  # without the traceback, which holds the pixels

        with thread_pool() as pool:  # Pillow decodes and resizes outside the GIL
            results = pool.imap(attempt, names)
            outcomes = progress(label, len(names), "file", iterable=results, delay=1, leave=False)
            for name, outcome in zip(names, outcomes, strict=True):
                if isinstance(outcome, NotAnImage):
                    others.append(name)
                elif isinstance(outcome, Exception):
                    unreadable[name] = str(outcome)
                else:
                    yield name, outcome

    headers = dict(each(decoding.header, list_files(folder, unreadable, notes), "list"))
    sizes = {name: header.size for name, header in headers.items()}
    height, width = shape[:2] if shape else choose_size(list(sizes.values()) or [(1, 1)], side)
    images = _room_for(len(sizes), height, width)
    deep = [folder / name for name, header in headers.items() if header.deep]
    bit_depth, about_depth = choose_depth(deep, bit_depth)
    read = partial(decoding.decode, height=height, width=width, bit_depth=bit_depth)
    names: list[str] = []
    multiframe = 0
    for name, decoded in each(read, [*sizes], "read"):
        images[len(names)] = decoded.pixels
        names.append(name)
        multiframe += decoded.has_more_frames

    resized = sum(sizes[name] != (height, width) for name in names)
    collection = Collection(images[: len(names)], names, resized, dict(sorted(unreadable.items())))
    collection.shrunk = sum(math.prod(sizes[name]) > height * width for name in names)
    collection.notes, collection.bit_depth = notes + about_depth, bit_depth
    if others:
        collection.notes.append(skipped_note(others))
    if multiframe:
        collection.notes.append(f"Read only the first frame of {plural(multiframe, 'file')}.")
    if not names:
        message = f"{folder} holds no readable image. Give a folder of PNG, JPEG or TIFF files."
        raise RKMError(" ".join([message, *collection.warnings()]))
    return collection


def _room_for(count: int, height: int, width: int) -> np.ndarray:
    what = f"to hold {plural(count, 'image')} at {width}×{height}"
    smaller = f", or a smaller {parameter('size')}" if can_set("size") else ""
    check_room(count * height * width * 3, what, f"Use fewer images{smaller}.")
    return empty_images((count, height, width, 3))


def _read_array(path: Path, side: int | None, shape: Shape | None) -> Collection:
    images = as_images(load_array(path))
    check_full_range(images)
    height, width = shape[:2] if shape else choose_size([images.shape[1:3]], side)
    resized = len(images) * (images.shape[1:3] != (height, width))
    shrunk = len(images) * (math.prod(images.shape[1:3]) > height * width)
    if resized or images.shape[3] in (2, 4):
        originals, images = images, _room_for(len(images), height, width)
        for row, original in enumerate(originals):
            images[row] = decoding.resized_rgb(decoding.from_pixels(original), height, width)
    return Collection(images, row_names(len(images)), resized, shrunk=shrunk)


def _set_colours(collection: Collection, colours: int | None) -> None:
    """Grey if the model is or, without a model, if every image is, however it was saved."""
    images = collection.images
    if images.shape[3] == 1:
        collection.images = images.repeat(3, axis=3) if colours == 3 else images
        return
    if colours == 3:
        return
    coloured = 0
    for image in images:
        coloured += int(np.abs(np.diff(image.astype(np.int16))).max() > GREY_TOLERANCE)
        if coloured and colours is None:
            return
    if coloured:
        collection.notes.append(f"Turned {plural(coloured, 'colour image')} grey, like the model.")
    collection.images = grey = empty_images((*images.shape[:3], 1))
    step = max(1, CHUNK_VALUES // images[0].size)
    for rows in (slice(start, start + step) for start in range(0, len(images), step)):
        column = Image.fromarray(images[rows].reshape(-1, *images.shape[2:]))
        grey[rows] = np.asarray(column.convert("L")).reshape(grey[rows].shape)
