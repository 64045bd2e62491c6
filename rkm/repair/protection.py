"""The checks that keep a repair from harming a user's files. All are made before any work.

A run must write nothing within its inputs, whether by name or through a link. It may replace the
table, the sheet and the saved repairer only if they are its own. Single images that are in the way
are handled later, in `rkm.repair.folder`, and do not stop a run.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from rkm.io import decoding
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import Files, ImageSet
from rkm.repair.record import (
    DOCUMENTS,
    EARLIER,
    RECORD,
    REPAIRER,
    SHEET,
    TABLE,
    WORKING,
    Record,
    result_names,
)
from rkm.utils.atomic import clear_leftovers
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import check_apart, try_writing, writing


def check_output(folder: Path, *sources: Any) -> None:
    """Require that the folder can be written, and lies within none of the sources that are paths.

    This needs no image, so it comes before they are listed.
    """
    for source in sources:
        if isinstance(source, str | os.PathLike):
            check_apart(folder, Path(source), parameter("output"))
    with writing(folder, parameter("output")):
        try_writing(folder)
        clear_leftovers(folder)


def check_run(
    record: Record,
    images: ImageSet,
    files: Sequence[Path],
    force: bool,
    training: ImageSet | None = None,
) -> None:
    """Refuse a run that could write or delete an input, or a document that is not its own.

    `files` are its inputs besides images. `training` is given if the run learns and saves.
    """
    sets = [images] if training is None or training is images else [images, training]
    names = [*result_names(images), *record.entries, *DOCUMENTS, RECORD, EARLIER, WORKING]
    for image_set in sets:
        _check_outside((record.folder / name for name in names), image_set)

    inputs = [*files, *(image_set.source for image_set in sets if image_set.source)]
    is_written = {REPAIRER: training is not None, TABLE: images.source is not None, SHEET: True}
    for name in DOCUMENTS:
        if is_written[name] and os.path.lexists(record.folder / name):
            _check_replaceable(record.folder / name, inputs)
            if not force:
                _check_own(record, images, name)


def _check_replaceable(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse to replace what not even `force` may: a folder, an input or an image."""
    if not path.exists():
        return
    if not path.is_file():
        cause = "is not a plain file"
    elif any(other.exists() and path.samefile(other) for other in inputs):
        cause = "is an input"
    elif _is_image(path):
        cause = "is an image"
    else:
        return
    raise RKMError(f"{path} {cause}. Move it away, or give {parameter('output')} a new folder.")


def _check_own(record: Record, images: ImageSet, name: str) -> None:
    """Refuse to replace a document unless rkm wrote it for these images, and it is unchanged."""
    is_same_set = record.is_of(images)
    is_shared = name == SHEET and images.source is None  # Batches may share a folder and its sheet.
    if (is_same_set or is_shared) and record.owns(name):
        return
    if record.sources and not (is_same_set or is_shared):
        cause = "belongs to other images"
    else:
        cause = "is not as an earlier repair left it"
    raise RKMError(
        f"{record.folder / name} {cause}. Give {parameter('output')} a new folder, or replace it "
        f"with {parameter('force', 'force=True')}."
    )


def _check_outside(targets: Iterable[Path], images: ImageSet) -> None:
    """Refuse any target that is a file of the set, or that would become part of it."""
    if not isinstance(images, Files):
        return
    places = set(map(_real, images.names) if images.listed else _reached_from(images.folder))
    # A disk that ignores case, or a second mount, gives one folder several real paths.
    folders = {_inode(place) for place in places if place.is_dir()} - {None}

    @cache
    def is_inside(path: Path) -> bool:
        if path in places or _inode(path) in folders:
            return True
        return path != path.parent and is_inside(path.parent)

    for target in targets:
        if is_inside(_real(target)) or is_inside(_real(target.parent)):
            where = "one of the images" if images.listed else f"within the input, {images.folder}"
            raise RKMError(
                f"{target} would be written, but it is {where}. "
                f"Give {parameter('output')} a new folder."
            )


def _reached_from(folder: Path) -> Iterator[Path]:
    """Yield the folder and all that its links lead to, even if nothing is there yet."""
    waiting = [_real(folder)]
    seen = set()
    above = {*waiting[0].parents, *map(_real, folder.absolute().parents)}
    while waiting:
        place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        yield place
        for parent, subfolders, files in os.walk(place):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            paths = (Path(parent, name) for name in subfolders + files if not name.startswith("."))
            ends = {_real(path) for path in paths if os.path.islink(path)}  # noqa: PTH114
            # Listing a set never follows a link upwards, so what lies there is no part of it.
            waiting += ends - above - set(Path(parent).parents)


def _is_image(path: Path) -> bool:
    with suppress(NotAnImage, Unreadable), decoding.own_limits():
        return bool(decoding.header(path))
    return False


def _inode(path: Path) -> tuple[int, int] | None:
    """Return the device and the inode, or None if the path is absent or its disk has none."""
    with suppress(OSError):
        status = path.stat()
        return (status.st_dev, status.st_ino) if status.st_ino else None
    return None


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
