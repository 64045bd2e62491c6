"""A set's images as one uint8 array of one shape, which is what a generative model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.io import decoding
from rkm.io.arrays import CHUNK_VALUES, MIN_SIDE, load_array
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet, Rows
from rkm.io.sources import as_image_set
from rkm.utils.errors import RKMError, can_set, parameter
from rkm.utils.memory import check_room
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

DEFAULT_SIDE = 64  # A step's time grows with the square of this, and ten codes hold little more.
GREY_TOLERANCE = 4  # Lossy formats may set a grey pixel's channels this many levels apart.
DECODED_SCALE = 8  # A JPEG may skip detail, as long as it stays this many times too large.

Shape = tuple[int, int, int]  # height, width, colours


@dataclass
class Resized:
    """The readable images of a set, stretched to one shape."""

    images: np.ndarray  # uint8 (N, H, W, C)
    image_set: ImageSet  # the whole set, with its unreadable images
    rows: np.ndarray  # the row of `image_set` that each of `images` came from
    notes: list[str]  # what resizing has changed, beyond the size

    @property
    def names(self) -> list[str]:
        return [self.image_set.names[row] for row in self.rows]

    @property
    def unreadable(self) -> dict[str, str]:
        """The name and the cause of each image that was left out."""
        causes = self.image_set.unreadable
        return {self.image_set.names[row]: causes[row] for row in sorted(causes)}

    @property
    def bit_depth(self) -> int | None:
        return self.image_set.bit_depth

    @property
    def source(self) -> Path | None:
        return self.image_set.source

    @property
    def resized(self) -> int:
        """How many of the images had another size."""
        return int((self.image_set.sizes[self.rows] != self.images.shape[2:0:-1]).any(1).sum())

    @property
    def shrunk(self) -> int:
        """How many of the images had more pixels."""
        _, height, width, _ = self.images.shape
        return int((self.image_set.sizes[self.rows].prod(1) > height * width).sum())

    def originals(self, rows: np.ndarray | None = None) -> ImageSet:
        """Return these rows of `images`, by default all, as they were before resizing."""
        chosen = self.rows if rows is None else self.rows[rows]
        if rows is None and len(chosen) == len(self.image_set):
            return self.image_set
        return self.image_set.take(chosen)

    def describe(self) -> str:
        count, height, width, colours = self.images.shape
        how = f"{self.resized:,} stretched to that size" if self.resized else "none resized"
        kind = "grey" if colours == 1 else "colour"
        return f"{plural(count, 'image')} as {width}×{height} {kind} ({how})"

    def warnings(self) -> list[str]:
        """Return all that the user should be told, the notes of `image_set` included."""
        return [*self.image_set.notes, *self.own_warnings()]

    def own_warnings(self) -> list[str]:
        """Return what resizing has left out or changed."""
        if not self.unreadable:
            return self.notes
        name, cause = next(iter(self.unreadable.items()))
        count = plural(len(self.unreadable), "unreadable file")
        return [f"Left out {count}, such as {name!r}: {cause}.", *self.notes]


def resize(images: ImageSet, side: int | None = None, shape: Shape | None = None) -> Resized:
    """Stretch the images to a model's `shape`, or else to one whose longer edge is `side`.

    Without either, they keep their median size, shrunk to at most DEFAULT_SIDE. An image that
    cannot be decoded is left out, and recorded in `images.unreadable`.
    """
    rows = np.array([row for row in range(len(images)) if row not in images.unreadable], int)
    if shape:
        height, width = shape[:2]
    else:
        height, width = choose_size(images.sizes[rows, ::-1].tolist() or [(1, 1)], side)
    if isinstance(images, Rows) and images.images.shape[1:] in [(height, width, n) for n in (1, 3)]:
        pixels = images.images[rows] if images.unreadable else images.images
    else:
        pixels, rows = _decode_all(images, rows, height, width)
    resized = Resized(pixels, images, rows, [])
    if not len(rows):
        message = (
            f"{images.source or 'The set'} holds no readable image. Give PNG, JPEG or TIFF files."
        )
        raise RKMError(" ".join([message, *resized.warnings()]))
    _set_colours(resized, shape[2] if shape else None)
    return resized


def unchanged(images: Rows) -> Resized:
    """Return an array as it is, with its size and all its channels."""
    return Resized(images.images, images, np.arange(len(images)), [])


def read_images(
    source: Path, side: int | None = None, shape: Shape | None = None, bit_depth: int | None = None
) -> Resized:
    """List a folder, .npy or .npz, and `resize` its images."""
    return resize(as_image_set(source, bit_depth), side, shape)


def originals_of(source: Path, names: list[str]) -> list[Path] | np.ndarray:
    """Return the named images of a folder as paths, or those of an array file as an array."""
    if source.is_dir():
        return [source / name for name in names]
    array, rows = load_array(source), np.array(names, int)
    is_whole = np.array_equal(rows, np.arange(len(array)))
    return array if is_whole else array[rows]  # The whole array stays on disk until it is read.


def choose_size(sizes: Sequence[tuple[int, int]], side: int | None) -> tuple[int, int]:
    """Return the (height, width) of the median aspect ratio whose longer edge is `side`."""
    edges = np.array(sizes)
    side = side or min(DEFAULT_SIDE, round(np.median(edges.max(1))))
    aspect = np.exp(np.median(np.log(edges[:, 0] / edges[:, 1])))
    height, width = (side, side / aspect) if aspect >= 1 else (side * aspect, side)
    return max(MIN_SIDE, round(height)), max(MIN_SIDE, round(width))


def _decode_all(
    images: ImageSet, rows: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB pixels of those of the rows that can be decoded, and which rows they are."""

    def decode(row: int) -> np.ndarray | str:
        try:
            with images.open(row, DECODED_SCALE * max(height, width)) as opened:
                return decoding.resized_rgb(opened.image, height, width)
        except (Unreadable, NotAnImage) as error:
            return str(error) or "it is no image file"  # The error itself would hold the pixels.

    what = f"to hold {plural(len(rows), 'image')} at {width}×{height}"
    smaller = f", or a smaller {parameter('size')}" if can_set("size") else ""
    check_room(len(rows) * height * width * 3, what, f"Use fewer images{smaller}.")
    pixels = np.empty((len(rows), height, width, 3), np.uint8)
    decoded: list[int] = []
    with decoding.own_limits(), thread_pool() as pool:  # Pillow works outside the GIL.
        results = pool.imap(decode, rows.tolist())
        shown = progress("read", len(rows), "image", iterable=results, delay=1, leave=False)
        for row, result in zip(rows.tolist(), shown, strict=True):
            if isinstance(result, str):
                images.unreadable[row] = result
            else:
                pixels[len(decoded)] = result
                decoded.append(row)
    return pixels[: len(decoded)], np.array(decoded, int)


def _set_colours(resized: Resized, colours: int | None) -> None:
    """Make the images grey if the model is or, without a model, if they all look grey."""
    images = resized.images
    if images.shape[3] == 1:
        resized.images = images.repeat(3, axis=3) if colours == 3 else images
        return
    if colours == 3:
        return
    coloured = 0
    for image in images:
        coloured += int(np.abs(np.diff(image.astype(np.int16))).max() > GREY_TOLERANCE)
        if coloured and colours is None:
            return
    if coloured:
        resized.notes.append(f"Turned {plural(coloured, 'colour image')} grey, like the model.")
    grey = np.empty((*images.shape[:3], 1), np.uint8)
    step = max(1, CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        rows = slice(start, start + step)
        column = Image.fromarray(images[rows].reshape(-1, *images.shape[2:]))
        grey[rows] = np.asarray(column.convert("L")).reshape(grey[rows].shape)
    resized.images = grey
