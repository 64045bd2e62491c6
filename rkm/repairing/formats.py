"""Each format's samples as they are stored, and how to write the same file around new ones.

Nothing is turned or converted, so orientation tags and colour profiles stay true.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
import tifftools
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from rkm.images.salvage import bare_png, png_chunks

QUALITY = 96  # for lossy formats; the file's own would bring its damage back
COLOURS = {"L": 1, "LA": 1, "P": 1, "I": 1, "I;16": 1, "F": 1, "RGB": 3, "RGBA": 3, "CMYK": 4}
CARRIED = ("icc_profile", "exif", "xmp", "dpi", "comment", "transparency", "id_section")
PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
TIFF_LOSSLESS = {"NONE", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "LZMA", "ZSTD"}
# The tags that say how the samples are laid out and coded. All others are carried over.
TIFF_LAYOUT = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 322, 323, 324, 325}
TIFF_LAYOUT |= {330, 338, 339, 347, *range(512, 533)}


class Unwritable(Exception):
    """A file that would lose something if it were written again. The message says what."""


class Stored(NamedTuple):
    samples: np.ndarray  # (H, W, channels)
    colours: int  # the leading channels; any others are opacity
    write: Callable[[np.ndarray, Path], object]
    palette: np.ndarray | None = None  # uint8 (entries, 3), if the samples are its indices
    premultiplied: bool = False


def read_stored(path: Path, image: Image.Image) -> Stored:
    """`image` is the file as Pillow has opened it, not yet loaded."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise Unwritable("it has several frames or pages; save them as single images")
    if image.format == "HEIF":
        raise Unwritable("HEIC cannot be written; convert it to JPEG or PNG")
    if image.mode not in COLOURS and image.format != "TIFF":
        raise _depth()
    readers = {"JPEG": _jpeg, "MPO": _jpeg, "PNG": _png, "TIFF": _tiff}
    return readers.get(str(image.format), _other)(path, image)


def _jpeg(path: Path, image: Any) -> Stored:
    """Every segment is copied, but for Adobe's, on the coding, and the index of extra pictures."""
    segments = b"".join(
        bytes([0xFF, 0xFE if name == "COM" else 0xE0 + int(name[3:])])
        + (len(data) + 2).to_bytes(2)
        + data
        for name, data in image.applist
        if (name, data[:4]) not in (("APP14", b"Adob"), ("APP2", b"MPF\0"))
    )

    def write(samples: np.ndarray, target: Path) -> None:
        coded = _coded(samples, image, "JPEG", quality=QUALITY, subsampling=0)
        own_header = 2 + int.from_bytes(coded[4:6]) if coded[2:4] == b"\xff\xe0" else 0
        target.write_bytes(coded[:2] + segments + coded[2 + own_header :])

    return _of_pillow(image, write)


def _png(path: Path, image: Image.Image) -> Stored:
    """Only the header and the pixels' chunks are new. Pillow would drop half of 16-bit colour."""
    data = path.read_bytes()
    depth, colour_type = data[24:26]
    if depth < 8 and image.mode != "P":
        raise _depth()

    def write(samples: np.ndarray, target: Path) -> None:
        if image.mode == "P":
            coded = _coded(samples, image, "PNG", bits=depth)
        else:
            coded = bytes(imagecodecs.png_encode(samples))
        new: dict[bytes, list[bytes]] = {b"IHDR": [], b"IDAT": []}
        for name, chunk in png_chunks(coded):
            new.get(name, []).append(chunk)
        parts = [data[:8]]
        for name, chunk in png_chunks(data):
            if name in new:
                parts, new[name] = parts + new[name], []
            elif name != b"iDOT":  # Apple's offsets into the old pixels
                parts.append(chunk)
        target.write_bytes(b"".join(parts))

    if image.mode == "P":
        return _of_pillow(image, write)
    channels = PNG_CHANNELS[colour_type]
    samples = np.atleast_3d(imagecodecs.png_decode(bare_png(data)))[..., :channels]
    return Stored(samples, 1 if channels < 3 else 3, write)


