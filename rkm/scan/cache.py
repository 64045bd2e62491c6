"""The cache that keeps each image's features between scans. When it is full, the oldest go."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import diskcache

from rkm.utils.cache import cache_root
from rkm.utils.errors import RKMError

DEFAULT_GB = 10.0  # This holds about two million images.
CHECKSUM_BYTES = 4


def folder() -> Path:
    return cache_root() / "features"


def limit() -> int:
    """Return the most bytes that the cache may take. At 0, nothing is kept."""
    given = os.environ.get("RKM_CACHE_GB") or DEFAULT_GB
    try:
        n_bytes = int(float(given) * 1e9)
    except (ValueError, OverflowError):
        n_bytes = -1
    if n_bytes < 0:
        raise RKMError(f"RKM_CACHE_GB={given} is not valid. Set it to a number, such as 2.5, or 0.")
    return n_bytes


def size() -> int:
    """Return the bytes that the cache takes now."""
    return sum(path.stat().st_size for path in folder().rglob("*") if path.is_file())


def clear() -> None:
    """Remove the cache without opening it, so that this works on a damaged one too."""
    if folder().exists():
        shutil.rmtree(folder())


def with_checksum(key: str, value: bytes) -> bytes:
    """Return what is stored for a value: a checksum of the key and the value, then the value."""
    checksum = zlib.crc32(value, zlib.crc32(key.encode()))
    return checksum.to_bytes(CHECKSUM_BYTES, "little") + value


class FeatureCache:
    """Bytes by key, for any number of threads and processes.

    diskcache does not notice a damaged value, which would silently change a score. So each value
    has a checksum, and counts as absent if that fails. Any other fault raises RKMError.
    """

    def __init__(self, enabled: bool = True) -> None:
        size_limit = limit() if enabled else 0
        with _explaining_faults():
            self._store = diskcache.Cache(folder(), size_limit=size_limit) if size_limit else None

    def get(self, key: str) -> bytes | None:
        with _explaining_faults():
            stored = None if self._store is None else self._store.get(key)
        if not isinstance(stored, bytes):
            return None
        value = stored[CHECKSUM_BYTES:]
        return value if stored == with_checksum(key, value) else None

    def holds(self, key: str) -> bool:
        """Return whether there is an entry for the key, which may yet prove to be damaged."""
        with _explaining_faults():
            return self._store is not None and key in self._store

    def put(self, key: str, value: bytes) -> None:
        if self._store is not None:
            with _explaining_faults():
                self._store.set(key, with_checksum(key, value))

    def supersede(self, role: str, key: str) -> None:
        """Remove the entry that last had this role, and note that the one with `key` now has it."""
        earlier = self.get(role)
        if self._store is not None and earlier and earlier.decode() != key:
            with _explaining_faults():
                self._store.delete(earlier.decode())
        self.put(role, key.encode())

    def close(self) -> None:
        if self._store is not None:
            self._store.close()


@contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Damaged rows make diskcache raise errors of any type.
        raise RKMError(
            f"Cannot use the cache in {folder()} ({str(error) or type(error).__name__}). If it is "
            "damaged, run `rkm cache --clear`. Otherwise set XDG_CACHE_HOME to a writable folder "
            "with room, or RKM_CACHE_GB=0 to do without a cache."
        ) from error
