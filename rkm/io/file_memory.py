"""Remembering what was read from files, so that those which have not changed are not read again.

As in git's index, a file counts as unchanged if its size, its inode and the times of its last
modification and change are the same. A program can set the first time back, but not the second.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

# A file system's clock may tick this slowly, so a younger file could change again without a trace.
SETTLED_NS = 3 * 10**9

Value = TypeVar("Value")
Key = tuple[str, str, int, int, int, int]  # what was read, the path, and the file's status


@dataclass
class FileMemory:
    """What is known of files from an earlier run, and what of that and more this run has used."""

    earlier: dict[Key, Any] = field(default_factory=dict)
    used: dict[Key, Any] = field(default_factory=dict)


# This is no context variable, because files are read on threads.
_memory: FileMemory | None = None


@contextmanager
def remembering(memory: FileMemory) -> Iterator[None]:
    """Within the block, `recalled` uses this memory. Outside any, it reads every file."""
    global _memory
    outer = _memory
    _memory = memory
    try:
        yield
    finally:
        _memory = outer


def recalled(
    what: str, path: Path, read: Callable[[], Value], lasts: Callable[[Value], bool]
) -> Value:
    """Return what `read` gives for a file, without calling it if the file has not changed.

    `what` tells the readers of one file apart. A result is remembered only if it `lasts`, which a
    failure to read may not.
    """
    memory = _memory
    key = _key(what, path) if memory else None
    if memory is None or key is None:
        return read()
    if key in memory.earlier:
        memory.used[key] = memory.earlier[key]
    if key in memory.used:
        return memory.used[key]
    value = read()
    if lasts(value):
        memory.used[key] = value
    return value


def _key(what: str, path: Path) -> Key | None:
    """Return a key that changes with the file, or None if there is no trusting one."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if time.time_ns() - status.st_ctime_ns < SETTLED_NS:
        return None
    times = status.st_mtime_ns, status.st_ctime_ns
    return what, os.fspath(path), status.st_size, status.st_ino, *times
