"""Making sure that no result is written into an input, by whatever path or link."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from rkm.images.pictures import Files, Pictures
from rkm.runtime.errors import RKMError, parameter


def check_outside(targets: Iterable[Path], pictures: Pictures) -> None:
    """Refuse any target that is a file of the set, or that would become part of it."""
    if not isinstance(pictures, Files):
        return
    listed = pictures.listed
    places = set(map(_real, pictures.names) if listed else _reached_from(pictures.folder))
    # A disk that ignores case, or a second mount, gives one folder several real paths.
    folders = {_identity(place) for place in places if place.is_dir()} - {None}

    @cache
    def is_inside(path: Path) -> bool:
        if path in places or _identity(path) in folders:
            return True
        return path != path.parent and is_inside(path.parent)

    for target in targets:
        if is_inside(_real(target)) or is_inside(_real(target.parent)):
            source = "one of the images" if listed else f"within the input, {pictures.folder}"
            raise RKMError(
                f"{target} would be written, but it is {source}. "
                f"Give {parameter('output')} a new folder."
            )


def _reached_from(folder: Path) -> Iterator[Path]:
    """Yield the folder and all that its links lead to, even if nothing is there yet."""
    waiting, seen = [_real(folder)], set()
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
            waiting += ends - above - set(Path(parent).parents)  # no set follows a link upwards


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return (status.st_dev, status.st_ino) if status.st_ino else None
    return None


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
