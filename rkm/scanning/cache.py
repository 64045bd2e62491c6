"""Each picture's features, kept between scans. The oldest go once the cache is full."""

import os
import shutil
import sqlite3
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diskcache

from rkm.runtime.cache import cache_root
from rkm.runtime.errors import RKMError

DEFAULT_GB = 10.0  # about two million images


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


class FeatureCache:
    """Bytes by key, for any number of threads and processes. A fault in it stops no scan."""

    def __init__(self, enabled: bool = True) -> None:
        self._store: Any = None
        if enabled and (most := limit()):
            self._store = self._tried(lambda: diskcache.Cache(folder(), size_limit=most))

    def get(self, key: str) -> bytes | None:
        store = self._store
        return None if store is None else self._tried(lambda: store.get(key))

    def holds(self, key: str) -> bool:
        store = self._store
        return store is not None and bool(self._tried(lambda: key in store))

    def put(self, key: str, value: bytes) -> None:
        if (store := self._store) is not None:
            self._tried(lambda: store.set(key, value))

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def _tried(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            self._store = None
            warnings.warn(
                f"Going on without the cache in {folder()} ({error}). Run `rkm cache --clear`, "
                "or set XDG_CACHE_HOME to a folder with room.",
                stacklevel=2,
            )
            return None
