"""The reader of WebP, AVIF, JPEG 2000, BMP, TGA and PNM for repair.

Pillow decodes these formats, and codes the new pixels as a plain file. A function for each format
then completes that file with all else that the old one carried, or refuses if it cannot.
"""

import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from rkm.io.formats.containers import JP2, boxes
from rkm.repair.stored_pixels import (
    QUALITY,
    Stored,
    Unwritable,
    encoded,
    several_frames,
    would_lose,
    written_mode,
    wrong_depth,
)

# Pillow itself writes these entries of an image's `info` again.
CARRIED = ("icc_profile", "exif", "xmp", "dpi", "comment", "id_section")
WEBP_PIXELS = (b"ALPH", b"VP8 ", b"VP8L")  # These chunks hold the pixels.
# These boxes, items and references of an AVIF only say how its pixels are stored.
AVIF_CODING = {b"free", b"skip", b"av01", b"grid", b"dimg", b"idat", b"dinf", b"ispe", b"pixi"}
# These numbers are those of ITU-T H.273, in which 2 means unspecified.
SRGB_PRIMARIES = (1, 2)
SRGB_CURVES = (1, 2, 6, 13)
TGA_FOOTER = b"TRUEVISION-XFILE.\0"

# Such a function takes the old file and the plain new one, and returns the complete new one.
Completion = Callable[[bytes, bytes], bytes]


def read_other(path: Path, image: Any) -> Stored:
    """Read a file that Pillow has opened as `image`, but has not yet loaded."""
    data = path.read_bytes()
    kind, mode = image.format, written_mode(image)
    if _deeper_than_read(data, image):
        raise wrong_depth()
    tile = image.tile[0] if image.tile else None  # Loading forgets this.
    image.load()
    options = {name: image.info[name] for name in CARRIED if name in image.info}
    if kind == "WEBP":
        options = {"quality": QUALITY, "lossless": b"VP8L" in dict(_riff(data)), "exact": True}
    elif kind == "AVIF":
        options |= {"quality": 100 if mode == "RGBA" else QUALITY, "subsampling": "4:4:4"}
    elif kind == "JPEG2000":
        options["no_jp2"] = not data.startswith(JP2)

    def write(samples: np.ndarray, target: Path) -> None:
        plain = encoded(samples, mode, kind, **options)
        if kind == "PPM":
            target.write_bytes(_complete_pnm(data, plain, tile, samples.nbytes))
        else:
            target.write_bytes(COMPLETIONS[kind](data, plain))

    return Stored.of(image if mode == image.mode else image.convert(mode), write)


def _deeper_than_read(data: bytes, image: Any) -> bool:
    """Return whether Pillow brings the file's samples to another depth as it reads them."""
    if image.format == "PPM":
        codec, _, _, arguments = image.tile[0]
        return codec != "raw" and arguments[-1] != 255
    decode: dict[str, Any] = {
        "AVIF": imagecodecs.avif_decode,
        "JPEG2000": imagecodecs.jpeg2k_decode,
    }
    deep = image.format in decode and decode[image.format](data).itemsize > 1
    return deep and image.mode != "I;16"


def _complete_webp(old: bytes, new: bytes) -> bytes:
    """Put the new pixels' chunks in the place of the old ones."""
    pixels = [chunk for name, chunk in _riff(new) if name in WEBP_PIXELS]
    parts = [b"WEBP"]
    for name, chunk in _riff(old):
        if name == b"ANMF":
            raise several_frames()
        if name == b"C2PA":
            raise would_lose("signed content credentials")
        if name in WEBP_PIXELS:
            parts += pixels
            pixels = []
        else:
            parts.append(chunk)
    body = b"".join(parts)
    trailer = old[8 + int.from_bytes(old[4:8], "little") :]
    return b"RIFF" + struct.pack("<I", len(body)) + body + trailer


