"""Heat maps as PNG files: each image in grey, with its unusual places in colour."""

import math
import os
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.names import with_png
from rkm.scan.scales import read_overview
from rkm.scan.table import HEAT_MAP_KEY
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import check_all_apart, writing
from rkm.utils.progress import progress

# The red, green, blue and opacity at each of these scores. Between them they are interpolated.
COLOURS = {0.2: (255, 230, 0, 0), 1: (255, 140, 0, 0.45), 2.5: (230, 20, 20, 0.6)}
MIN_SIDE = 224  # Smaller images are enlarged, so that each place shows.


def check_heat_map_folder(folder: Path, images: ImageSet, force: bool) -> None:
    """Refuse to replace any file but an earlier heat map: of this set, or with `force` of any."""
    option = _option()
    if folder.exists() and not folder.is_dir():
        raise RKMError(f"{folder} is a file. Give {option} a folder.")
    paths = _paths(folder, images)
    if images.source:
        check_all_apart(paths, images.source, option)
    shown = {path: _hash_shown(path) for path in paths if os.path.lexists(path)}
    for path, digest in shown.items():
        if digest is None:
            raise RKMError(f"{path} exists, and is no heat map. Give {option} a new folder.")
    own = set(images.hashes)
    foreign = [path for path, digest in shown.items() if digest not in own]
    if foreign and not force and not _is_mostly_of(folder, own):
        raise RKMError(
            f"{folder} holds the heat maps of other images, such as {foreign[0]}. Give "
            f"{option} a new folder, or replace them with {parameter('force', 'force=True')}."
        )


def write_heat_maps(folder: Path, images: ImageSet, heat_maps: np.ndarray) -> list[Path | None]:
    """Paint each image's heat map, and return the files, with None for an unreadable image."""
    paths = _paths(folder, images)
    written: list[Path | None] = [None] * len(images)
    rows = np.flatnonzero(~np.isnan(heat_maps[:, 0, 0])).tolist()
    with decoding.own_limits():
        for row in progress("heat maps", len(rows), "image", iterable=rows, delay=3, leave=False):
            try:
                painted = _painted(read_overview(images, row), heat_maps[row])
            except (Unreadable, NotAnImage):
                continue
            text = PngInfo()
            text.add_text(HEAT_MAP_KEY, images.hashes[row])
            with writing(paths[row], _option()), atomic_path(paths[row]) as scratch:
                painted.save(scratch, "PNG", pnginfo=text, compress_level=3)
            written[row] = paths[row]
    return written


def _option() -> str:
    return parameter("heat_maps", "`folder`")


def _paths(folder: Path, images: ImageSet) -> list[Path]:
    """Name the files by the images' places, since a listed name may lead out of the folder."""
    names = zip(images.places, images.names, strict=True)
    return [folder / with_png(place or name) for place, name in names]


def _painted(image: Image.Image, heat_map: np.ndarray) -> Image.Image:
    factor = math.ceil(MIN_SIDE / max(image.size))
    size = image.width * factor, image.height * factor
    grey = np.asarray(image.convert("L").resize(size, Image.Resampling.NEAREST))[..., None]
    scores = np.asarray(Image.fromarray(heat_map).resize(size, Image.Resampling.BICUBIC))
    channels = zip(*COLOURS.values(), strict=True)
    tint = np.stack([np.interp(scores, list(COLOURS), values) for values in channels], 2)
    colour, opacity = tint[..., :3], tint[..., 3:]
    return Image.fromarray((grey + opacity * (colour - grey)).astype(np.uint8))


def _is_mostly_of(folder: Path, hashes: set[str]) -> bool:
    """Return whether the folder is this set's, in which a few images have been replaced."""
    shown = set(map(_hash_shown, folder.rglob("*.png"))) - {None}
    return len(shown & hashes) > len(shown) / 2


def _hash_shown(path: Path) -> str | None:
    """Return the hash of the image that a heat map shows, and None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get(HEAT_MAP_KEY)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
