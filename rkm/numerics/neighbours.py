"""Which unit vectors lie near each other, in time and memory that grow with their number."""

from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

import numpy as np

from rkm.runtime.progress import progress

EXACT = 20_000  # up to this many are compared in full, which takes seconds
LIST, PROBED = 400, 80  # vectors in a list of the index, and lists searched; more miss fewer
PROPOSED = 5  # times as many as are wanted
TRAINING = 40  # vectors for each list
BLOCK, QUERIES = 20_000, 2000


class Neighbours(NamedTuple):
    """Of each vector, nearest first. A large set gets most of them, and may have row -1."""

    cosines: np.ndarray
    rows: np.ndarray


def nearest(vectors: np.ndarray, count: int) -> Neighbours:
    """Up to `count` others of the same set."""
    count = min(count, len(vectors) - 1)
    if count < 1:
        return Neighbours(np.empty((len(vectors), 0), np.float32), np.empty((len(vectors), 0), int))
    if len(vectors) > EXACT:
        return _approximate(vectors, count)
    return _exact(vectors, count, None)


def nearest_to(queries: np.ndarray, vectors: np.ndarray, count: int) -> Neighbours:
    """Exactly, in time that grows with the product of their numbers."""
    best = Neighbours(np.empty((len(queries), 0)), np.empty((len(queries), 0), int))
    for block in blocks(len(vectors)):
        found = _exact(vectors[block], min(count, len(vectors[block])), queries.astype(np.float32))
        both = (
            np.hstack([best.cosines, found.cosines]),
            np.hstack([best.rows, found.rows + block.start]),
        )
        order = np.argsort(-both[0], axis=1, kind="stable")[:, :count]
        best = Neighbours(*(np.take_along_axis(part, order, 1) for part in both))
    return best


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _exact(vectors: np.ndarray, count: int, queries: np.ndarray | None) -> Neighbours:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(vectors.astype(np.float32))
    distances, rows = index.kneighbors(queries)
    return Neighbours(1 - np.square(distances) / 2, rows)


def _approximate(vectors: np.ndarray, count: int) -> Neighbours:
    """An inverted file of 4-bit codes proposes, and 8-bit ones rank (Douze et al. 2024)."""
    import faiss

    (total, width), pairs = vectors.shape, -(-vectors.shape[1] // 2)
    layout = f"RR{2 * pairs},IVF{total // LIST},PQ{pairs}x4fs,Refine(SQ8)"
    index: Any = faiss.index_factory(width, layout)
    faiss.extract_index_ivf(index).nprobe, index.k_factor = PROBED, PROPOSED
    cosines, rows = np.empty((total, count), np.float32), np.empty((total, count), np.int32)

    def build() -> None:
        index.train(vectors[:: LIST // TRAINING].astype(np.float32))
        for block in blocks(total):
            index.add(vectors[block].astype(np.float32))

    def search(block: slice) -> int:
        squares, found = index.search(vectors[block].astype(np.float32), count + 1)
        own = block.start + np.arange(len(found))
        others = (found == own[:, None]).argsort(axis=1, kind="stable")[:, :count]
        cosines[block] = 1 - np.take_along_axis(squares, others, 1).clip(max=4) / 2
        rows[block] = np.take_along_axis(found, others, 1)
        return len(own)

    # With its own threads, FAISS would round and break ties by their number.
    with (
        ThreadPool(faiss.omp_get_max_threads(), faiss.omp_set_num_threads, [1]) as pool,
        progress("neighbours", total, "image", delay=3, leave=False) as bar,
    ):
        pool.apply(build)
        for done in pool.imap_unordered(search, blocks(total, QUERIES)):
            bar.update(done)
    return Neighbours(cosines, rows)
