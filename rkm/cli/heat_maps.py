"""The pictures of `rkm scan --heat-maps`: each image in grey, with its faults in colour."""

import os
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from rkm.cli.outputs import check_all_apart, with_png
from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.scan.columns import HEAT_MAP_KEY
from rkm.scan.scales import read_overview
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError
from rkm.utils.paths import writing
from rkm.utils.progress import progress

LEVELS = 0.2, 1, 2.5  # scores, and their colours and opacities
# Red, green, blue and opacity at each.
COLOURS = (255, 255, 230), (230, 140, 20), (0, 0, 20), (0, 0.45, 0.6)
LEAST_SIDE = 224  # pixels; smaller images are enlarged, so that each place shows


def check(folder: Path, pictures: ImageSet, source: Path, force: bool) -> None:
    """Before any work: only earlier heat maps of the same set would be replaced."""
    if folder.exists() and not folder.is_dir():
        raise RKMError(f"{folder} is a file. Give --heat-maps a folder.")
    paths = [folder / with_png(name) for name in pictures.names]
    check_all_apart(paths, source, "--heat-maps")
    shown = {path: _image_of(path) for path in paths if os.path.lexists(path)}
    for path, digest in shown.items():
        if digest is None:
            raise RKMError(f"{path} exists, and is no heat map. Give --heat-maps a new folder.")
    own = set(pictures.hashes)
    foreign = [path for path, digest in shown.items() if digest not in own]
    if foreign and not force and not _mostly_of(folder, own):
        raise RKMError(
            f"{folder} holds the heat maps of other images, such as {foreign[0]}. Give "
            "--heat-maps a new folder, or replace them with --force."
        )


def write(folder: Path, pictures: ImageSet, heat: np.ndarray, table: Path) -> list[str]:
    """Returns each picture's file, relative to the table; empty for an unreadable one."""
    cells, start = [""] * len(pictures), os.path.relpath(folder.resolve(), table.resolve().parent)
    rows = [row for row in range(len(pictures)) if row not in pictures.unreadable]
    with decoding.own_limits():
        for row in progress("heat maps", len(rows), "image", iterable=rows, delay=3, leave=False):
            name, about = with_png(pictures.names[row]), PngInfo()
            about.add_text(HEAT_MAP_KEY, pictures.hashes[row])
            try:
                picture = _painted(read_overview(pictures, row), heat[row])
                with writing(folder / name, "--heat-maps"), atomic_path(folder / name) as scratch:
                    picture.save(scratch, "PNG", pnginfo=about, compress_level=3)
            except (Unreadable, NotAnImage):
                continue
            cells[row] = Path(start, name).as_posix()
    return cells


def _painted(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    times = -(-LEAST_SIDE // max(picture.size))
    size = picture.width * times, picture.height * times
    grey = np.asarray(picture.convert("L").resize(size, Image.Resampling.NEAREST))[..., None]
    scores = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BICUBIC))
    tint = np.stack([np.interp(scores, LEVELS, values) for values in COLOURS], 2)
    return Image.fromarray((grey + tint[..., 3:] * (tint[..., :3] - grey)).astype(np.uint8))


def _mostly_of(folder: Path, hashes: set[str]) -> bool:
    """Return whether the folder is this set's, in which a few images have been replaced."""
    shown = set(map(_image_of, folder.rglob("*.png"))) - {None}
    return len(shown & hashes) > len(shown) / 2


def _image_of(path: Path) -> str | None:
    """Return the hash of the image that a heat map shows, and None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get(HEAT_MAP_KEY)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
