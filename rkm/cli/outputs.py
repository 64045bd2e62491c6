"""The command's files: where they may go, and how they are written."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from PIL import Image

from rkm.images.decoding import (
    UNSUPPORTED_SUFFIXES,
    NotAnImage,
    Unreadable,
    upright_size,
    writable_format,
)
from rkm.images.files import load_array
from rkm.runtime import pages, tables
from rkm.runtime.atomic import atomic_path
from rkm.runtime.errors import RKMError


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


def check_file(output: Path, inputs: Iterable[Path]) -> None:
    """Before any work: the file can be written, and is not an input or anything like one."""
    suffix = output.suffix.lower()
    if output.exists() and not output.is_file():
        raise RKMError(f"{output} is not a plain file. Give -o a file name.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise RKMError(f"{output} is an input. Give -o another name.")
    if (
        writable_format(output)
        or suffix in {".npy", ".npz", *UNSUPPORTED_SUFFIXES}
        or _is_image(output)
    ):
        raise RKMError(f"{output} names an image file. Give -o another name.")
    _check_writable(output.parent, output)


def check_embeddings(output: Path, inputs: Iterable[Path]) -> None:
    """Only earlier embeddings are replaced: another array may be someone's images."""
    if output.suffix.lower() != ".npy":
        raise RKMError(f"{output} does not end in .npy. Give --embeddings such a name.")
    if output.exists():
        old = load_array(output)
        is_input = any(path.exists() and output.samefile(path) for path in inputs)
        if is_input or old.ndim != 2 or old.dtype != np.float32:
            raise RKMError(f"{output} holds other data. Give --embeddings another name.")
    _check_writable(output.parent, output)


def check_folder(output: Path, images: Path | None = None) -> None:
    if images and output.resolve().is_relative_to(images.resolve()):
        raise RKMError(f"{output} lies within the input, {images}. Give -o a folder outside it.")
    _check_writable(output, output)


def check_new(paths: list[Path]) -> None:
    """Images are never overwritten: any of them may be someone's original."""
    if taken := next((path for path in paths if path.exists() or path.is_symlink()), None):
        raise RKMError(f"{taken} exists already. Remove it, or give -o a new folder.")


def image_paths(folder: Path, names: list[str]) -> list[Path]:
    """The same names. One without an image suffix gets `.png`, as often as it takes to be new."""
    taken, paths = set(names), []
    for name in names:
        if not writable_format(Path(name)):
            while name in taken:
                name += ".png"
            taken.add(name)
        paths.append(folder / name)
    return paths


def write_image(path: Path, image: np.ndarray) -> None:
    """From floats in [0, 1], (H, W) or (H, W, C), in the format that the suffix names."""
    with writing(path), atomic_path(path) as scratch:
        pixels = np.rint(image.squeeze() * 255).astype(np.uint8)
        options = {"quality": 95} if writable_format(path) in ("JPEG", "WEBP", "AVIF") else {}
        Image.fromarray(pixels).save(scratch, writable_format(path), **options)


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


def _is_image(path: Path) -> bool:
    try:
        return bool(upright_size(path))
    except (NotAnImage, Unreadable):
        return False


def _check_writable(folder: Path, target: Path) -> None:
    with (
        writing(target),
        TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())),
    ):
        pass
