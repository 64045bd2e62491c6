"""Where the commands' files may go, and how they are written without loss of a user's own."""

import io
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rkm.cli import records
from rkm.cli.records import EMBEDDINGS, Kind
from rkm.io.decoding import (
    as_shown,
    decoded,
    header,
    named_like_an_image,
    own_limits,
    writable_format,
)
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.names import with_png
from rkm.utils.atomic import atomic_path, clear_leftovers
from rkm.utils.errors import RKMError
from rkm.utils.paths import check_apart, try_writing, writing

ROUNDING = 0.05  # Two images are the same if they differ by less than this many levels on average.


def image_paths(folder: Path, names: list[str]) -> list[Path]:
    """Return a path in `folder` for each name. A suffix that cannot be written gains `.png`."""
    taken, paths = set(names), []
    for name in names:
        if not writable_format(Path(name)):
            while name in taken:
                name = with_png(name)
            taken.add(name)
        paths.append(folder / name)
    return paths


def write_images(paths: list[Path], images: np.ndarray, replaceable: Collection[str] = ()) -> int:
    """Write floats from 0 to 1 in the formats that the suffixes name. Return how many were new.

    An image that is there already, as an interrupted run leaves it, is kept. Any other may be
    someone's original, and is overwritten only if its checksum is among the `replaceable`.
    """
    coded = {path: _coded(image, path) for path, image in zip(paths, images, strict=True)}
    new = [path for path in paths if not (os.path.lexists(path) and _shows(path, coded[path]))]
    for path in filter(os.path.lexists, new):
        if path.is_symlink() or not path.is_file() or records.checksum(path) not in replaceable:
            raise RKMError(f"{path} exists already. Remove it, or give -o another name.")
    for path in new:
        with writing(path), atomic_path(path) as scratch:
            scratch.write_bytes(coded[path])
    return len(new)


def _coded(image: np.ndarray, path: Path) -> bytes:
    pixels = np.rint(image.squeeze() * 255).astype(np.uint8)
    kind = writable_format(path)
    options = {"quality": 95} if kind in ("JPEG", "WEBP", "AVIF") else {}
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def _shows(path: Path, coded: bytes) -> bool:
    """Return whether a file shows this image, but for the rounding of another device."""
    try:
        with own_limits(), decoded(path) as (old, _, _):
            new = as_shown(Image.open(io.BytesIO(coded)))
            alike = (old.size, old.mode) == (new.size, new.mode)
            return alike and bool(abs(np.asarray(old, int) - np.asarray(new)).mean() < ROUNDING)
    except (NotAnImage, Unreadable):
        return False


@dataclass(frozen=True)
class Output:
    """A file that a command is to write for one set of images."""

    path: Path
    kind: Kind
    source: Path
    hashes: Sequence[str]  # of the set's images
    force: bool
    option: str = "-o"

    def check(self, is_of_set: Callable[[Path], bool]) -> None:
        """Refuse to replace anything but an unedited output for the same set.

        `is_of_set` tells that from the content of a file that has no record.
        """
        if self.force or not self.path.is_file() or not self.path.stat().st_size:
            return
        remedy = f"Give {self.option} another name, or replace it with --force."
        if not self.kind.recognises(self.path):
            raise RKMError(
                f"{self.path} holds other data than an earlier {self.kind.name}. {remedy}"
            )
        recorded = records.recall(self.path)
        if not recorded and self.kind.is_edited(self.path):
            raise RKMError(f"{self.path} has been changed since rkm wrote it. {remedy}")
        same = recorded.matches(self.source, self.hashes) if recorded else is_of_set(self.path)
        if not same:
            raise RKMError(
                f"{self.path} is the {self.kind.name} of other images than those in "
                f"{self.source}. {remedy}"
            )

    def remember(self) -> None:
        """Record which set the file belongs to. Call this once the file is written."""
        records.remember(self.path, records.Fingerprint.of(self.source, self.hashes))


def check_file(output: Path, inputs: Iterable[Path], kind: Kind, force: bool = False) -> None:
    """Require, before any work, that the file can be written and is nothing else of the user's."""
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
    """Call `check_file` for the array of `rkm scan --embeddings`."""
    if output.suffix.lower() != ".npy":
        raise RKMError(f"{output} does not end in .npy. Give --embeddings such a name.")
    check_file(output, inputs, EMBEDDINGS, force)


def check_image_file(output: Path) -> None:
    """Require that an image can be written under this name."""
    if output.is_dir() or not writable_format(output):
        raise RKMError(f"{output} is no name for an image. Give -o one such as samples.png.")
    _check_writable(output.parent, output)


def check_folder(output: Path, images: Path | None = None) -> None:
    """Require that an output folder can be written, and lies outside the images."""
    if images:
        check_apart(output, images)
    _check_writable(output, output)


def _is_image(path: Path) -> bool:
    try:
        with own_limits():
            return bool(header(path))
    except (NotAnImage, Unreadable):
        return False


def _check_writable(folder: Path, target: Path) -> None:
    with writing(target):
        try_writing(folder)
        clear_leftovers(folder)
