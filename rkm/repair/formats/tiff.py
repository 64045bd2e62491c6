"""A TIFF with new samples under its old tags."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import tifftools
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from rkm.repair.formats.stored import Stored, Unwritable, several_frames, would_lose, wrong_depth

LOSSLESS = {"NONE", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "LZMA", "ZSTD"}
COLOURS = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3, "SEPARATED": 4}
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
    if meaning.name not in COLOURS:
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
    return Stored(samples, COLOURS[meaning.name], write, premultiplied)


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
