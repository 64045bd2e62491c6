"""Keep work within memory: refuse what cannot fit, and cut the rest into chunks of rows."""

from collections.abc import Iterator

from sklearn.utils import gen_batches

from rkm.utils.memory import check_room

CHUNK_VALUES = 2**21  # 16 MB
MIN_CHUNK_ROWS = 256  # matrix products slow down on fewer


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    return gen_batches(n_rows, max(CHUNK_VALUES // max(width, 1), MIN_CHUNK_ROWS))


def check_memory(n_rows: int, n_columns: int, copies: int, remedy: str) -> None:
    """Refuse, before any is allocated, float64 matrices that would not fit together."""
    what = f"to solve a {n_rows:,} × {n_columns:,} matrix"
    check_room(8 * int(n_rows) * int(n_columns) * copies, what, remedy)
