"""A PNG with new pixels among its old chunks. Pillow would drop half of 16-bit colour."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from rkm.io.formats.containers import PNG, bare_png, png_chunks
from rkm.repair.formats.stored import Stored, several_frames, would_lose, written_mode, wrong_depth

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
