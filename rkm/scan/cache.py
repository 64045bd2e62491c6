"""Each picture's features, kept between scans. The oldest go once the cache is full."""

import os
import shutil
import sqlite3
import threading
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import diskcache

from rkm.utils.cache import cache_root
from rkm.utils.errors import RKMError

DEFAULT_GB = 10.0  # about two million images
CHECKSUM = 4  # bytes


def folder() -> Path:
    return cache_root() / "features"


def limit() -> int:
    """In bytes. At 0, nothing is kept."""
    given = os.environ.get("RKM_CACHE_GB") or DEFAULT_GB
    try:
        if (size := int(float(given) * 1e9)) >= 0:
            return size
    except (ValueError, OverflowError):
        pass
    raise RKMError(f"RKM_CACHE_GB={given} is not valid. Set it to a number, such as 2.5, or 0.")


def size() -> int:
    return sum(path.stat().st_size for path in folder().rglob("*") if path.is_file())


def clear() -> None:
    if folder().exists():
        shutil.rmtree(folder())


def sealed(key: str, value: bytes) -> bytes:
    """What is stored: a checksum of the key and the value, and then the value."""
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(CHECKSUM, "little") + value


class FeatureCache:
    """Bytes by key, for any number of threads and processes. A fault in it stops no scan.

    A damaged value counts as absent, and a damaged database is replaced with an empty one.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._limit = limit() if enabled else 0
        self._store: diskcache.Cache | None = None
        self._lock = threading.Lock()
        self._was_emptied = False
        self._open()

    def get(self, key: str) -> bytes | None:
        stored = self._tried(lambda store: store.get(key))
        if not isinstance(stored, bytes):
            return None
        value = stored[CHECKSUM:]
        return value if stored == sealed(key, value) else None

    def holds(self, key: str) -> bool:
        """Whether there is an entry, which may yet prove to be damaged."""
        return bool(self._tried(lambda store: key in store))

    def put(self, key: str, value: bytes) -> None:
        self._tried(lambda store: store.set(key, sealed(key, value)))

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def _open(self) -> None:
        try:
            if self._limit:
                self._store = diskcache.Cache(folder(), size_limit=self._limit)
        except Exception as error:
            self._recover(error)

    def _tried(self, action: Callable[[diskcache.Cache], object]) -> object:
        store = self._store
        try:
            return None if store is None else action(store)
        except Exception as error:  # damaged rows make diskcache raise errors of any type
            with self._lock:
                if store is self._store:  # or else another thread has dealt with it
                    self._recover(error)
            return None

    def _recover(self, error: Exception) -> None:
        self.close()
        self._store = None
        if self._was_emptied or not _is_damage(error):
            warnings.warn(
                f"Going on without the cache in {folder()} ({error}). Run `rkm cache --clear`, "
                "or set XDG_CACHE_HOME to a folder with room.",
                stacklevel=2,
            )
            return
        self._was_emptied = True
        for path in [*folder().glob("cache.db*"), *folder().glob("??/??/*.val")]:
            with suppress(OSError):  # in which case opening fails again, and says so
                path.unlink()
        warnings.warn(
            f"The cache in {folder()} was damaged ({error}). It was emptied, as by "
            "`rkm cache --clear`, and its features are computed again.",
            stacklevel=2,
        )
        self._open()


def _is_damage(error: Exception) -> bool:
    """Whether the fault is in the cache's content, and not a full, busy or read-only disk."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
    return not isinstance(error, OSError | MemoryError | diskcache.Timeout)
