"""Writing some of an array's rows to a file of the same kind."""

from pathlib import Path

import numpy as np

from rkm.io.arrays import load_array
from rkm.utils.errors import RKMError, setting

CHUNK_BYTES = 2**26  # An array is written in parts of this size.


def write_rows(source: Path, rows: list[int], target: Path) -> None:
    """Write these rows of a .npy or .npz file, in the type that they have there."""
    images = load_array(source)
    if isinstance(images, np.memmap):
        _write_npy_rows(images, rows, target)
    else:
        count = len(images)
        del images  # The archive is read again, and may not fit in memory twice.
        _write_npz_rows(source, count, rows, target)


def _write_npy_rows(images: np.ndarray, rows: list[int], target: Path) -> None:
    header = {
        "descr": np.lib.format.dtype_to_descr(images.dtype),
        "fortran_order": False,
        "shape": (len(rows), *images.shape[1:]),
    }
    step = max(1, CHUNK_BYTES // images[0].nbytes)
    # The target is no memory map, because a full disk would then kill the process.
    with target.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), step):
            file.write(images[rows[start : start + step]].tobytes())


def _write_npz_rows(source: Path, count: int, rows: list[int], target: Path) -> None:
    """Take these rows of each array that has `count` rows, and copy the other arrays whole."""
    try:
        with np.load(source) as archive:
            arrays = {
                name: array[rows] if array.shape[:1] == (count,) else array
                for name, array in archive.items()
            }
    except ValueError as error:
        raise RKMError(
            f"{source} holds Python objects beside its images. Save it without them, or use "
            f"{setting('mode', 'list')}."
        ) from error
    with target.open("wb") as file:
        np.savez(file, **arrays)