def _riff(webp: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's name, and the whole of it."""
    start = 12
    end = min(len(webp), 8 + int.from_bytes(webp[4:8], "little"))
    while start + 8 <= end:
        size = int.from_bytes(webp[start + 4 : start + 8], "little")
        stop = start + 8 + size + size % 2
        yield webp[start : start + 4], webp[start:stop]
        start = stop


def _complete_jpeg2000(old: bytes, new: bytes) -> bytes:
    """Put the new codestream among the old boxes, whose header must describe it too."""
    if not old.startswith(JP2):
        return new
    old_boxes, new_boxes = _boxes(old), dict(boxes(new))
    header = dict(boxes(dict(old_boxes)[b"jp2h"]))
    new_header = dict(boxes(new_boxes[b"jp2h"]))
    if sum(kind == b"jp2c" for kind, _ in old_boxes) > 1:
        raise several_frames()
    if header[b"ihdr"][:11] != new_header[b"ihdr"][:11]:
        raise wrong_depth()
    is_ycc = header.get(b"colr", b"")[3:] == (18).to_bytes(4)
    if is_ycc or b"pclr" in header:
        raise Unwritable("its colours are stored as a palette or as YCC; save it as PNG")
    contents = ((kind, new_boxes[kind] if kind == b"jp2c" else x) for kind, x in old_boxes)
    return b"".join((8 + len(content)).to_bytes(4) + kind + content for kind, content in contents)


def _complete_avif(old: bytes, new: bytes) -> bytes:
    """Take the new file if it lacks nothing. An AVIF's parts point to each other, so none moves."""
    lost = _avif_parts(old) - _avif_parts(new) - AVIF_CODING
    if lost:
        names = ", ".join(sorted(name.decode("latin_1") for name in lost))
        raise would_lose(f"further images or properties ({names})")
    return new


def _avif_parts(avif: bytes) -> set[bytes]:
    """Return the kinds of an AVIF's boxes, items, references and properties."""
    outer = dict(_boxes(avif))
    meta = dict(boxes(outer[b"meta"][4:]))  # A version and flags come first.
    parts = {*outer, *meta, *dict(boxes(meta.get(b"iref", b"")[4:]))}
    for _, item in boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        start = 8 if item[0] == 2 else 10
        kind = item[start : start + 4]
        name_and_media_type = item[start + 4 :].split(b"\0")
        parts.add(name_and_media_type[1] if kind == b"mime" else kind)
    properties = list(boxes(dict(boxes(meta[b"iprp"]))[b"ipco"]))
    has_profile = any(kind == b"colr" and x[:4] != b"nclx" for kind, x in properties)
    for kind, content in properties:
        parts.add(content[4:].partition(b"\0")[0] if kind == b"auxC" else kind)
        if kind == b"colr" and not has_profile:
            primaries, curve = struct.unpack_from(">HH", content, 4)
            if primaries not in SRGB_PRIMARIES or curve not in SRGB_CURVES:
                parts.add(b"a colour space other than sRGB")
        elif kind == b"pasp" and content[:4] == content[4:]:  # Square pixels are the default.
            parts.remove(kind)
    if b"dimg" in parts:  # The references of a grid of tiles are only part of its coding.
        parts.discard(b"iref")
    return parts


def _boxes(data: bytes) -> list[tuple[bytes, bytes]]:
    try:
        return list(boxes(data))
    except ValueError as error:
        raise would_lose("appended data") from error


def _complete_bmp(old: bytes, new: bytes) -> bytes:
    """Keep whatever follows the size that the old header gives."""
    size = int.from_bytes(old[2:6], "little")
    start = int.from_bytes(old[10:14], "little")
    return new + old[size:] if size > start else new  # Some writers leave the size at 0.


def _complete_tga(old: bytes, new: bytes) -> bytes:
    if old.endswith(TGA_FOOTER) and any(old[-26:-18]):
        raise would_lose("an extension area")
    return new


def _complete_pnm(old: bytes, new: bytes, tile: Any, size: int) -> bytes:
    """Keep the header's comments, and whatever follows the `size` bytes of binary samples."""
    codec, _, start, _ = tile
    comments = b"".join(b"\n" + found for found in re.findall(rb"#[^\r\n]*", old[:start]))
    return new[:2] + comments + new[2:] + (old[start + size :] if codec == "raw" else b"")


COMPLETIONS: dict[str, Completion] = {
    "WEBP": _complete_webp,
    "JPEG2000": _complete_jpeg2000,
    "AVIF": _complete_avif,
    "BMP": _complete_bmp,
    "TGA": _complete_tga,
}
