"""A JPEG with a new main image, and all that it carried around the old one.

Phones append gain maps, depth maps, previews and videos. XMP and Samsung's directory count their
places from the end of the file, so those stay true. The index of the Multi-Picture Format (MPF,
CIPA DC-007) counts from its own segment, and is moved along.
"""

import re
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.io.formats.containers import END_OF_IMAGE, JPEG, jpeg_segments
from rkm.repair.formats.stored import QUALITY, Stored, encoded, would_lose

APP0, APP1, APP2, APP11, APP14, COMMENT = 0xE0, 0xE1, 0xE2, 0xEB, 0xEE, 0xFE
MP_ENTRIES = 0xB002  # the tag of the list of images, with 16 bytes for each
TAIL = 64  # bytes at the end of a file, in which a trailer may give its own position


def read_jpeg(path: Path, image: Image.Image) -> Stored:
    data = path.read_bytes()
    segments = list(jpeg_segments(data))
    end = segments[-1][2] if segments[-1][0] == END_OF_IMAGE else len(data)
    metadata = [
        (start, data[start:stop])
        for marker, start, stop in segments
        if APP0 <= marker <= COMMENT and not _is(data[start:stop], APP14, b"Adobe")
    ]
    if any(_is(segment, APP11, b"JP") for _, segment in metadata):
        raise would_lose("signed content credentials or JPEG XT layers")
    if _has_fixed_pointer(data, end, metadata):
        raise would_lose("appended data that its metadata finds by a fixed position")

    def write(samples: np.ndarray, target: Path) -> None:
        coded = encoded(samples, image.mode, "JPEG", quality=QUALITY, subsampling=0)
        own_header = 2 + int.from_bytes(coded[4:6]) if coded[3] == APP0 else 0
        body = coded[2 + own_header :]
        new_end = 2 + sum(len(segment) for _, segment in metadata) + len(body)
        head = coded[:2]
        for start, segment in metadata:
            if _is(segment, APP2, b"MPF\0"):
                shift = (new_end - len(head)) - (end - start)
                head += segment[:8] + _moved_index(segment[8:], new_end, shift)
            else:
                head += segment
        target.write_bytes(head + body + data[end:])

    return Stored.of(image, write)


def _is(segment: bytes, marker: int, name: bytes) -> bool:
    return segment[1] == marker and segment.startswith(name, 4)


def _moved_index(index: bytes, size: int, shift: int) -> bytes:
    """Give the main image its new size, and shift the offsets of the images after it."""
    moved, order = bytearray(index), "<" if index.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(f"{order}I", index, 4)
        (count,) = struct.unpack_from(f"{order}H", index, directory)
        for place in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, _, length, first = struct.unpack_from(f"{order}HHII", index, place)
            for entry in range(first, first + length, 16) if tag == MP_ENTRIES else ():
                old_size, offset = struct.unpack_from(f"{order}II", index, entry + 4)
                if entry == first:
                    struct.pack_into(f"{order}I", moved, entry + 4, size)
                elif old_size and offset:
                    struct.pack_into(f"{order}I", moved, entry + 8, offset + shift)
    except struct.error as error:
        raise would_lose("a damaged index of further images") from error
    return bytes(moved)


def _has_fixed_pointer(data: bytes, end: int, metadata: list[tuple[int, bytes]]) -> bool:
    """Return whether anything but MPF counts from the front of the file to what follows `end`.

    Makers' notes and some trailers do, each in a layout of its own. So the number itself is sought:
    the position of the trailer or of a JPEG in it, from the file's start or from that of the EXIF.
    """
    trailer = data[end:]
    if not trailer.strip(b"\0\xff"):
        return False
    places = {end, len(data) - len(trailer.lstrip(b"\0"))}
    places |= {end + found.start() for found in re.finditer(JPEG + rb"[\xdb\xe0\xe1]", trailer)}
    searched = [(0, trailer[-TAIL:])]
    for start, segment in metadata:
        if _is(segment, APP1, b"Exif"):
            searched += [(0, segment), (start + 10, segment)]
        elif _is(segment, APP1, b"http://ns.adobe.com/xap/") and any(
            re.search(rb"""(Length|Offset|Size)(=["']|>)%d\b""" % place, segment)
            for place in places - {len(data) - place for place in places}
        ):
            return True
    return any(
        struct.pack(f"{order}I", place - base) in content
        for base, content in searched
        for place in places
        for order in "<>"
    )