def _tiff(path: Path, image: Image.Image) -> Stored:
    with tifffile.TiffFile(path) as file:
        page, order = file.pages.first, file.byteorder
        samples, colour_map = np.atleast_3d(page.asarray()), page.colormap
    if page.bitspersample != 8 * samples.itemsize:
        raise _depth()
    if page.axes == "SYX":
        samples = samples.transpose(1, 2, 0)
    meaning, coding = PHOTOMETRIC(page.photometric), COMPRESSION(page.compression).name
    if (meaning, coding) == (PHOTOMETRIC.YCBCR, "JPEG"):
        meaning = PHOTOMETRIC.RGB  # as it is decoded
    colours = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3, "SEPARATED": 4}
    if meaning.name not in colours:
        raise Unwritable(f"its colours are stored as {meaning.name}; convert it to RGB")

    def write(samples: np.ndarray, target: Path) -> None:
        tifffile.imwrite(
            coded := io.BytesIO(),
            samples if samples.shape[2] > 1 else samples[..., 0],
            byteorder=order,
            photometric=meaning,
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=page.extrasamples or None,
            colormap=colour_map,
            compression=COMPRESSION[coding if coding in TIFF_LOSSLESS else "ADOBE_DEFLATE"],
        )
        new, old = tifftools.read_tiff(coded), tifftools.read_tiff(path)["ifds"][0]["tags"]
        first = new["ifds"][0]
        first["tags"] = {code: tag for code, tag in first["tags"].items() if code in TIFF_LAYOUT}
        first["tags"] |= {code: tag for code, tag in old.items() if code not in TIFF_LAYOUT}
        tifftools.write_tiff(new, target)

    palette = _palette(image) if meaning == PHOTOMETRIC.PALETTE else None
    premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return Stored(samples, colours[meaning.name], write, palette, premultiplied)


def _other(path: Path, image: Any) -> Stored:
    data = path.read_bytes()
    if _deeper_than_read(data, image):
        raise _depth()
    image.load()
    options = {name: image.info[name] for name in CARRIED if name in image.info}
    by_format: dict[str, dict[str, object]] = {
        "WEBP": {"quality": QUALITY, "lossless": b"VP8L" in data, "exact": True},
        "AVIF": {"quality": 100 if image.mode == "RGBA" else QUALITY, "subsampling": "4:4:4"},
        "GIF": {"optimize": False},
        "JPEG2000": {"no_jp2": data[:2] == b"\xff\x4f"},
    }
    options |= by_format.get(image.format, {})

    def write(samples: np.ndarray, target: Path) -> None:
        target.write_bytes(_coded(samples, image, image.format, **options))

    return _of_pillow(image, write)


def _deeper_than_read(data: bytes, image: Any) -> bool:
    """Whether Pillow brings the file's samples to another depth as it reads them."""
    if image.format == "PPM":
        codec, _, _, arguments = image.tile[0]
        return codec != "raw" and arguments[-1] != 255
    decode: dict[str, Any] = {
        "AVIF": imagecodecs.avif_decode,
        "JPEG2000": imagecodecs.jpeg2k_decode,
    }
    deep = image.format in decode and decode[image.format](data).itemsize > 1
    return deep and image.mode != "I;16"


def _of_pillow(image: Image.Image, write: Callable[[np.ndarray, Path], object]) -> Stored:
    samples = np.atleast_3d(np.asarray(image))
    samples = samples.astype(np.uint16) if image.mode == "I" else samples
    palette = _palette(image) if image.mode == "P" else None
    return Stored(samples, COLOURS[image.mode], write, palette)


def _palette(image: Image.Image) -> np.ndarray:
    return np.array(image.getpalette(), np.uint8).reshape(-1, 3)


def _coded(samples: np.ndarray, like: Image.Image, kind: str, **options: Any) -> bytes:
    samples = samples.astype(np.int32) if like.mode == "I" else samples
    image = Image.frombytes(like.mode, like.size, samples.tobytes())
    if like.mode == "P":
        image.putpalette(_palette(like).tobytes())
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _depth() -> Unwritable:
    return Unwritable("its bit depth cannot be written; save it as PNG or TIFF of 8 or 16 bits")
