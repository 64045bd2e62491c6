"""The cards of a report, and the images on them at a size where a fault can be seen.

Every image is coded anew from its pixels, so nothing of a file's metadata reaches the page.
"""

import io
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from rkm.io.pages import data_url

SIDE = 384  # A panel is 256 pixels wide on the page. This is sharp on most dense screens too.
LARGE_SIDE = 640
TINY_SIDE = 128  # An image up to this size is stored without loss, and enlarged without smoothing.
TILE_SIDE = 96
MIN_CROPPED_SIDE = 160  # Even a phone shows all the pixels of an image up to this size.
# A close-up has this many pixels a side. That of a small photo has half, and is shown at double.
CLOSE_UP_SIDE, SMALL_PHOTO_SIDE = 256, 768
JPEG_GRID = 16  # A close-up starts on this grid, so that coding it adds no blocks of its own.
# The higher quality is for pixels that are seen one by one, and keeps their noise.
QUALITY, EXACT_QUALITY = 80, 95

Box = tuple[int, int, int, int]


class Panel(NamedTuple):
    """One image on a page. `fit` is its class in the style sheet, which says how it is scaled."""

    url: str
    caption: str
    fit: str


class Card(NamedTuple):
    """An image of the set on a page. Its texts are the user's own, and the template cleans them."""

    name: str
    panels: Sequence[Panel]
    reason: str = ""
    facts: Sequence[str] = ()  # such as its score and its size
    fate: str = ""  # what becomes of it, such as "Rejected"
    absence: str = ""  # why it has no panel


def whole(image: Image.Image, caption: str = "") -> Panel:
    """Return all of an image as a panel."""
    if max(image.size) <= TINY_SIDE:
        return Panel(_coded(image, None), caption, "tiny")
    quality = EXACT_QUALITY if max(image.size) <= MIN_CROPPED_SIDE else QUALITY
    return Panel(_coded(shrunk(image, SIDE), quality), caption, "whole")


def large(image: Image.Image, caption: str) -> Panel:
    """Return an image as a panel that takes the room of two, for what is drawn over it."""
    return Panel(_coded(shrunk(image, LARGE_SIDE), QUALITY), caption, "large")


def tile(image: Image.Image) -> Panel:
    """Return one of many small images, of which only the very smallest are stored without loss."""
    quality = None if max(image.size) <= TILE_SIDE // 2 else QUALITY
    return Panel(_coded(shrunk(image, TILE_SIDE), quality), "", "tiny")


def with_close_up(image: Image.Image) -> list[Panel]:
    """Return the whole image and, since shrinking hides noise, blur and blocks, a marked part."""
    if max(image.size) <= MIN_CROPPED_SIDE:
        return [whole(image)]
    is_small = max(image.size) <= SMALL_PHOTO_SIDE
    box = _most_detailed_part(image, CLOSE_UP_SIDE // 2 if is_small else CLOSE_UP_SIDE)
    url = _coded(image.crop(box), EXACT_QUALITY)
    close_up = Panel(url, "Close-up, at full resolution", "tiny" if is_small else "actual")

    overview = shrunk(image, SIDE).convert("RGB")
    scale = max(overview.size) / max(image.size)
    left, top, right, bottom = (round(edge * scale) for edge in box)
    pen = ImageDraw.Draw(overview)
    pen.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline="black")
    pen.rectangle((left - 1, top - 1, right, bottom), outline="white")
    return [Panel(_coded(overview, QUALITY), "Whole image", "whole"), close_up]


def shrunk(image: Image.Image, side: int) -> Image.Image:
    """Return a copy whose longer edge has at most `side` pixels."""
    copy = image.copy()
    copy.thumbnail((side, side))
    return copy


def _most_detailed_part(image: Image.Image, side: int) -> Box:
    """Return the part with the strongest edges: if that is blurred, then so is the image.

    The candidates keep away from the border, where a frame or a caption would win.
    """

    def starts(length: int) -> list[int]:
        room = max(0, length - side)
        return [int(room * share) // JPEG_GRID * JPEG_GRID for share in (0.5, 0.35, 0.65, 0.2, 0.8)]

    def detail(box: Box) -> float:
        grey = np.asarray(image.crop(box).convert("L"), float)
        return sum(np.abs(np.diff(grey, axis=axis)).sum() for axis in (0, 1))

    boxes = [
        (left, top, min(left + side, image.width), min(top + side, image.height))
        for left, top in product(starts(image.width), starts(image.height))
    ]
    return max(boxes, key=detail)


def _coded(image: Image.Image, quality: int | None) -> str:
    """Return the address of a JPEG of this quality or, without one, of a PNG."""
    bare = Image.frombytes(image.mode, image.size, image.tobytes())
    file = io.BytesIO()
    if quality is None:
        bare.save(file, "PNG")
        return data_url(file)
    subsampling = "4:4:4" if quality == EXACT_QUALITY else "4:2:0"
    bare.save(file, "JPEG", quality=quality, subsampling=subsampling)
    return data_url(file, "jpeg")
