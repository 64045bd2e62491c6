"""The bytes of a PNG or JPEG without what a viewer would overlook: bad metadata, a missing end."""

import io
import re
import zlib
from collections.abc import Iterator

from PIL import Image

PNG, JPEG, END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"\xff\xd9"
NEEDED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT"}
FILLERS = (b"\xaa" * 999, b"\x67\xc5\x3b" * 333)  # unlike the zeros that a decoder fills in


def png_chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name, and the whole of it."""
    start, name = len(PNG), b""
    while start < len(png) and name != b"IEND":
        stop = start + 12 + int.from_bytes(png[start : start + 4])
        yield (name := png[start + 4 : start + 8]), png[start:stop]
        start = stop


def bare_png(png: bytes) -> bytes:
    """The pixels, and the EXIF for its orientation."""
    kept = [
        chunk
        for name, chunk in png_chunks(png)
        if name in NEEDED or (name == b"eXIf" and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:])
    ]
    return b"".join([PNG, *kept, b"\0\0\0\0IEND\xaeB`\x82"])


def bare_jpeg(jpeg: bytes) -> tuple[bytes, bytes]:
    """With no metadata but Adobe's, which says how colours are coded; and the EXIF apart."""
    kept, exif, start = [jpeg[:2]], b"", 2
    while jpeg[start : start + 1] == b"\xff" and start + 4 < len(jpeg) and jpeg[start + 1] != 0xDA:
        marker, stop = jpeg[start + 1], start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if marker == 0xFF:  # padding
            stop = start + 1
        elif marker == 0xE1 and jpeg[start + 4 : start + 8] == b"Exif":
            exif = exif or jpeg[start + 4 : stop]
        elif marker < 0xE0 or (marker == 0xEE and stop - start >= 16):
            kept.append(jpeg[start:stop])
        start = stop
    return b"".join([*kept, jpeg[start:]]), exif


def ended_jpeg(jpeg: bytes) -> bytes:
    """With its end marker, if nothing else is missing.

    Given the marker, a decoder paints whatever is missing grey and says nothing. But if nothing
    is, then bytes put before the marker do not change the picture.
    """
    if END in jpeg[max(0, jpeg.rfind(b"\xff\xda")) :]:
        return jpeg
    jpeg = jpeg.removesuffix(b"\xff")
    pictures = (Image.open(io.BytesIO(jpeg + filler + END)) for filler in (b"", *FILLERS))
    if len({zlib.crc32(picture.tobytes()) for picture in pictures}) > 1 or _lacks_scans(jpeg):
        raise OSError("its end is cut off")
    return jpeg + END


def _lacks_scans(jpeg: bytes) -> bool:
    """Whether a progressive file ends before each of a block's 64 coefficients has its last bit."""
    bare, finished = bare_jpeg(jpeg)[0], 0
    for scan in re.finditer(rb"\xff\xda\0.([\1-\4])", bare, re.DOTALL):
        channels = scan[1][0]
        first, last, bits = bare[scan.end() + 2 * channels :][:3].ljust(3, b"\1")
        finished += channels * (last - first + 1) * (bits % 16 == 0)
    image = Image.open(io.BytesIO(bare))
    return "progressive" in image.info and finished < 64 * len(image.getbands())
