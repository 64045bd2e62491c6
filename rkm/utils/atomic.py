"""Writes that leave either the old file or the whole new one.

The new file is written in a scratch folder beside its target, and then renamed. The folder's name
holds a checksum of itself and one of the file's name. These prove that rkm made the folder, so that
what a killed run left behind can be removed without risk to a user's files.
"""

import hashlib
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

PREFIX = ".partial-"
DIGITS = 8  # Each of the three parts of a scratch folder's name has this many hexadecimal digits.
STARTUP_SECONDS = 60  # An empty scratch folder that is younger may belong to a live writer.


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` if the block succeeds.

    A link is written through, and a file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_once(target.parent)
    with scratch_path(target.parent, path.name) as scratch:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        with suppress(OSError, AttributeError):  # There may be no old file, or no right to do so.
            os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
        with suppress(OSError):
            shutil.copymode(target, scratch)
        scratch.replace(target)


@contextmanager
def scratch_path(parent: Path, file_name: str) -> Iterator[Path]:
    """Yield a path for a temporary file. A lock keeps it from being cleared as a leftover."""
    with scratch_folder(parent, file_name) as folder, _lock(folder):
        yield folder / file_name


@contextmanager
def scratch_folder(parent: Path, file_name: str = "") -> Iterator[Path]:
    """Yield a new folder within `parent` for a file of this name, and remove it afterwards.

    `tempfile` will not do. On Windows it retries a PermissionError for hours, and its folders
    have a private access list, which a file keeps when it is moved out.
    """
    start = PREFIX + secrets.token_hex(DIGITS // 2) + _checksum(file_name)
    folder = parent / (start + _checksum(start))
    folder.mkdir()
    try:
        with suppress(OSError):  # Some disks have no permissions.
            folder.chmod(folder.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def is_scratch_name(name: str) -> bool:
    """Return whether `scratch_folder` made up this name."""
    return name.startswith(PREFIX) and name[-DIGITS:] == _checksum(name[:-DIGITS])


def clear_leftovers(folder: Path) -> None:
    """Remove what killed writers left in a folder, and nothing else."""
    for scratch in folder.glob(f"{PREFIX}*"):
        if is_scratch_name(scratch.name) and not scratch.is_symlink():
            with suppress(OSError):  # filelock raises its Timeout while the writer lives.
                _remove_abandoned(scratch)


_clear_once = lru_cache(256)(clear_leftovers)


def _remove_abandoned(scratch: Path) -> None:
    """Remove the one file that the folder was made for, and the folder if it is then empty."""
    expected = scratch.name[-2 * DIGITS : -DIGITS]
    unfinished = [path for path in scratch.iterdir() if _checksum(path.name) == expected]
    if not unfinished and time.time() - scratch.stat().st_mtime < STARTUP_SECONDS:
        return
    lock = _lock(scratch)
    lock.acquire(blocking=False)
    lock.release()
    for path in (*unfinished, Path(lock.lock_file)):
        path.unlink(missing_ok=True)
    scratch.rmdir()


def _checksum(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:DIGITS]


def _lock(scratch: Path) -> FileLock:
    return FileLock(scratch / f"{scratch.name}.lock")
