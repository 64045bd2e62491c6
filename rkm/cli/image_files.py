"""The images that `generate` and `denoise` write: their names, and never over a user's own."""

import io
import os
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.cli import records
from rkm.images.decoding import as_shown, at_own_size, own_limits, writable_format
from rkm.images.faults import NotAnImage, Unreadable
from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError
from rkm.runtime.places import writing

MAX_NAME = 255  # bytes
ROUNDING = 0.05  # levels, on average


def image_paths(folder: Path, names: list[str]) -> list[Path]:
    """The same names. One without a suffix that can be written gets `.png`, and stays unique."""
    taken, paths = set(names), []
    for name in names:
        if not writable_format(Path(name)):
            while name in taken:
                name = with_png(name)
            taken.add(name)
        paths.append(folder / name)
    return paths


def write_images(paths: list[Path], images: np.ndarray, replaceable: Collection[str] = ()) -> int:
    """From floats in [0, 1], in the formats that the suffixes name. Returns how many were new.

    An image that is there already, as an interrupted run leaves it, is kept. Any other may be
    someone's original, and is overwritten only if its checksum is among the `replaceable`.
    """
    coded = {path: _coded(image, path) for path, image in zip(paths, images, strict=True)}
    new = [path for path in paths if not (os.path.lexists(path) and _shows(path, coded[path]))]
    for path in filter(os.path.lexists, new):
        if path.is_symlink() or not path.is_file() or records.checksum(path) not in replaceable:
            raise RKMError(f"{path} exists already. Remove it, or give -o a new folder.")
    for path in new:
        with writing(path), atomic_path(path) as scratch:
            scratch.write_bytes(coded[path])
    return len(new)


def with_png(name: str) -> str:
    folder, slash, own = name.rpartition("/")
    if len(os.fsencode(own)) > MAX_NAME - len(".png"):
        mark = f"~{zlib.crc32(os.fsencode(own)):08x}"
        while len(os.fsencode(own + mark)) > MAX_NAME - len(".png"):
            own = own[:-1]
        own += mark
    return f"{folder}{slash}{own}.png"


def _coded(image: np.ndarray, path: Path) -> bytes:
    pixels, kind = np.rint(image.squeeze() * 255).astype(np.uint8), writable_format(path)
    options = {"quality": 95} if kind in ("JPEG", "WEBP", "AVIF") else {}
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _shows(path: Path, coded: bytes) -> bool:
    """But for rounding, which another device or number of threads may change."""
    try:
        with own_limits(), at_own_size(path) as (old, _):
            new = as_shown(Image.open(io.BytesIO(coded)))
            alike = (old.size, old.mode) == (new.size, new.mode)
            return alike and bool(abs(np.asarray(old, int) - np.asarray(new)).mean() < ROUNDING)
    except (NotAnImage, Unreadable):
        return False
