"""The sheet: one page that shows repaired images before and after, and why the others were left."""

import io
from collections import defaultdict
from pathlib import Path

from PIL import Image

from rkm.io import decoding, pages
from rkm.io.image_set import ImageSet
from rkm.repair.fitting import CLEAN
from rkm.repair.folder import RepairResult, source_file
from rkm.repair.record import SHEET, Entry, Record, result_names

# These two limits bound the size of the page.
MAX_PAIRS_SHOWN = 24
MAX_NAMES_SHOWN = 50  # for each reason
WHOLE_SIDE = 256
CLOSE_UP_SIDE = 128


def write_sheet(record: Record, images: ImageSet, results: list[RepairResult]) -> None:
    left = defaultdict(list)
    for name, result in zip(images.names, results, strict=True):
        if not result.repaired:
            left[result.reason].append(name)
    clean = left.pop(CLEAN, [])
    names = result_names(images)
    pairs = []
    for row in _shown_rows(results):
        with source_file(images, row, record.folder) as source:
            before = _views(source, images.bit_depth)
        after = _views(record.folder / names[row], images.bit_depth)
        views = list(zip(before, after, strict=True))
        pairs.append((images.names[row], results[row].reason, views))
    html = pages.template("rkm.repair", "sheet.html").render(
        total=len(results),
        repaired=sum(result.repaired for result in results),
        pairs=pairs,
        clean=len(clean),
        left=sorted(left.items(), key=lambda item: -len(item[1])),
        named=MAX_NAMES_SHOWN,
    )
    with record.writing(SHEET, Entry()) as scratch:
        pages.write(scratch, html)


def _shown_rows(results: list[RepairResult]) -> list[int]:
    """Return some repaired rows, spread evenly from the largest change to the smallest."""
    rows = [row for row, result in enumerate(results) if result.repaired]
    rows.sort(key=lambda row: -(results[row].change or 0))
    return pages.spread(rows, MAX_PAIRS_SHOWN)


def _views(path: Path, bit_depth: int | None) -> list[str]:
    """Return the whole image and, since shrinking hides noise, its middle pixel for pixel."""
    with decoding.own_limits(), decoding.decoded(path, bit_depth) as (image, _, _):
        if max(image.size) <= CLOSE_UP_SIDE:
            return [_data_url(image)]
        left, top = (max(0, side - CLOSE_UP_SIDE) // 2 for side in image.size)
        middle = image.crop((left, top, left + CLOSE_UP_SIDE, top + CLOSE_UP_SIDE))
        image.thumbnail((WHOLE_SIDE, WHOLE_SIDE))
        return [_data_url(image), _data_url(middle)]


def _data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG", icc_profile=None)
    return pages.data_url(file)
