"""A clean set onto disk. Nothing is overwritten, and what an earlier run wrote is kept."""

import filecmp
import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from filelock import FileLock, Timeout

from rkm.images.listing import list_files
from rkm.runtime.atomic import PREFIX, atomic_path, clear_leftovers
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import plural, progress

STAGE = ".rkm-export"
THREADS = 8  # they wait for the disk
Writer = Callable[[Path], object]


class Written(NamedTuple):
    earlier: int  # files that were there already
    strangers: list[str]  # files in the folder that are no part of the set


def write_files(
    images: Path, output: Path, sources: Mapping[str, str], made: Mapping[str, Writer], link: bool
) -> Written:
    """`sources` are names in `images`, by their new names. `made` are the files that have none."""

    def is_new(name: str) -> bool | None:
        """None if another file has the name."""
        if not os.path.lexists(target := output / name):
            return True
        if name in made:
            return False if _holds(target, made[name]) else None
        same = target.is_symlink() == link and _same(images / sources[name], target)
        return False if same else None

    def write(numbered: tuple[int, str]) -> None:
        scratch, name = output / STAGE / str(numbered[0]), numbered[1]
        if name in made:
            made[name](scratch)
        elif link:
            return (output / name).symlink_to(whole / sources[name])
        else:
            _copy(images / sources[name], scratch)
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if os.path.lexists(output / name):  # as where the disk takes A.jpg for a.jpg
            raise RKMError(f"Another file has taken the name {output / name}. Rename one of them.")
        scratch.rename(output / name)

    names, whole = [*sources, *made], images.resolve()
    folders = _folders(names, images, output)
    with ThreadPool(THREADS) as pool:
        compared = pool.imap(is_new, names, 16)
        new = list(progress("compare", len(names), "file", iterable=compared, delay=1, leave=False))
        if clashes := [name for name, fresh in zip(names, new, strict=True) if fresh is None]:
            raise RKMError(
                f"{output} already holds {plural(len(clashes), 'other file')} under a name that "
                f"this export needs, such as {clashes[0]!r}. Nothing was written. Remove what is "
                "in the way, or give -o a new folder."
            )
    due = [name for name, fresh in zip(names, new, strict=True) if fresh]
    with _staging(output), _threads() as pool:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        done = pool.imap_unordered(write, enumerate(due), 8)
        for _ in progress("write", len(due), "file", iterable=done, delay=1, leave=False):
            pass
    strangers = [
        name for name in list_files(output, {}, []) if not (name in sources or name in made)
    ]
    return Written(len(names) - len(due), strangers)


def write_once(path: Path, write: Writer) -> None:
    """If the file is there already, it must be the same."""
    if not os.path.lexists(path):
        with atomic_path(path) as scratch:
            write(scratch)
    elif not _holds(path, write):
        raise RKMError(f"{path} exists already, and differs. Remove it, or give another name.")


@contextmanager
def _threads() -> Iterator[ThreadPool]:
    """None of them is still writing when a failure is reported."""
    pool = ThreadPool(THREADS)
    try:
        yield pool
    finally:
        pool.terminate()
        pool.join()


@contextmanager
def _staging(output: Path) -> Iterator[None]:
    """All unfinished files lie in one folder, so that the next run removes what a kill leaves."""
    (output / STAGE).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output / STAGE / "lock").acquire(blocking=False)
    except Timeout:
        raise RKMError(f"Another export is writing to {output}. Wait for it to end.") from None
    try:
        with lock:
            clear_leftovers(output)
            yield
    finally:
        shutil.rmtree(output / STAGE, ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    """With its time, but not its rights, since a read-only source would give a read-only set."""
    try:
        shutil.copyfile(source, target)
        status = source.stat()
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    except OSError as error:
        raise RKMError(
            f"Cannot copy {source}: {error.strerror or error}. Mend that and run the same command, "
            "which goes on where it stopped."
        ) from error


def _folders(names: list[str], images: Path, output: Path) -> list[Path]:
    """Those that the names need. No link that is there may lead a file elsewhere."""
    root, source, files = output.resolve(), images.resolve(), set(names)
    folders = sorted({posixpath.dirname(name) for name in names} | {""})
    for folder in folders:
        real = (output / folder).resolve()
        if not real.is_relative_to(root) or real.is_relative_to(source):
            raise RKMError(
                f"{output / folder} leads to {real}, which is outside {output} or within {images}. "
                "Give -o a new folder."
            )
        for step in (Path(folder), *Path(folder).parents):
            if step.as_posix() in files or (output / step).is_file():
                raise RKMError(
                    f"{output / step} would have to be both a file and a folder. Choose another "
                    "label, or give -o a new folder."
                )
    return [output / folder for folder in folders]


def _holds(path: Path, write: Writer) -> bool:
    with TemporaryDirectory(prefix=PREFIX, dir=path.parent) as folder:
        write(scratch := Path(folder, path.name))
        return _same(scratch, path)


def _same(one: Path, other: Path) -> bool:
    return other.is_file() and (one.samefile(other) or filecmp.cmp(one, other, shallow=False))
