"""The command's files: where they may go, and how they are written."""

import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from PIL import Image

from rkm.cli.earlier import EMBEDDINGS, Kind
from rkm.images.decoding import (
    as_shown,
    at_own_size,
    header,
    named_like_an_image,
    own_limits,
    writable_format,
)
from rkm.images.faults import NotAnImage, Unreadable
from rkm.runtime import pages, tables
from rkm.runtime.atomic import atomic_path, clear_leftovers
from rkm.runtime.errors import RKMError

MAX_NAME = 255  # bytes
ROUNDING = 0.05  # levels, on average


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name the user's path in a failure, not the scratch file."""
    try:
        yield
    except OSError as error:
        raise RKMError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Free some space, or choose another place with -o."
        ) from error


def check_file(output: Path, inputs: Iterable[Path], kind: Kind, force: bool = False) -> None:
    """Before any work: the file can be written, and nothing of the user's is lost by that."""
    if output.exists() and not output.is_file():
        raise RKMError(f"{output} is not a plain file. Give the output a file name.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise RKMError(f"{output} is an input. Give the output another name.")
    is_array = output.suffix.lower() in (".npy", ".npz") and kind is not EMBEDDINGS
    if named_like_an_image(output) or is_array or _is_image(output):
        raise RKMError(f"{output} names an image file. Give the output another name.")
    if output.exists() and output.stat().st_size and not (force or kind.recognises(output)):
        raise RKMError(
            f"{output} holds other data than an earlier {kind.name}. Give the output another "
            "name, or replace it with --force."
        )
    _check_writable(Path(os.path.realpath(output)).parent, output)


def check_embeddings(output: Path, inputs: Iterable[Path], force: bool) -> None:
    if output.suffix.lower() != ".npy":
        raise RKMError(f"{output} does not end in .npy. Give --embeddings such a name.")
    check_file(output, inputs, EMBEDDINGS, force)


def check_folder(output: Path, images: Path | None = None) -> None:
    if images and output.resolve().is_relative_to(images.resolve()):
        raise RKMError(f"{output} lies within the input, {images}. Give -o a folder outside it.")
    _check_writable(output, output)


def image_paths(folder: Path, names: list[str]) -> list[Path]:
    """The same names. One without a suffix that can be written gets `.png`, and stays unique."""
    taken, paths = set(names), []
    for name in names:
        if not writable_format(Path(name)):
            while name in taken:
                name = _with_png(name)
            taken.add(name)
        paths.append(folder / name)
    return paths


def write_images(paths: list[Path], images: np.ndarray) -> int:
    """From floats in [0, 1], in the formats that the suffixes name. Returns how many were new.

    No image is overwritten, since any may be someone's original. One that is there already, as an
    interrupted run leaves it, is kept.
    """
    coded = {path: _coded(image, path) for path, image in zip(paths, images, strict=True)}
    new = [path for path in paths if not os.path.lexists(path)]
    for path in sorted(coded.keys() - set(new)):
        if not _shows(path, coded[path]):
            raise RKMError(f"{path} exists already. Remove it, or give -o a new folder.")
    for path in new:
        with writing(path), atomic_path(path) as scratch:
            scratch.write_bytes(coded[path])
    return len(new)


def write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    rounded = ([round(x, 3) if isinstance(x, float) else x for x in row] for row in rows)
    with writing(path):
        tables.write_table(path, header, rounded)


def write_array(path: Path, array: np.ndarray) -> None:
    with writing(path), atomic_path(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)


def write_page(path: Path, html: str) -> None:
    with writing(path):
        pages.write(path, html)


def _with_png(name: str) -> str:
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


def _is_image(path: Path) -> bool:
    try:
        with own_limits():
            return bool(header(path))
    except (NotAnImage, Unreadable):
        return False


def _check_writable(folder: Path, target: Path) -> None:
    with (
        writing(target),
        TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())),
    ):
        clear_leftovers(folder)
