"""The parts of image files, and the ICC profiles in them that Pillow does not give."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from rkm.images.profiles import named_profile
from rkm.images.salvage import JPEG, PNG, png_chunks

JP2 = b"\0\0\0\x0cjP  \r\n\x87\n"
MAX_PROFILE = 2**26  # bytes; the largest profiles of printers have a few million
START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9
# Within a scan, 0xFF is followed only by 0 or by a restart marker's number.
JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def jpeg_segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and stop of each segment, up to the end of the first image."""
    stop = 2
    while found := JPEG_MARKER.search(jpeg, stop):
        start, marker = found.start(), found[0][1]
        if marker == END_OF_IMAGE:
            yield marker, start, start + 2
            return
        stop = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        yield marker, start, stop


def boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and content of each box, as JPEG 2000, AVIF and HEIF have them.

    Raises ValueError at bytes that are no box.
    """
    start = 0
    while start < len(data):
        size, header = int.from_bytes(data[start : start + 4]), 8
        if size == 1:
            size, header = int.from_bytes(data[start + 8 : start + 16]), 16
        stop = start + size if size else len(data)
        if not start + header <= stop <= len(data):
            raise ValueError("other data follows its last box")
        yield data[start + 4 : start + 8], data[start + header : stop]
        start = stop


def embedded_profile(data: bytes) -> bytes | None:
    """Find the ICC profile of a PNG, JPEG, JPEG 2000, BMP or GIF, even amid damaged metadata."""
    readers = {PNG: _of_png, JPEG: _of_jpeg, JP2: _of_jp2, b"BM": _of_bmp, b"GIF8": _of_gif}
    for signature, reader in readers.items():
        if data.startswith(signature):
            with suppress(ValueError, IndexError, struct.error, zlib.error):
                return reader(data) or None
    return None


def named_in_avif(avif: bytes) -> bytes | None:
    """Return a profile for the colour space that the first `nclx` property names."""
    with suppress(ValueError, KeyError, struct.error):
        meta = next((content for kind, content in boxes(avif) if kind == b"meta"), b"")
        groups = dict(boxes(dict(boxes(meta[4:]))[b"iprp"]))  # after a version and flags
        for kind, content in boxes(groups[b"ipco"]):
            if kind == b"colr" and content.startswith(b"nclx"):
                return named_profile(*struct.unpack_from(">HH", content, 4))
    return None


def _of_png(png: bytes) -> bytes:
    for name, chunk in png_chunks(png):
        if name == b"iCCP":
            _, _, method_and_stream = chunk[8:-4].partition(b"\0")
            return zlib.decompressobj().decompress(method_and_stream[1:], MAX_PROFILE)
    named = (named_profile(x[8], x[9]) for name, x in png_chunks(png) if name == b"cICP")
    return next(named, None) or b""


def _of_jpeg(jpeg: bytes) -> bytes:
    """A large profile is cut into segments, each headed by its number and their count."""
    parts = [
        jpeg[start + 16 : stop]
        for marker, start, stop in jpeg_segments(jpeg)
        if marker == 0xE2 and jpeg.startswith(b"ICC_PROFILE\0", start + 4)
    ]
    return b"".join(part[2:] for part in sorted(parts))


def _of_jp2(jp2: bytes) -> bytes:
    header = next((content for kind, content in boxes(jp2) if kind == b"jp2h"), b"")
    for kind, content in boxes(header):
        if kind == b"colr" and content[0] in (2, 3):  # method 1 only names a colour space
            return content[3:]
    return b""


def _of_bmp(bmp: bytes) -> bytes:
    """Only the fifth version of the header, which has 124 bytes, can point to a profile."""
    if int.from_bytes(bmp[14:18], "little") < 124 or bmp[70:74] != b"DEBM":
        return b""
    offset, size = struct.unpack_from("<II", bmp, 126)
    return bmp[14 + offset : 14 + offset + size]


def _of_gif(gif: bytes) -> bytes:
    _, _, blocks = gif.partition(b"\x21\xff\x0bICCRGBG1012")
    parts, start = [], 0
    while start < len(blocks) and blocks[start]:
        stop = start + 1 + blocks[start]
        parts.append(blocks[start + 1 : stop])
        start = stop
    return b"".join(parts)
