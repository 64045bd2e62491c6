"""A file's samples as they are stored, and the error for a file that cannot be written again."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

QUALITY = 96  # for lossy formats; the file's own would bring its damage back
COLOURS = {"L": 1, "LA": 1, "I": 1, "I;16": 1, "F": 1, "RGB": 3, "RGBA": 3, "CMYK": 4}
PALETTES = ("P", "PA")


class Unwritable(Exception):
    """A file that would lose something if it were written again. The message says what."""


class Stored(NamedTuple):
    samples: np.ndarray  # (H, W, channels)
    colours: int  # the leading channels; any others are opacity
    write: Callable[[np.ndarray, Path], object]
    premultiplied: bool = False

    @classmethod
    def of(cls, image: Image.Image, write: Callable[[np.ndarray, Path], object]) -> "Stored":
        samples = np.atleast_3d(np.asarray(image))
        samples = samples.astype(np.uint16) if image.mode == "I" else samples
        return cls(samples, COLOURS[image.mode], write)


def written_mode(image: Image.Image) -> str:
    """A palette gives way to full colour. Its few colours would show the repair as bands."""
    if image.mode not in PALETTES:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def encoded(samples: np.ndarray, mode: str, kind: str, **options: Any) -> bytes:
    samples = samples.astype(np.int32) if mode == "I" else samples
    image = Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes())
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def would_lose(what: str) -> Unwritable:
    return Unwritable(f"it carries {what}, which a new file could not keep; repair a plain copy")


def wrong_depth() -> Unwritable:
    return Unwritable("its bit depth cannot be written; save it as PNG or TIFF of 8 or 16 bits")


def several_frames() -> Unwritable:
    return Unwritable("it has several frames or pages; save them as single images")
