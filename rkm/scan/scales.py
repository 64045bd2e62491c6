"""A picture of any size as two small ones: the whole of it, and some of its own pixels."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.Image import Image as Picture

from rkm.corruptions import Corruption
from rkm.io.formats.opening import JpegTables
from rkm.io.image_set import ImageSet
from rkm.scan.texture import MIN_SIDE

MAX_SIDE = 640  # pictures up to this are kept whole; more costs time and shows little more
TILES, TILE = 4, 128  # of the close-up, along each side
JPEG_GRID = 16


class Scales(NamedTuple):
    overview: Picture
    close_up: Picture  # for a small picture, the overview itself
    jpeg_tables: JpegTables | None = None  # that the file was saved with

    @classmethod
    def of(cls, picture: Picture, jpeg_tables: JpegTables | None = None) -> "Scales":
        if max(picture.size) <= MAX_SIDE:
            whole = _at_least(picture)
            return cls(whole, whole, jpeg_tables)
        return cls(overview_of(picture, picture.size), _at_least(_mosaic(picture)), jpeg_tables)

    def spoiled(self, damage: Corruption, seed: int) -> "Scales":
        """As if the file had been spoiled, and then saved as it was before."""

        def spoil(picture: Picture) -> Picture:
            result = damage.apply(picture, np.random.default_rng(seed))
            return result.convert("L").convert("RGB") if _is_grey(picture) else result

        close_up = spoil(self.close_up)
        if self.jpeg_tables:
            close_up.save(file := io.BytesIO(), "JPEG", qtables=self.jpeg_tables)
            close_up = Image.open(file).convert("RGB")
        if self.overview is self.close_up:
            return Scales(close_up, close_up)
        return Scales(self.overview if damage.fine else spoil(self.overview), close_up)


def read_scales(images: ImageSet, row: int) -> tuple[Scales, tuple[int, int]]:
    """Return the scales of one image, and its own width and height. It may raise Unreadable."""
    with images.open(row) as opened:
        return Scales.of(opened.image, opened.jpeg_tables), opened.size


def read_overview(images: ImageSet, row: int) -> Image.Image:
    """Return the overview of `read_scales`, or one very like it that is quicker to decode."""
    with images.open(row, MAX_SIDE) as opened:
        return overview_of(opened.image, opened.size)


def overview_of(picture: Picture, own_size: tuple[int, int]) -> Picture:
    """The picture may have been decoded at less than its own size."""
    if max(own_size) <= MAX_SIDE:
        return _at_least(picture)
    width, height = (max(1, side * MAX_SIDE // max(own_size)) for side in own_size)
    return _at_least(picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))


def _mosaic(picture: Picture) -> Picture:
    """Evenly spread tiles, cut on JPEG's grid so that its blocks stay in step."""

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= TILES * TILE:
            return [(0, length)]
        starts = (np.arange(TILES) + 0.5) * length / TILES - TILE / 2
        return [(s, s + TILE) for s in (starts // JPEG_GRID * JPEG_GRID).astype(int).tolist()]

    across = spans(picture.width)
    rows = [
        np.hstack([np.asarray(picture.crop((left, top, right, bottom))) for left, right in across])
        for top, bottom in spans(picture.height)
    ]
    return Image.fromarray(np.vstack(rows))


def _at_least(picture: Picture) -> Picture:
    """An RGB copy that is large enough to measure."""
    width, height = (side * -(-MIN_SIDE // side) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.NEAREST).convert("RGB")


def _is_grey(picture: Picture) -> bool:
    red, green, blue = (band.tobytes() for band in picture.split())
    return red == green == blue
