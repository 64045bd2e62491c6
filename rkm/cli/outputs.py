"""The command's files: where they may go, and how they are written."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rkm.cli import records
from rkm.cli.earlier import EMBEDDINGS, Kind
from rkm.images.decoding import header, named_like_an_image, own_limits
from rkm.images.faults import NotAnImage, Unreadable
from rkm.runtime import pages, tables
from rkm.runtime.atomic import atomic_path, clear_leftovers
from rkm.runtime.errors import RKMError
from rkm.runtime.places import check_apart, try_writing, writing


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
        """Call this once the file is written."""
        records.remember(self.path, records.Fingerprint.of(self.source, self.hashes))


def check_file(output: Path, inputs: Iterable[Path], kind: Kind, force: bool = False) -> None:
    """Before any work: the file can be written, and is no input, image or file of another kind."""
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
    if images:
        check_apart(output, images)
    _check_writable(output, output)


def check_all_apart(paths: Iterable[Path], images: Path, option: str = "-o") -> None:
    """A subfolder of an output that lies beside the input may still be the input, or lead to it."""
    for path in {path.parent: path for path in paths}.values():
        check_apart(path, images, option)


def write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    rounded = ([round(x, 3) if isinstance(x, float) else x for x in row] for row in rows)
    with writing(path):
        tables.write_table(path, header, rounded)


def write_array(path: Path, array: np.ndarray) -> None:
    with writing(path), atomic_path(path) as scratch, scratch.open("wb") as file:
        # Not by `np.save`, whose error on a full disk does not name the cause.
        rows = np.ascontiguousarray(array)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
        file.write(rows.data)


def write_page(path: Path, html: str) -> None:
    with writing(path):
        pages.write(path, html)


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
