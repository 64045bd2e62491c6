"""The readers of JPEG, PNG and TIFF for repair, which take a file apart and put it together again.

Each returns a `Stored`, whose writer codes the new pixels and carries all other parts over as they
are. In each, `image` is the file as Pillow has opened it.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
import tifftools
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from rkm.io.formats.containers import END_OF_IMAGE, JPEG, PNG, bare_png, jpeg_segments, png_chunks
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

# These are markers of JPEG segments. Those from APP0 to COMMENT hold metadata.
APP0, APP1, APP2, APP11, APP14, COMMENT = 0xE0, 0xE1, 0xE2, 0xEB, 0xEE, 0xFE
MP_ENTRIES = 0xB002  # In an MPF index, this tag lists the file's images, with 16 bytes for each.
TAIL = 64  # Within this many bytes of a file's end, a trailer may give its own position.


def read_jpeg(path: Path, image: Image.Image) -> Stored:
    data = path.read_bytes()
    segments = list(jpeg_segments(data))
    end = segments[-1][2] if segments[-1][0] == END_OF_IMAGE else len(data)
    # Adobe's segment says how the old pixels were coded, so the encoder writes its own.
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
        # The encoder's JFIF segment gives way to the old file's metadata.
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
    """Return whether a JPEG segment has this marker, and content that starts with this name."""
    return segment[1] == marker and segment.startswith(name, 4)


def _moved_index(index: bytes, size: int, shift: int) -> bytes:
    """Return an MPF index with the main image's new size, and the later images' new offsets."""
    moved = bytearray(index)
    order = "<" if index.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(f"{order}I", index, 4)
        (count,) = struct.unpack_from(f"{order}H", index, directory)
        for place in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, _, length, first = struct.unpack_from(f"{order}HHII", index, place)
            if tag != MP_ENTRIES:
                continue
            for entry in range(first, first + length, 16):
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
    # In XMP, a number that is also a distance from the file's end is a length, which stays true.
    from_front = places - {len(data) - place for place in places}
    searched = [(0, trailer[-TAIL:])]  # Each part comes with the position that it counts from.
    for start, segment in metadata:
        if _is(segment, APP1, b"Exif"):
            searched += [(0, segment), (start + 10, segment)]
        elif _is(segment, APP1, b"http://ns.adobe.com/xap/"):
            patterns = (rb"""(Length|Offset|Size)(=["']|>)%d\b""" % place for place in from_front)
            if any(re.search(pattern, segment) for pattern in patterns):
                return True
    return any(
        struct.pack(f"{order}I", place - base) in content
        for base, content in searched
        for place in places
        for order in "<>"
    )


CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by PNG's colour type
OF_THE_PALETTE = {b"PLTE", b"tRNS", b"hIST", b"sBIT"}
OF_THE_CODING = {b"iDOT"}  # Apple's chunk holds offsets into the old pixels.
# A capital last letter says that a chunk depends on the pixels. These stay true of the new ones.
STILL_TRUE = {b"IHDR", b"IDAT", b"IEND", b"bKGD", b"sPLT", b"tIME", b"acTL", b"fcTL"}
STILL_TRUE |= {b"cHRM", b"gAMA", b"iCCP", b"sRGB", b"cICP", b"mDCV", b"cLLI"}
STILL_TRUE |= {b"pCAL", b"sCAL", b"sTER", *OF_THE_PALETTE}


def read_png(path: Path, image: Image.Image) -> Stored:
    data = path.read_bytes()
    depth, colour_type = data[24:26]
    has_palette = image.mode == "P"
    if depth < 8 and not has_palette:
        raise wrong_depth()
    chunks = list(png_chunks(data))
    trailer = data[len(PNG) + sum(len(chunk) for _, chunk in chunks) :]
    for name, _ in chunks:
        if name == b"fdAT":
            raise several_frames()
        if name[3:].isupper() and name not in STILL_TRUE | OF_THE_CODING:
            raise would_lose(f"a chunk that is tied to its pixels ({name.decode('latin_1')})")
    chunks = _without_palette(chunks) if has_palette else chunks

    def write(samples: np.ndarray, target: Path) -> None:
        new: dict[bytes, list[bytes]] = {b"IHDR": [], b"IDAT": []}
        for name, chunk in png_chunks(bytes(imagecodecs.png_encode(samples))):
            if name in new:
                new[name].append(chunk)
        parts = [PNG]
        for name, chunk in chunks:
            if name in new:
                # All the new chunks of this name take the place of the first old one.
                parts += new[name]
                new[name] = []
            elif name not in OF_THE_CODING:
                parts.append(chunk)
        target.write_bytes(b"".join([*parts, trailer]))

    if has_palette:
        return Stored.of(image.convert(written_mode(image)), write)
    channels = CHANNELS[colour_type]
    samples = np.atleast_3d(imagecodecs.png_decode(bare_png(data)))[..., :channels]
    return Stored(samples, 1 if channels < 3 else 3, write)


def _without_palette(chunks: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Drop the palette's chunks. The background, which was an entry of it, becomes a colour."""
    palette = dict(chunks)[b"PLTE"][8:-4]
    kept = []
    for name, chunk in chunks:
        if name == b"bKGD":
            colour = palette[3 * chunk[8] :][:3].ljust(3, b"\0")
            content = name + struct.pack(">3H", *colour)
            kept.append((name, b"\0\0\0\6" + content + zlib.crc32(content).to_bytes(4)))
        elif name not in OF_THE_PALETTE:
            kept.append((name, chunk))
    return kept


LOSSLESS = {"NONE", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "LZMA", "ZSTD"}
TIFF_COLOURS = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3, "SEPARATED": 4}
# These TIFF tags say how the samples are laid out and coded. All others are carried over.
LAYOUT = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325}
LAYOUT |= {338, 339, 347, *range(512, 533)}
# These tags cannot be carried over, so a file that has one is refused.
TIED_TO_THE_FILE = {
    330: "further images, such as a pyramid",
    37500: "a maker's note, with positions in the old file",
    37724: "Photoshop's layers",
    52545: "signed content credentials",
}
PADDING = 16  # This many bytes may follow the last part of a file, for alignment.


