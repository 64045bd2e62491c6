"""The parts of image files: their chunks, segments, boxes and embedded colour profiles.

They are read by hand for two reasons. Pillow refuses some files whose only fault is their metadata,
which a viewer would show, and it overlooks the profiles of several formats.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image

from rkm.io.formats.profiles import named_profile

# These are the bytes that a file of each format starts with.
PNG = b"\x89PNG\r\n\x1a\n"
JPEG = b"\xff\xd8\xff"
JP2 = b"\0\0\0\x0cjP  \r\n\x87\n"

END = b"\xff\xd9"  # A JPEG ends with this marker.
END_OF_IMAGE = 0xD9
# Within a scan, 0xFF is followed only by 0 or by a restart marker's number.
JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
MAX_PROFILE = 2**26  # This is in bytes. The largest profiles of printers have a few million.
NEEDED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT"}  # These chunks of a PNG give its pixels.
FILLERS = (b"\xaa" * 999, b"\x67\xc5\x3b" * 333)  # A decoder itself fills in zeros.


def png_chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's name, and all its bytes from its length to its checksum."""
    start, name = len(PNG), b""
    while start < len(png) and name != b"IEND":
        stop = start + 12 + int.from_bytes(png[start : start + 4])
        name = png[start + 4 : start + 8]
        yield name, png[start:stop]
        start = stop


def bare_png(png: bytes) -> bytes:
    """Return the file with only its pixels and, for the orientation, any undamaged EXIF data."""
    kept = [
        chunk
        for name, chunk in png_chunks(png)
        if name in NEEDED or (name == b"eXIf" and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:])
    ]
    return b"".join([PNG, *kept, b"\0\0\0\0IEND\xaeB`\x82"])


def bare_jpeg(jpeg: bytes) -> tuple[bytes, bytes]:
    """Return the file without its metadata, and its EXIF data apart.

    Adobe's segment stays, because it says how the colours are coded.
    """
    kept, exif, start = [jpeg[:2]], b"", 2
    while jpeg[start : start + 1] == b"\xff" and start + 4 < len(jpeg) and jpeg[start + 1] != 0xDA:
        marker = jpeg[start + 1]
        stop = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if marker == 0xFF:  # padding
            stop = start + 1
        elif marker == 0xE1 and jpeg[start + 4 : start + 8] == b"Exif":
            exif = exif or jpeg[start + 4 : stop]
        elif marker < 0xE0 or (marker == 0xEE and stop - start >= 16):
            kept.append(jpeg[start:stop])
        start = stop
    return b"".join([*kept, jpeg[start:]]), exif


def ended_jpeg(jpeg: bytes) -> bytes:
    """Return the file with its end marker. Raise OSError if more than the marker is missing.

    Given the marker, a decoder silently paints whatever is missing grey. But if nothing is missing,
    then bytes put before the marker do not change the image.
    """
    if END in jpeg[max(0, jpeg.rfind(b"\xff\xda")) :]:
        return jpeg
    jpeg = jpeg.removesuffix(b"\xff")
    images = (Image.open(io.BytesIO(jpeg + filler + END)) for filler in (b"", *FILLERS))
    if len({zlib.crc32(image.tobytes()) for image in images}) > 1 or _lacks_scans(jpeg):
        raise OSError("its end is cut off")
    return jpeg + END


def _lacks_scans(jpeg: bytes) -> bool:
    """Return whether a progressive file ends before all 64 coefficients have their last bit."""
    bare, finished = bare_jpeg(jpeg)[0], 0
    for scan in re.finditer(rb"\xff\xda\0.([\1-\4])", bare, re.DOTALL):
        channels = scan[1][0]
        first, last, bits = bare[scan.end() + 2 * channels :][:3].ljust(3, b"\1")
        finished += channels * (last - first + 1) * (bits % 16 == 0)
    image = Image.open(io.BytesIO(bare))
    return "progressive" in image.info and finished < 64 * len(image.getbands())


def jpeg_segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and stop of each segment, up to the end of the first image."""
    stop = 2
    while True:
        found = JPEG_MARKER.search(jpeg, stop)
        if not found:
            return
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
    """Join a profile's segments, each of which is headed by its number and their count."""
    parts = [
        jpeg[start + 16 : stop]
        for marker, start, stop in jpeg_segments(jpeg)
        if marker == 0xE2 and jpeg.startswith(b"ICC_PROFILE\0", start + 4)
    ]
    return b"".join(part[2:] for part in sorted(parts))


def _of_jp2(jp2: bytes) -> bytes:
    header = next((content for kind, content in boxes(jp2) if kind == b"jp2h"), b"")
    for kind, content in boxes(header):
        if kind == b"colr" and content[0] in (2, 3):  # Method 1 only names a colour space.
            return content[3:]
    return b""


def _of_bmp(bmp: bytes) -> bytes:
    """Read the profile that a header of the fifth version, which has 124 bytes, points to."""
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
