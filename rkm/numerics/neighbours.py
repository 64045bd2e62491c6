"""Which unit vectors lie near each other, in time and memory that grow with their number."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rkm.utils.memory import Shrinking
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool

if TYPE_CHECKING:
    import torch

EXACT = 20_000  # up to this many are compared in full, which takes seconds
LIST, PROBED = 400, 80  # vectors in a list of the index, and lists searched; more miss fewer
PROPOSED = 5  # times as many as are wanted
TRAINING = 40  # vectors for each list
BLOCK, QUERIES = 20_000, 2000  # vectors at a time, which bounds the memory
GPU_BLOCK, LEAST_GPU_BLOCK = 16_384, 64  # vectors on each side; the first takes a gigabyte


class Neighbours(NamedTuple):
    """Of each vector, nearest first. A large set gets most of them, and may have row -1."""

    cosines: np.ndarray
    rows: np.ndarray


def nearest(vectors: np.ndarray, count: int, device: "torch.device | None" = None) -> Neighbours:
    """Up to `count` others of the same set. A GPU compares any number in full."""
    count = min(count, len(vectors) - 1)
    if count < 1:
        return Neighbours(np.empty((len(vectors), 0), np.float32), np.empty((len(vectors), 0), int))
    if device and device.type != "cpu":
        return by_products(vectors, count, device)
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


def by_products(vectors: np.ndarray, count: int, device: "torch.device") -> Neighbours:
    """Exactly, a block against a block, so that the device's memory does not follow the set."""
    import torch

    from rkm.utils.devices import full_float32

    total, side = len(vectors), Shrinking(GPU_BLOCK, LEAST_GPU_BLOCK)

    def search(block: slice) -> tuple[np.ndarray, np.ndarray]:
        queries = torch.tensor(vectors[block], device=device).float()
        best = queries.new_empty((len(queries), 0))
        rows = best.long()
        for other in blocks(total, side.size):
            keys = torch.tensor(vectors[other], device=device).float()
            # Half precision leaves lengths a little off 1, so these go by distance as the others.
            scores = torch.addmm(keys.square().sum(1), queries, keys.T, beta=-0.5)
            scores.diagonal(block.start - other.start).fill_(-torch.inf)
            found, places = scores.topk(min(count, len(keys)))
            best, rows = torch.cat([best, found], 1), torch.cat([rows, places + other.start], 1)
            best, order = best.topk(min(count, best.shape[1]))
            rows = rows.gather(1, order)
        cosines = (1 + best - queries.square().sum(1, keepdim=True) / 2).clamp(max=1)
        return cosines.cpu().numpy(), rows.cpu().numpy()

    near = Neighbours(np.empty((total, count), np.float32), np.empty((total, count), np.int32))
    with full_float32(), progress("neighbours", total, "image", delay=3, leave=False) as bar:
        for block, (cosines, rows) in side.parts(search, total):
            near.cosines[block], near.rows[block] = cosines, rows
            bar.update(len(rows))
    return near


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
        thread_pool(faiss.omp_get_max_threads(), faiss.omp_set_num_threads, [1]) as pool,
        progress("neighbours", total, "image", delay=3, leave=False) as bar,
    ):
        pool.apply(build)
        for done in pool.imap_unordered(search, blocks(total, QUERIES)):
            bar.update(done)
    return Neighbours(cosines, rows)
