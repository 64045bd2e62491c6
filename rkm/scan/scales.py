"""An image of any size as two small ones: an overview, and a close-up of its own pixels."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from rkm.corruptions import Corruption
from rkm.corruptions.operations import recompress
from rkm.io.formats.opening import JpegTables
from rkm.io.image_set import ImageSet
from rkm.scan.texture import MIN_SIDE

MAX_SIDE = 640  # Images up to this size are kept whole. More costs time, and shows little more.
TILES, TILE = 4, 128  # A close-up has this many tiles along each side, of this many pixels.
JPEG_GRID = 16


class Scales(NamedTuple):
    """Both images are RGB."""

    overview: Image.Image
    close_up: Image.Image  # For a small image, this is the overview itself.
    jpeg_tables: JpegTables | None = None  # that the file was saved with

    @classmethod
    def of(cls, image: Image.Image, jpeg_tables: JpegTables | None = None) -> "Scales":
        overview = _overview(image, image.size)
        close_up = overview if max(image.size) <= MAX_SIDE else _measurable(_mosaic(image))
        return cls(overview, close_up, jpeg_tables)

    def corrupted(self, corruption: Corruption, seed: int) -> "Scales":
        """Return the scales as if the image had been corrupted, and then saved as it was before."""

        def corrupt(image: Image.Image) -> Image.Image:
            result = corruption(image, np.random.default_rng(seed))
            return result.convert("L").convert("RGB") if _is_grey(image) else result

        close_up = corrupt(self.close_up)
        if self.jpeg_tables:
            close_up = recompress(close_up, qtables=self.jpeg_tables)
        if self.overview is self.close_up:
            return Scales(close_up, close_up)
        return Scales(self.overview if corruption.fine else corrupt(self.overview), close_up)


def read_scales(images: ImageSet, row: int) -> tuple[Scales, tuple[int, int]]:
    """Return the scales of one image, and its own width and height. This may raise Unreadable."""
    with images.open(row) as opened:
        return Scales.of(opened.image, opened.jpeg_tables), opened.size


def read_overview(images: ImageSet, row: int) -> Image.Image:
    """Return the overview of `read_scales`, or one very like it that is quicker to decode."""
    with images.open(row, MAX_SIDE) as opened:
        return _overview(opened.image, opened.size)


def _overview(image: Image.Image, own_size: tuple[int, int]) -> Image.Image:
    """Shrink an image to at most MAX_SIDE. It may have been decoded at less than its own size."""
    if max(own_size) <= MAX_SIDE:
        return _measurable(image)
    width, height = (max(1, side * MAX_SIDE // max(own_size)) for side in own_size)
    return _measurable(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))


def _mosaic(image: Image.Image) -> Image.Image:
    """Join evenly spread tiles. They start on JPEG's grid, so that its blocks stay in step."""

    def tile_bounds(length: int) -> list[tuple[int, int]]:
        if length <= TILES * TILE:
            return [(0, length)]
        starts = (np.arange(TILES) + 0.5) * length / TILES - TILE / 2
        starts = (starts // JPEG_GRID * JPEG_GRID).astype(int)
        return [(start, start + TILE) for start in starts.tolist()]

    across = tile_bounds(image.width)
    rows = [
        np.hstack([np.asarray(image.crop((left, top, right, bottom))) for left, right in across])
        for top, bottom in tile_bounds(image.height)
    ]
    return Image.fromarray(np.vstack(rows))


def _measurable(image: Image.Image) -> Image.Image:
    """Return an RGB copy, enlarged by whole factors if it is too small for the texture features."""
    width, height = (side * math.ceil(MIN_SIDE / side) for side in image.size)
    return image.resize((width, height), Image.Resampling.NEAREST).convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    red, green, blue = (band.tobytes() for band in image.split())
    return red == green == blue
