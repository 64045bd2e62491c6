"""One image file to pixels, as a viewer would show it."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone cameras
LARGE_PIXELS = 25_000_000
# Raster formats only: Pillow would hand some others to outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
UNSUPPORTED_SUFFIXES = frozenset(
    {".heic", ".heif", ".jxl", ".svg", ".eps", ".psd", ".dcm", ".exr", ".ico"}
    | {".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".raw", ".rw2"}
)
_one_large_image_at_a_time = threading.Lock()
JpegTables = dict[int, list[int]]


class Unreadable(Exception):
    """A file that should be an image but gives no pixels. The message is the cause."""


class NotAnImage(Exception):
    """A file that neither is an image nor is named like one."""


class Decoded(NamedTuple):
    pixels: np.ndarray  # uint8 RGB, (H, W, 3)
    has_more_frames: bool


@contextmanager
def own_limits() -> Iterator[None]:
    """Put MAX_PIXELS in place of Pillow's process-wide limit, and hide its notes on metadata."""
    previous, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous


def writable_format(path: Path) -> str | None:
    """The image format that the file's suffix names."""
    name = Image.registered_extensions().get(path.suffix.lower())
    return name if name in FORMATS else None


def upright_size(path: Path) -> tuple[int, int]:
    """(height, width) from the header alone."""
    with opened(path) as image:
        # PNG's own getexif would decode the pixels. A TIFF reports its size already turned.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size if turned and image.format != "TIFF" else (image.height, image.width)


def decode(path: Path, height: int, width: int) -> Decoded:
    with opened(path) as image:
        # A phone's JPEG may carry a preview as a second frame.
        has_more_frames = image.format != "MPO" and getattr(image, "is_animated", False)
        # JPEG can skip detail while decoding; what is left is still far finer than the result.
        image.draft(None, (8 * max(height, width),) * 2)
        large = image.width * image.height > LARGE_PIXELS
        with _one_large_image_at_a_time if large else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            return Decoded(resized_rgb(image, height, width), has_more_frames)


@contextmanager
def at_own_size(path: Path) -> Iterator[tuple[Image.Image, JpegTables | None]]:
    """The upright grey or RGB picture, and the tables that a JPEG was saved with."""
    with opened(path) as image:
        large = image.width * image.height > LARGE_PIXELS
        with _one_large_image_at_a_time if large else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            yield as_shown(image), getattr(image, "quantization", None)


def resized_rgb(image: Image.Image, height: int, width: int) -> np.ndarray:
    """Stretch to the size, cropping nothing."""
    resized = as_shown(image).resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(resized.convert("RGB"))


def as_shown(image: Image.Image) -> Image.Image:
    """In 8-bit grey or RGB. Transparent parts become white."""
    if image.mode[0] in "IF":
        image = _eight_bit(image)
    if image.has_transparency_data:
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return image


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey images, which Pillow's `convert` would clip."""
    values = np.array(image, np.float32)
    if image.mode == "F":
        if not np.isfinite(values).all():
            raise Unreadable("it has NaN or infinite pixels; fill them in")
        if values.min() < 0 or values.max() > 1:
            raise Unreadable(
                f"its float pixels span {values.min():g} to {values.max():g}; scale them to 0–1"
            )
        values *= 255
    elif image.mode.startswith("I;16") or image.format in ("PPM", "PNG"):
        values /= 257
    else:
        raise Unreadable("signed or 32-bit pixels have no set range; save it with 8 or 16 bits")
    return Image.fromarray(values.round(out=values).astype(np.uint8))


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The file as it is stored. Any failure, within the block too, becomes Unreadable."""
    try:
        if path.exists() and not path.is_file():
            raise NotAnImage
        # Given a path, Pillow maps an uncompressed TIFF into memory, scrambling a turned one.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Unreadable(
                    f"{image.width}×{image.height} pixels is past the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels; shrink it"
                )
            yield image
    except (Unreadable, NotAnImage):
        raise
    except UnidentifiedImageError as error:
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
            raise Unreadable("its format is not supported; convert it to PNG or JPEG") from error
        if not writable_format(path):
            raise NotAnImage from error
        empty = path.stat().st_size == 0
        raise Unreadable("the file is empty" if empty else "its content is no image") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        raise Unreadable(getattr(error, "strerror", None) or f"it is damaged ({error})") from error
