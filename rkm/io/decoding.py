"""Decoding one image file as a viewer would show it: upright, in 8-bit sRGB and on white."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from rkm.io.formats.errors import CONVERT, NotAnImage, Unreadable, cause_of
from rkm.io.formats.opening import FORMATS, JpegTables, Source, of_image, source_of, upright
from rkm.io.formats.profiles import conversion_for
from rkm.io.formats.samples import Samples

MAX_PIXELS = 250_000_000  # The largest phone cameras have 200 megapixels.
LARGE_PIXELS = 25_000_000  # Larger files are decoded one at a time, to save memory.
HEIF_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
UNSUPPORTED_SUFFIXES = frozenset(
    {".jxl", ".svg", ".eps", ".psd", ".dcm", ".exr", ".hdr", ".ico", ".czi", ".nd2", ".lif"}
    | {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".raw", ".rw2"}
)
_one_large_image_at_a_time = threading.Lock()


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    size: tuple[int, int]  # upright: height, width
    deep: bool  # whether it has more than 8 bits


class Opened(NamedTuple):
    """A decoded image."""

    image: Image.Image  # upright, in 8-bit grey or sRGB
    size: tuple[int, int]  # its own width and height, even if it was decoded smaller
    jpeg_tables: JpegTables | None = None  # the quantisation tables that a JPEG was saved with


@contextmanager
def own_limits() -> Iterator[None]:
    """Put MAX_PIXELS in place of Pillow's process-wide limit, and hide the notes on metadata."""
    loggers = [logging.getLogger(name) for name in ("tifffile", "imagecodecs", "PIL")]
    levels = [logger.level for logger in loggers]
    previous = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL|tifffile")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def writable_format(path: Path) -> str | None:
    """Return the image format that the file's suffix names, if rkm can write it."""
    name = Image.registered_extensions().get(path.suffix.lower())
    return name if name in FORMATS else None


def named_like_an_image(path: Path) -> bool:
    """Return whether the suffix is that of an image, even of a format that rkm cannot read."""
    return (
        bool(writable_format(path)) or path.suffix.lower() in HEIF_SUFFIXES | UNSUPPORTED_SUFFIXES
    )


def header(path: Path) -> Header:
    """Read a file's header. This may raise Unreadable or NotAnImage."""
    with opened(path) as source:
        return Header(source.upright_size[::-1], source.deep)


@contextmanager
def decoded(
    path: Path, bit_depth: int | None = None, least_side: int | None = None
) -> Iterator[Opened]:
    """Decode a file. With `least_side`, a JPEG may skip detail but keeps both edges that long."""
    with opened(path) as source, alone_if_large(source):
        yield Opened(_shown(source, bit_depth, least_side), source.upright_size, source.jpeg_tables)


def deep_samples(path: Path) -> Samples | None:
    """Return a file's samples if they have more than 8 bits, and otherwise None."""
    with opened(path) as source, alone_if_large(source):
        loaded = source.load(None) if source.deep else None
        return loaded if isinstance(loaded, Samples) else None


def claims_a_depth(path: Path) -> bool:
    """Return whether a tag of a 16-bit file says that it uses fewer bits."""
    with opened(path) as source:
        return source.claims_a_depth()


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """Return a Pillow image of uint8 pixels of shape (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def resized_rgb(image: Image.Image, height: int, width: int) -> np.ndarray:
    """Stretch an image to this size without cropping, and return its RGB pixels."""
    resized = as_shown(image).resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(resized.convert("RGB"))


def as_shown(image: Image.Image | Samples, bit_depth: int | None = None) -> Image.Image:
    """Return an image in 8-bit grey or sRGB, without a profile. Transparent parts become white."""
    image = image if isinstance(image, Samples) else of_image(image)
    image = image.to_image(bit_depth) if isinstance(image, Samples) else _in_srgb(image)
    if image.has_transparency_data:
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return image


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    """Open a file and read its header. One of more than MAX_PIXELS is Unreadable."""
    with reading(path) as file:
        source = source_of(file)
        width, height = source.size
        if width * height > MAX_PIXELS:
            raise Unreadable(
                f"{width}×{height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels; "
                "shrink it"
            )
        if min(width, height) < 1:
            raise Unreadable("it is damaged (it has no pixels)")
        yield source


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a file. Any failure, within the block too, becomes Unreadable or NotAnImage."""
    try:
        if path.exists() and not path.is_file():
            raise NotAnImage
        # Given a path, Pillow maps an uncompressed TIFF into memory, scrambling a turned one.
        with path.open("rb") as file:
            yield file
    except (Unreadable, NotAnImage):
        raise
    except UnidentifiedImageError as error:
        if not named_like_an_image(path):
            raise NotAnImage from error
        if not path.stat().st_size:
            raise Unreadable("the file is empty") from error
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES | HEIF_SUFFIXES:
            raise Unreadable(f"its format is not supported; {CONVERT}") from error
        raise Unreadable("its content is no image of a supported format") from error
    except Exception as error:
        raise Unreadable(cause_of(error)) from error


def _in_srgb(image: Image.Image) -> Image.Image:
    """Apply the image's ICC profile. The result carries none, so none is ever applied twice."""
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    conversion = conversion_for(image.info.get("icc_profile"), Image.getmodebands(mode))
    if conversion and image.has_transparency_data:
        rgba = image.convert("RGBA")
        image = conversion.of_image(rgba.convert(mode))
        image.putalpha(rgba.getchannel("A"))
    elif conversion:
        image = conversion.of_image(image if image.mode == mode else image.convert(mode))
    image.info.pop("icc_profile", None)
    return image


def _shown(source: Source, bit_depth: int | None, side: int | None) -> Image.Image:
    return upright(as_shown(source.load(side), bit_depth), source.orientation)


def alone_if_large(source: Source) -> AbstractContextManager[object]:
    """Return a lock that lets threads decode only one very large image at a time."""
    large = source.size[0] * source.size[1] > LARGE_PIXELS
    return _one_large_image_at_a_time if large else nullcontext()
