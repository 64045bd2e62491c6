"""A user's training images at their own sizes, contaminated like the resized ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from rkm.datasets.contamination import FOREIGN, Planted, spoil
from rkm.images import decoding
from rkm.images.pictures import as_pictures
from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError


def start_originals(folder: Path) -> None:
    """Make the folder, or remove what `write_originals` left in it. It is never empty, for DVC."""
    marker = folder / "about.json"
    if not marker.is_file() and any(folder.glob("*")):
        raise RKMError(f"The pipeline writes to {folder}, which holds other files. Move them away.")
    for path in folder.glob("*/*"):
        if path.name.isdecimal() and path.parent.name.isdecimal():
            path.unlink()
    with atomic_path(marker) as scratch:
        scratch.write_bytes(b'{"layout": "<class>/<row>"}\n')


def write_originals(folder: Path, own: Any, planted: Planted, foreign: Any, rng: Generator) -> None:
    """Write `<class>/<row>` files, so that no name tells which were spoiled or replaced.

    `own` and `foreign` are paths or arrays.
    """
    pictures = as_pictures(own)
    donors = None if foreign is None else as_pictures(foreign)
    for row, number in enumerate(pictures.class_numbers()):
        target, kind = folder / str(number) / str(row), planted.kinds[row]
        target.parent.mkdir(parents=True, exist_ok=True)
        if donors and kind == FOREIGN:
            donors.copy(planted.donors[row], target)
            continue
        pictures.copy(row, target)
        if kind:
            with decoding.own_limits(), decoding.at_own_size(target) as (picture, _):
                pixels = np.atleast_3d(np.asarray(picture))
            Image.fromarray(spoil(pixels[None], kind, rng).squeeze()).save(target, "PNG")


def list_originals(folder: Path) -> Sequence[Path]:
    """In the order of the training images."""
    return sorted(folder.glob("*/*"), key=lambda path: int(path.name))
