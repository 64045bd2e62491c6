"""The per-user cache, which several processes may share."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from rkm.utils.atomic import atomic_path, clear_leftovers
from rkm.utils.errors import RKMError
from rkm.utils.progress import say


def cached(name: str, is_intact: Callable[[Path], bool], write: Callable[[Path], None]) -> Path:
    """Return the path of a data set's file in the cache, and write it first if that is needed."""
    return written_once(cache_root() / "datasets" / name, is_intact, write)


def written_once(
    path: Path, is_intact: Callable[[Path], bool], write: Callable[[Path], None]
) -> Path:
    """Return `path`. If the file is absent or damaged, one process writes it while others wait."""
    if path.is_file() and is_intact(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process to write {path}.")
            held = lock.acquire()
        with held:
            if not (path.is_file() and is_intact(path)):
                clear_leftovers(path.parent)
                with atomic_path(path) as scratch:
                    write(scratch)
    except OSError as error:
        raise RKMError(
            f"Could not write {path} ({error}). Set XDG_CACHE_HOME to a folder with room."
        ) from error
    return path


def cache_root() -> Path:
    """Return the folder for all that rkm can download or compute again."""
    chosen = os.environ.get("XDG_CACHE_HOME")  # platformdirs ignores this on Windows.
    return Path(chosen, "rkm") if chosen else user_cache_path("rkm")
