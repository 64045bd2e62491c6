"""Drawing an image's boxes, outlines and masks on a transparent sheet to lay over it."""

import colorsys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.Image import Resampling

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.formats.opening import upright
from rkm.io.layouts.base import Annotation, Shape, Size

Colour = tuple[int, int, int]
FAULTY: Colour = 255, 32, 32  # No class is drawn in red.
OPACITY = 100  # of a mask, out of 255
MIN_SIDE_FOR_TEXT = 200  # pixels
MAX_LABELS = 30  # More would hide the image. Faulty objects are always named.
MAX_CLASSES = 200  # A mask with more values is a matte, or was saved as a JPEG.


def overlay(annotation: Annotation, size: Size) -> Image.Image | None:
    """Return the annotation as an RGBA image of this size, or None if it has nothing to draw."""
    if not (annotation.shapes or annotation.masks):
        return None
    is_turned = annotation.orientation >= 5
    sheet = Image.new("RGBA", size[::-1] if is_turned else size)
    if annotation.masks:
        with suppress(Unreadable, NotAnImage):
            sheet = _coloured_mask(annotation.masks[0], sheet.size)
    for shape in annotation.shapes:
        _fill(sheet, shape)
    has_text = min(size) >= MIN_SIDE_FOR_TEXT and not is_turned
    for shape in sorted(annotation.shapes, key=lambda shape: shape.is_faulty):
        is_named = has_text and (shape.is_faulty or len(annotation.shapes) <= MAX_LABELS)
        _draw_box(sheet, shape, is_named)
    return upright(sheet, annotation.orientation)


def decode_run_lengths(encoded: dict[str, Any]) -> np.ndarray:
    """Return the boolean mask of COCO's `size` and `counts`, which run down the columns."""
    height, width = encoded["size"]
    counts = encoded["counts"]
    if isinstance(counts, str):
        counts = _decompressed(counts)
    if not 0 < height * width <= decoding.MAX_PIXELS or sum(counts) != height * width:
        raise ValueError("The runs do not fill the mask.")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T


def _decompressed(text: str) -> list[int]:
    """Read signed numbers of five bits a character. From the fourth on, each is a difference."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        value |= (bits & 0b11111) << shift
        shift += 5
        if not bits & 0b100000:
            value -= (1 << shift) if bits & 0b10000 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _colour(key: int) -> Colour:
    hue = 0.1 + 0.75 * (key * 0.618 % 1)  # The golden ratio keeps neighbouring keys apart.
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.85, 1))
    return red, green, blue


def _colour_of(shape: Shape) -> Colour:
    key = zlib.crc32(shape.label.encode(errors="replace"))
    return FAULTY if shape.is_faulty else _colour(key)


def _coloured_mask(path: Path, size: Size) -> Image.Image:
    """Give each of a mask's values a colour. Zero is the background, and stays clear."""
    with decoding.own_limits(), decoding.reading(path) as file, Image.open(file) as mask:
        is_lossy = mask.format == "JPEG"
        pixels = np.atleast_3d(np.asarray(mask.resize(size, Resampling.NEAREST))).astype(np.int64)
    pixels = pixels[..., :3]
    values = pixels @ (256 ** np.arange(pixels.shape[2]))
    if is_lossy or len(np.unique(values)) > MAX_CLASSES:
        values = (pixels.max(2) > pixels.max() / 2).astype(int)
    keys, places = np.unique(values, return_inverse=True)
    colours = [(*_colour(key), OPACITY if key else 0) for key in keys.tolist()]
    return Image.fromarray(np.array(colours, np.uint8)[places.reshape(values.shape)])


def _fill(sheet: Image.Image, shape: Shape) -> None:
    colour = _colour_of(shape)
    for outline in shape.outlines:
        if len(outline) >= 6:
            ImageDraw.Draw(sheet).polygon(_points(outline, sheet), (*colour, OPACITY), colour)
    if shape.run_lengths:
        with suppress(ValueError, TypeError, LookupError):
            mask = Image.fromarray(decode_run_lengths(shape.run_lengths))
            sheet.paste((*colour, OPACITY), mask=mask.resize(sheet.size, Resampling.NEAREST))


def _draw_box(sheet: Image.Image, shape: Shape, is_named: bool) -> None:
    """Draw a box, at the sheet's edge if it lies beyond, so that its fault can be seen."""
    draw, colour = ImageDraw.Draw(sheet), _colour_of(shape)
    line = max(1, round(min(sheet.size) / 200)) + shape.is_faulty
    (left, right), (top, bottom) = map(sorted, zip(*_points(shape.box, sheet), strict=True))
    left, top = min(left, sheet.width - 1 - 2 * line), min(top, sheet.height - 1 - 2 * line)
    right, bottom = max(right, left + 2 * line), max(bottom, top + 2 * line)
    draw.rectangle((left, top, right, bottom), outline=colour, width=line)
    text = "".join(filter(str.isprintable, shape.label[:30]))
    if is_named and text:
        font = ImageFont.load_default(max(11, min(sheet.size) // 40))
        _, _, width, height = draw.textbbox((2, 2), text, font)
        left, top = min(left, sheet.width - width), max(0, top - height)
        draw.rectangle((left, top, left + width + 2, top + height), fill=colour)
        draw.text((left + 2, top), text, "black", font)


def _points(shares: Sequence[float], sheet: Image.Image) -> list[tuple[float, float]]:
    points = np.reshape(shares[: len(shares) // 2 * 2], (-1, 2)).clip(0, 1)
    return [(x, y) for x, y in (points * (sheet.width - 1, sheet.height - 1)).tolist()]
