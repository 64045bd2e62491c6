"""A few rows of a file that is too large to unpack in memory."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rkm.datasets.fetching import Remote, fetch
from rkm.runtime.cache import cached
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import progress

Reader = Callable[[Path, np.ndarray], np.ndarray]


def subset(remote: Remote, rows: np.ndarray, read: Reader) -> np.ndarray:
    """The rows, in the order given. Once they are cached, the file itself is not needed."""

    def write(path: Path) -> None:
        np.savez_compressed(path, images=read(fetch(remote), rows))

    key = hashlib.sha256(f"{remote.checksum}{rows.tolist()}".encode()).hexdigest()[:16]
    with np.load(cached(f"{remote.dataset}/subset-{key}.npz", _is_whole, write)) as file:
        return file["images"]


def npz_rows(path: Path, rows: np.ndarray, key: str) -> np.ndarray:
    """In one forward pass over the packed stream."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        if by_column:
            raise RKMError(f"{path} holds {key!r} in Fortran order. Save it in C order.")
        picked, start = np.empty((len(rows), *shape[1:]), dtype), file.tell()
        with progress(path.name, len(rows), "image", delay=1) as bar:
            for place in rows.argsort():
                image = picked[place]
                file.seek(start + int(rows[place]) * image.nbytes)
                image.flat = np.frombuffer(file.read(image.nbytes), dtype)
                bar.update()
    return picked


def hdf5_rows(path: Path, rows: np.ndarray, key: str) -> np.ndarray:
    """Chunk by chunk: each holds a few pixels of thousands of rows, and is inflated only once."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        images = file[key]
        picked = np.empty((len(rows), *images.shape[1:]), images.dtype)
        chunks = list(images.iter_chunks())
        with progress(path.name, len(chunks), "chunk", delay=1) as bar:
            for span, *pixels in chunks:
                inside = (span.start <= rows) & (rows < span.stop)
                picked[inside, *pixels] = images[span, *pixels][rows[inside] - span.start]
                bar.update()
    return picked


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
