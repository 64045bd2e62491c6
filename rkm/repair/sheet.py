"""One page of repaired images before and after, and of the others with their reasons."""

import io
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.io import decoding, pages
from rkm.io.image_set import ImageSet
from rkm.repair.fitting import SOUND
from rkm.repair.folder import RepairResult, names_of, source_file
from rkm.repair.record import SHEET, Entry, Record

SHOWN, NAMED = 24, 50  # pairs, and names for each reason; so the page's size is bounded
WHOLE, CLOSE_UP = 256, 128


def write_sheet(record: Record, pictures: ImageSet, outcomes: list[RepairResult]) -> None:
    output, results, left = record.folder, names_of(pictures), defaultdict(list)
    for name, outcome in zip(pictures.names, outcomes, strict=True):
        if not outcome.repaired:
            left[outcome.reason].append(name)
    repaired = [row for row, outcome in enumerate(outcomes) if outcome.repaired]
    repaired.sort(key=lambda row: -(outcomes[row].change or 0))
    pairs, depth = [], pictures.bit_depth
    for rank in np.linspace(0, len(repaired) - 1, min(SHOWN, len(repaired))).round().astype(int):
        row = repaired[rank]
        with source_file(pictures, row, output) as source:
            views = zip(_views(source, depth), _views(output / results[row], depth), strict=True)
        pairs.append((pictures.names[row], outcomes[row].reason, list(views)))
    html = pages.template("rkm.repair", "sheet.html").render(
        total=len(outcomes),
        repaired=len(repaired),
        pairs=pairs,
        sound=len(left.pop(SOUND, [])),
        left=sorted(left.items(), key=lambda item: -len(item[1])),
        named=NAMED,
    )
    with record.writing(SHEET, Entry()) as scratch:
        pages.write(scratch, html)


def _views(path: Path, bit_depth: int | None) -> list[str]:
    """The whole picture and, since shrinking hides noise, the middle of it pixel for pixel."""
    with decoding.own_limits(), decoding.decoded(path, bit_depth) as (picture, _, _):
        if max(picture.size) <= CLOSE_UP:
            return [_data_url(picture)]
        left, top = (max(0, side - CLOSE_UP) // 2 for side in picture.size)
        middle = picture.crop((left, top, left + CLOSE_UP, top + CLOSE_UP))
        picture.thumbnail((WHOLE, WHOLE))
        return [_data_url(picture), _data_url(middle)]


def _data_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG", icc_profile=None)
    return pages.data_url(file)