def read_tiff(path: Path, image: Image.Image) -> Stored:
    with tifffile.TiffFile(path) as file:
        page, order = file.pages.first, file.byteorder
        samples = np.atleast_3d(page.asarray())
        if file.series[0].size > page.size:  # ImageJ gives a large stack a single directory.
            raise several_frames()
    if page.axes == "SYX":
        samples = samples.transpose(1, 2, 0)
    meaning = PHOTOMETRIC(page.photometric)
    coding = COMPRESSION(page.compression).name
    if meaning == PHOTOMETRIC.PALETTE:
        palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        colours = palette.take(samples[..., 0].astype(np.uint8), axis=0, mode="clip")
        samples = np.dstack([colours, samples[..., 1:].astype(np.uint8)])
        meaning = PHOTOMETRIC.RGB
    elif page.bitspersample != 8 * samples.itemsize:
        raise wrong_depth()
    if (meaning, coding) == (PHOTOMETRIC.YCBCR, "JPEG"):
        meaning = PHOTOMETRIC.RGB  # The JPEG decoder has converted it.
    if meaning.name not in TIFF_COLOURS:
        raise Unwritable(f"its colours are stored as {meaning.name}; convert it to RGB")
    _check_carried(path, page)

    def write(samples: np.ndarray, target: Path) -> None:
        coded = io.BytesIO()
        tifffile.imwrite(
            coded,
            samples if samples.shape[2] > 1 else samples[..., 0],
            byteorder=order,
            photometric=meaning,
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=page.extrasamples or None,
            compression=COMPRESSION[coding if coding in LOSSLESS else "ADOBE_DEFLATE"],
        )
        new = tifftools.read_tiff(coded)
        old_tags = tifftools.read_tiff(path)["ifds"][0]["tags"]
        first = new["ifds"][0]
        first["tags"] = {code: tag for code, tag in first["tags"].items() if code in LAYOUT}
        first["tags"] |= {code: tag for code, tag in old_tags.items() if code not in LAYOUT}
        tifftools.write_tiff(new, target)

    premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return Stored(samples, TIFF_COLOURS[meaning.name], write, premultiplied)


def _check_carried(path: Path, page: Any) -> None:
    """Refuse a TIFF with a tag that cannot be carried over, or with data after its last part."""
    ends = [sum(part) for part in zip(page.dataoffsets, page.databytecounts, strict=True)]
    for directory in _directories(tifftools.read_tiff(path)["ifds"]):
        tags, big = directory["tags"], directory["bigtiff"]
        ends.append(directory["offset"] + (16 + 20 * len(tags) if big else 6 + 12 * len(tags)))
        for code, tag in tags.items():
            if code in TIED_TO_THE_FILE:
                raise would_lose(TIED_TO_THE_FILE[code])
            size = tifftools.Datatype[tag["datatype"]].size
            ends.append(tag.get("offset", 0) + tag["count"] * size)
    with path.open("rb") as file:
        file.seek(max(ends) + PADDING)
        if file.read().strip(b"\0"):
            raise would_lose("appended data")


def _directories(directories: list[Any]) -> Iterator[Any]:
    """Yield these TIFF directories, and all that their tags lead to, such as that of the EXIF."""
    for directory in directories:
        yield directory
        for tag in directory["tags"].values():
            for chain in tag.get("ifds", []):
                yield from _directories(chain)
