"""The only bytes of the user's that the server gives out: images and heat maps, by their row."""

import io
import re
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from rkm.io import decoding, tables
from rkm.io.bit_depth import DEPTHS, choose_depth
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.opening import upright
from rkm.io.formats.samples import FULL
from rkm.io.names import MISSING
from rkm.review.reviewed_set import ReviewedSet
from rkm.scan.columns import HEAT_MAP_KEY
from rkm.utils.errors import RKMError
from rkm.utils.threads import thread_pool

THUMBNAIL = 360  # pixels; a card's width on a dense screen
SMALL_FILE = 300_000  # bytes; such a file, if hardly larger than a thumbnail, serves as one
IN_BROWSERS = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}


class Unavailable(Exception):
    """The message says why there is no picture, and what to do."""


class Picture(NamedTuple):
    content: bytes | Path
    media_type: str


class Gallery:
    def __init__(self, audit: ReviewedSet, bit_depth: int | None) -> None:
        self.audit, self.bit_depth = audit, bit_depth
        self._root = audit.images.resolve()
        self._one_large_at_a_time = threading.Lock()
        self._finding_depth = threading.Lock()
        self._knows_depth = bit_depth is not None

    def picture(self, row: int, side: int | None) -> Picture:
        """About `side` pixels long, or else the original, recoded if no browser reads it."""
        if self.audit.array is not None:
            image = decoding.from_pixels(self.audit.array[int(self.audit.names[row])])
            return _coded(decoding.as_shown(image), side)
        path = self._file(row)
        try:
            return self._of_file(path, side)
        except NotAnImage:
            raise Unavailable("This file is no image.") from None
        except Unreadable as error:
            raise Unavailable(f"This file cannot be shown: {error}.") from None

    def heat_map(self, row: int) -> Path | None:
        """Only a file that says it is this very image's, so a table cannot name any other."""
        table = self.audit.table
        path, wanted = table.path.parent / table.heat_maps[row], table.hashes[row].decode()
        if not (table.heat_maps[row] and wanted):
            return None
        with (
            suppress(Unreadable, NotAnImage),
            decoding.reading(path) as file,
            Image.open(file, formats=["PNG"]) as image,
        ):
            return path if image.info.get(HEAT_MAP_KEY) == wanted else None
        return None

    def _file(self, row: int) -> Path:
        audit = self.audit
        if not (audit.present[row] and (path := audit.file(row)).is_file()):
            raise Unavailable(
                f"This file is {MISSING}: it is not in the folder. Scan again to update the table."
            )
        inside = path.resolve().is_relative_to(self._root)
        if not inside and (not audit.table.hashes[row] or audit.fault(row)):
            raise Unavailable(
                "This is a link out of the folder, and the table has no hash that matches it. "
                "Review a new table of `rkm scan`."
            )
        return path

    def _of_file(self, path: Path, side: int | None) -> Picture:
        with decoding.opened(path) as source:
            small = max(source.size) <= 1.5 * THUMBNAIL and path.stat().st_size <= SMALL_FILE
            if (small or not side) and not source.deep and source.is_srgb():
                with path.open("rb") as file:
                    head = file.read(12)
                for kind, signature in IN_BROWSERS.items():
                    turns = source.orientation == 1 or kind == "image/jpeg"
                    if turns and re.match(signature, head, re.DOTALL):
                        return Picture(path.read_bytes() if small else path, kind)
            depth = self._depth_of_set() if source.deep else None
            large = source.size[0] * source.size[1] > decoding.LARGE_PIXELS
            with self._one_large_at_a_time if large else nullcontext():
                image = decoding.as_shown(source.load(side), depth)
                return _coded(image, side, source.orientation)

    def _depth_of_set(self) -> int | None:
        """The depth that the scan read at. It is sought only once a deep file is to be shown."""
        with self._finding_depth:
            if not self._knows_depth:
                recorded = _recorded_depth(self.audit.table.path)
                self.bit_depth = recorded or choose_depth(self._deep_files(), None)[0]
                self._knows_depth = True
        return self.bit_depth

    def _deep_files(self) -> list[Path]:
        """In the order of their names, as the scan had them."""
        paths = sorted(map(self.audit.file, np.flatnonzero(self.audit.present).tolist()), key=str)
        with thread_pool() as pool:
            deep = pool.map(_is_deep, paths)
        return [path for path, is_deep in zip(paths, deep, strict=True) if is_deep]


def _recorded_depth(table: Path) -> int | None:
    """From the column `bit_depth`, which only the table of a set with deep files has."""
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


def _coded(image: Image.Image, side: int | None, orientation: int = 1) -> Picture:
    """Lossless, but for the thumbnail of a photograph."""
    size, file = image.size, io.BytesIO()
    if side:
        image.thumbnail((side, side))
    kind = "jpeg" if side and min(size) > 128 else "png"
    upright(image, orientation).save(file, kind, quality=85, compress_level=1, icc_profile=None)
    return Picture(file.getvalue(), f"image/{kind}")
