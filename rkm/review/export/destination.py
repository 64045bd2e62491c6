"""What the folder of a clean set holds before an export, and whether the export may write there."""

import os
import posixpath
from collections.abc import Collection, Iterable
from pathlib import Path

from rkm.io.names import Index
from rkm.utils.atomic import clear_leftovers, is_scratch_name
from rkm.utils.errors import RKMError


def files_in(output: Path, source: Path) -> list[str]:
    """Every file and link below the folder, but for the source's own. No link is followed.

    What a killed export left unfinished is removed on the way.
    """
    names, skipped = [], os.path.realpath(source)
    for parent, folders, files in os.walk(output):
        if any(map(is_scratch_name, folders)):
            clear_leftovers(Path(parent))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [
            name
            for name in folders
            if not is_scratch_name(name) and os.path.realpath(Path(parent, name)) != skipped
        ]
        relative = Path(parent).relative_to(output)
        names += [(relative / name).as_posix() for name in (*files, *links)]
    return sorted(names)


def with_parents(folders: Iterable[str]) -> list[str]:
    """These folders and all above them, each before those within it."""
    steps = {step for name in set(folders) for step in (Path(name), *Path(name).parents)}
    return sorted(step.as_posix() for step in steps - {Path()})


def check_stays_inside(folders: Iterable[str], output: Path, source: Path) -> None:
    """No link that is there may lead a file elsewhere."""
    root, images = output.resolve(), source.resolve()
    for folder in ["", *folders]:
        real = (output / folder).resolve()
        if real != root / folder or real.is_relative_to(images):
            raise RKMError(
                f"{output / folder} leads to {real}, which is not its own place in {output} or is "
                f"within {source}. Give -o a new folder."
            )


def check_not_linked_from(index: Index, output: Path) -> None:
    """An export would change its own source if a link in that led into the output."""
    root, source = output.resolve(), index.source.resolve()
    if index.numbered:
        if source.parent == root:
            raise RKMError(f"The clean array would replace {index.source}. Give -o another folder.")
        return
    folders = {posixpath.dirname(name) for name in index.names}
    for name in (*with_parents(folders), *index.names):
        if os.path.islink(index.source / name):  # noqa: PTH114, since it never raises
            real = Path(os.path.realpath(index.source / name))
            if root.is_relative_to(real) or (
                real.is_relative_to(root) and not real.is_relative_to(source)
            ):
                raise RKMError(
                    f"{index.source / name} is a link that makes {output} a part of the source. "
                    "Give -o a folder elsewhere."
                )


def check_no_file_in_the_way(folders: Iterable[str], files: Collection[str], output: Path) -> None:
    for folder in folders:
        if folder in files:
            raise RKMError(
                f"{output / folder} would have to be both a file and a folder. Choose another "
                "label, or give -o a new folder."
            )
