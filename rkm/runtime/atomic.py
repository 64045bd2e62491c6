"""Writes that leave either the old file or the whole new one."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

PREFIX = ".partial-"
STARTING = 60  # seconds for which a scratch folder without a file may be a live writer's


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` if the block succeeds.

    A link is written through, and a file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_once(target.parent)
    with TemporaryDirectory(prefix=PREFIX, dir=target.parent) as folder, _lock(Path(folder)):
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        with suppress(OSError, AttributeError):  # there is no old file, or no right to do so
            os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
        with suppress(OSError):
            shutil.copymode(target, scratch)
        scratch.replace(target)


def clear_leftovers(folder: Path) -> None:
    """Remove the scratch folders of killed writers. A live one holds its folder's lock."""
    for scratch in folder.glob(f"{PREFIX}*"):
        with suppress(OSError):  # filelock's Timeout is one
            files = [path for path in scratch.iterdir() if path.name != f"{scratch.name}.lock"]
            ours = len(files) <= 1 and all(map(Path.is_file, files)) and not scratch.is_symlink()
            if ours and (files or time.time() - scratch.stat().st_mtime > STARTING):
                _lock(scratch).acquire(blocking=False).lock.release()
                shutil.rmtree(scratch)


_clear_once = lru_cache(256)(clear_leftovers)


def _lock(scratch: Path) -> FileLock:
    return FileLock(scratch / f"{scratch.name}.lock")
