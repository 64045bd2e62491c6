"""Keep work within memory: refuse what cannot fit, and cut the rest into chunks of rows."""

from collections.abc import Iterator
from pathlib import Path

import psutil
from sklearn.utils import gen_batches

from rkm.runtime.errors import RKMError

CHUNK_VALUES = 2**21  # 16 MB
MIN_CHUNK_ROWS = 256  # matrix products slow down on fewer
# A container sees the memory of its host, but is killed at this limit (cgroup v2, v1).
LIMIT_FILES = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    return gen_batches(n_rows, max(CHUNK_VALUES // max(width, 1), MIN_CHUNK_ROWS))


def available_bytes() -> int:
    available = psutil.virtual_memory().available
    for path in LIMIT_FILES:
        try:
            limit = int(path.read_text())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        available = min(available, max(limit - psutil.Process().memory_info().rss, 0))
    return available


def check_memory(n_rows: int, n_columns: int, copies: int, remedy: str) -> None:
    """Refuse, before any is allocated, float64 matrices that would not fit together."""
    needed, available = 8 * int(n_rows) * int(n_columns) * copies, available_bytes()
    if needed > available:
        raise RKMError(
            f"This problem needs {needed / 1e9:,.1f} GB to solve a {n_rows:,} × {n_columns:,} "
            f"matrix, and {available / 1e9:,.1f} GB of memory is available. {remedy}"
        )
