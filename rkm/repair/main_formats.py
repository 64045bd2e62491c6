"""A file's samples as they are stored, and the error for a file that cannot be written again."""

import io
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
import tifftools
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from rkm.io.formats.containers import END_OF_IMAGE, JPEG, PNG, bare_png, jpeg_segments, png_chunks

QUALITY = 96  # for lossy formats; the file's own would bring its damage back
COLOURS = {"L": 1, "LA": 1, "I": 1, "I;16": 1, "F": 1, "RGB": 3, "RGBA": 3, "CMYK": 4}
PALETTES = ("P", "PA")


class Unwritable(Exception):
    """A file that would lose something if it were written again. The message says what."""


class Stored(NamedTuple):
    samples: np.ndarray  # (H, W, channels)
    colours: int  # the leading channels; any others are opacity
    write: Callable[[np.ndarray, Path], object]
    premultiplied: bool = False

    @classmethod
    def of(cls, image: Image.Image, write: Callable[[np.ndarray, Path], object]) -> "Stored":
        samples = np.atleast_3d(np.asarray(image))
        samples = samples.astype(np.uint16) if image.mode == "I" else samples
        return cls(samples, COLOURS[image.mode], write)


def written_mode(image: Image.Image) -> str:
    """A palette gives way to full colour. Its few colours would show the repair as bands."""
    if image.mode not in PALETTES:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def encoded(samples: np.ndarray, mode: str, kind: str, **options: Any) -> bytes:
    samples = samples.astype(np.int32) if mode == "I" else samples
    image = Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes())
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def would_lose(what: str) -> Unwritable:
    return Unwritable(f"it carries {what}, which a new file could not keep; repair a plain copy")


def wrong_depth() -> Unwritable:
    return Unwritable("its bit depth cannot be written; save it as PNG or TIFF of 8 or 16 bits")


def several_frames() -> Unwritable:
    return Unwritable("it has several frames or pages; save them as single images")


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


CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
OF_THE_PALETTE = {b"PLTE", b"tRNS", b"hIST", b"sBIT"}
OF_THE_CODING = {b"iDOT"}  # Apple's offsets into the old pixels
# A capital last letter says that a chunk depends on the pixels. These hold for the new ones too.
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
            new.get(name, []).append(chunk)
        parts = [PNG]
        for name, chunk in chunks:
            if name in new:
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
    """The background, which was an entry of the palette, becomes that entry's colour."""
    palette, kept = dict(chunks)[b"PLTE"][8:-4], []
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
# The tags that say how the samples are laid out and coded. All others are carried over.
LAYOUT = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325}
LAYOUT |= {338, 339, 347, *range(512, 533)}
TIED_TO_THE_FILE = {
    330: "further images, such as a pyramid",
    37500: "a maker's note, with positions in the old file",
    37724: "Photoshop's layers",
    52545: "signed content credentials",
}
PADDING = 16  # bytes that may follow the last part of a file, for alignment


def read_tiff(path: Path, image: Image.Image) -> Stored:
    with tifffile.TiffFile(path) as file:
        page, order = file.pages.first, file.byteorder
        samples = np.atleast_3d(page.asarray())
        if file.series[0].size > page.size:  # ImageJ gives a large stack a single directory
            raise several_frames()
    if page.axes == "SYX":
        samples = samples.transpose(1, 2, 0)
    meaning, coding = PHOTOMETRIC(page.photometric), COMPRESSION(page.compression).name
    if meaning == PHOTOMETRIC.PALETTE:
        palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        colours = palette.take(samples[..., 0].astype(np.uint8), axis=0, mode="clip")
        samples, meaning = np.dstack([colours, samples[..., 1:].astype(np.uint8)]), PHOTOMETRIC.RGB
    elif page.bitspersample != 8 * samples.itemsize:
        raise wrong_depth()
    if (meaning, coding) == (PHOTOMETRIC.YCBCR, "JPEG"):
        meaning = PHOTOMETRIC.RGB  # as it is decoded
    if meaning.name not in TIFF_COLOURS:
        raise Unwritable(f"its colours are stored as {meaning.name}; convert it to RGB")
    _check_carried(path, page)

    def write(samples: np.ndarray, target: Path) -> None:
        tifffile.imwrite(
            coded := io.BytesIO(),
            samples if samples.shape[2] > 1 else samples[..., 0],
            byteorder=order,
            photometric=meaning,
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=page.extrasamples or None,
            compression=COMPRESSION[coding if coding in LOSSLESS else "ADOBE_DEFLATE"],
        )
        new, old = tifftools.read_tiff(coded), tifftools.read_tiff(path)["ifds"][0]["tags"]
        first = new["ifds"][0]
        first["tags"] = {code: tag for code, tag in first["tags"].items() if code in LAYOUT}
        first["tags"] |= {code: tag for code, tag in old.items() if code not in LAYOUT}
        tifftools.write_tiff(new, target)

    premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return Stored(samples, TIFF_COLOURS[meaning.name], write, premultiplied)


def _check_carried(path: Path, page: Any) -> None:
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
    for directory in directories:
        yield directory
        for tag in directory["tags"].values():
            for chain in tag.get("ifds", []):
                yield from _directories(chain)
