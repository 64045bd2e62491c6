"""The images and heat maps of a set, in a form that a browser can show.

These are the only bytes of the user's files that the server gives out.
"""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from rkm.io import decoding, tables
from rkm.io.bit_depth import DEPTHS, choose_depth
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.opening import upright
from rkm.io.formats.samples import FULL
from rkm.review.reviewed_set import ReviewedSet
from rkm.scan.table import HEAT_MAP_KEY
from rkm.utils.errors import RKMError
from rkm.utils.threads import thread_pool

THUMBNAIL_SIDE = 360  # This is a card's width in pixels on a dense screen.
# A file within these limits serves as its own thumbnail.
SMALL_FILE_SIDE = 1.5 * THUMBNAIL_SIDE
SMALL_FILE_BYTES = 300_000
MAX_LOSSLESS_SIDE = 128  # The thumbnail of an image with a shorter edge up to this is a PNG.
# The formats that every browser shows, with the bytes that their files start with.
BROWSER_FORMATS = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}


class Unavailable(Exception):
    """An image cannot be shown. The message says why, and what to do."""


class EncodedImage(NamedTuple):
    content: bytes | Path
    media_type: str


class Gallery:
    """The images of a reviewed set by their rows. Several threads may ask at once.

    `bit_depth` is that of 16-bit files which declare none. None shows them as the scan read them.
    """

    def __init__(self, reviewed: ReviewedSet, bit_depth: int | None) -> None:
        self.reviewed = reviewed
        self._root = reviewed.images.resolve()
        self._one_large_at_a_time = threading.Lock()
        self._bit_depth = bit_depth
        self._knows_depth = bit_depth is not None
        self._depth_lock = threading.Lock()

    def image(self, row: int, side: int | None) -> EncodedImage:
        """Return a thumbnail of about `side` pixels or, without a side, the image at full size."""
        if self.reviewed.array is not None:
            return _encode(self.decoded(row).image, side)
        path = self._file(row)
        with _explaining_failure():
            return self._read(path, side)

    def decoded(self, row: int, least_side: int | None = None) -> decoding.Opened:
        """Return the row's pixels as the scan saw them. See `ImageSet.open` for `least_side`."""
        if self.reviewed.array is not None:
            pixels = self.reviewed.array[int(self.reviewed.names[row])]
            image = decoding.as_shown(decoding.from_pixels(pixels))
            return decoding.Opened(image, image.size)
        path = self._file(row)
        with _explaining_failure():
            depth = self._depth_of_set() if _is_deep(path) else None
            with decoding.decoded(path, depth, least_side) as opened:
                return opened._replace(image=opened.image.copy())

    def heat_map(self, row: int) -> Path | None:
        """Return the row's heat map, or None if it has none.

        The file must carry this image's hash, so that a table cannot expose any other file.
        """
        table = self.reviewed.table
        image_hash = self.reviewed.hashes[row]
        if not (table.heat_maps[row] and image_hash):
            return None
        path = table.path.parent / table.heat_maps[row]
        with (
            suppress(Unreadable, NotAnImage),
            decoding.reading(path) as file,
            Image.open(file, formats=["PNG"]) as image,
        ):
            return path if image.info.get(HEAT_MAP_KEY) == image_hash else None
        return None

    def _file(self, row: int) -> Path:
        """Return the row's file, if it lies within the folder or has the hash in the table."""
        reviewed = self.reviewed
        if not (reviewed.present[row] and reviewed.file(row).is_file()):
            raise Unavailable(
                "This file is missing: it is not in the folder. Scan again to update the table."
            )
        path = reviewed.file(row)
        is_inside = path.resolve().is_relative_to(self._root)
        if not is_inside and (not reviewed.hashes[row] or reviewed.fault(row)):
            raise Unavailable(
                "This is a link out of the folder, and the table has no hash that matches it. "
                "Review a new table of `rkm scan`."
            )
        return path

    def _read(self, path: Path, side: int | None) -> EncodedImage:
        """Return the file itself where a browser shows that as the scan saw it, or else recode."""
        with decoding.opened(path) as source:
            is_small = (
                max(source.size) <= SMALL_FILE_SIDE and path.stat().st_size <= SMALL_FILE_BYTES
            )
            if (is_small or not side) and not source.deep and source.is_srgb():
                media_type = _browser_format(path)
                # Browsers reliably apply the EXIF orientation only to a JPEG.
                if media_type and (source.orientation == 1 or media_type == "image/jpeg"):
                    return EncodedImage(path.read_bytes() if is_small else path, media_type)
            depth = self._depth_of_set() if source.deep else None
            is_large = source.size[0] * source.size[1] > decoding.LARGE_PIXELS
            with self._one_large_at_a_time if is_large else nullcontext():
                image = decoding.as_shown(source.load(side), depth)
                return _encode(image, side, source.orientation)

    def _depth_of_set(self) -> int | None:
        """Return the depth that the scan read at. It is sought only once a file needs it."""
        with self._depth_lock:
            if not self._knows_depth:
                recorded = _recorded_depth(self.reviewed.table.path)
                self._bit_depth = recorded or choose_depth(self._deep_files(), None)[0]
                self._knows_depth = True
        return self._bit_depth

    def _deep_files(self) -> list[Path]:
        """Return the files with more than 8 bits a sample, in the order that the scan had them."""
        rows = np.flatnonzero(self.reviewed.present).tolist()
        paths = sorted(map(self.reviewed.file, rows), key=str)
        with thread_pool() as pool:
            deep = pool.map(_is_deep, paths)
        return [path for path, is_deep in zip(paths, deep, strict=True) if is_deep]


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except NotAnImage:
        raise Unavailable("This file is no image.") from None
    except Unreadable as error:
        raise Unavailable(f"This file cannot be shown: {error}.") from None


def _browser_format(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(12)
    for media_type, start in BROWSER_FORMATS.items():
        if re.match(start, head, re.DOTALL):
            return media_type
    return None


def _recorded_depth(table: Path) -> int | None:
    """Return the table's `bit_depth`. Only the table of a set with 16-bit files has that column."""
    with suppress(RKMError, OSError, ValueError), tables.open_sheet(table, ["bit_depth"]) as sheet:
        cells = (row[sheet.places["bit_depth"]] for _, row in sheet.rows)
        depth = float(next(filter(str.strip, cells), ""))
        return int(depth) if DEPTHS[0] <= depth <= FULL else None
    return None


def _is_deep(path: Path) -> bool:
    try:
        return decoding.header(path).deep
    except (Unreadable, NotAnImage):
        return False


def _encode(image: Image.Image, side: int | None, orientation: int = 1) -> EncodedImage:
    """Return the image upright and without loss, except that a photo's thumbnail is a JPEG."""
    kind = "jpeg" if side and min(image.size) > MAX_LOSSLESS_SIDE else "png"
    if side:
        image.thumbnail((side, side))
    file = io.BytesIO()
    upright(image, orientation).save(file, kind, quality=85, compress_level=1, icc_profile=None)
    return EncodedImage(file.getvalue(), f"image/{kind}")
