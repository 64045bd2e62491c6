"""`Stored`, which the reader of each file format returns, and what those readers share.

A reader gives a file's samples as they are stored, with a function that writes the same file around
new samples. Nothing is turned or converted, so orientation tags and colour profiles stay true. A
file is refused if it carries anything that the new one would lack.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

QUALITY = 96  # Lossy formats are written at this quality. The file's own would bring damage back.
# These are the modes of Pillow that can be written, each with its number of colour channels.
COLOURS = {"L": 1, "LA": 1, "I": 1, "I;16": 1, "F": 1, "RGB": 3, "RGBA": 3, "CMYK": 4}
PALETTES = ("P", "PA")

Writer = Callable[[np.ndarray, Path], object]


class Unwritable(Exception):
    """A file that would lose something if it were written again. The message says what."""


class Stored(NamedTuple):
    """A file's samples, and the function that writes it again with others of the same shape."""

    samples: np.ndarray  # (H, W, channels)
    colours: int  # This many leading channels are colours. Any others are opacity.
    write: Writer
    premultiplied: bool = False  # whether the colours are multiplied by the opacity

    @classmethod
    def of(cls, image: Image.Image, write: Writer) -> Self:
        """Take the samples as Pillow decodes them."""
        samples = np.atleast_3d(np.asarray(image))
        if image.mode == "I":  # Pillow holds 16-bit grey in 32 bits.
            samples = samples.astype(np.uint16)
        return cls(samples, COLOURS[image.mode], write)


def written_mode(image: Image.Image) -> str:
    """Return the new file's mode. A palette gives way to full colour, since it would show bands."""
    if image.mode not in PALETTES:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def encoded(samples: np.ndarray, mode: str, kind: str, **options: Any) -> bytes:
    """Return the file that Pillow writes in the format `kind`, with these options."""
    if mode == "I":
        samples = samples.astype(np.int32)
    image = Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes())
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def would_lose(what: str) -> Unwritable:
    return Unwritable(f"it carries {what}, which a new file could not keep; repair a plain copy")


def wrong_depth() -> Unwritable:
    return Unwritable("its bit depth cannot be written; save it as PNG or TIFF of 8 or 16 bits")


def several_frames() -> Unwritable:
    return Unwritable("it has several frames or pages; save them as single images")
