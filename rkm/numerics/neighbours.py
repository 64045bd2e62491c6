"""Finding the nearest neighbours of unit vectors, in sets of up to millions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rkm.utils.memory import Shrinking
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool

if TYPE_CHECKING:
    import torch

MAX_EXACT = 20_000  # A CPU compares up to this many vectors in full, which takes seconds.
# A larger set goes into an index of lists with this many vectors each, and this many lists are
# searched. Larger values miss fewer neighbours, and take longer.
LIST_SIZE, PROBED_LISTS = 400, 80
CANDIDATES_PER_NEIGHBOUR = 5  # The index proposes this many, and finer codes rank them.
TRAINING_PER_LIST = 40  # The index is trained on this many vectors for each list.
BLOCK, QUERY_BLOCK = 20_000, 2000  # Working on this many vectors at a time bounds the memory.
# A GPU multiplies blocks of this many vectors, which takes a gigabyte. If its memory runs out,
# they are halved down to the minimum.
GPU_BLOCK, MIN_GPU_BLOCK = 16_384, 64


class Neighbours(NamedTuple):
    """Each vector's neighbours, nearest first, in two arrays of shape (N, count).

    The search of a large set misses a few of them, and gives row −1 where it finds too few.
    """

    cosines: np.ndarray
    rows: np.ndarray


def nearest(vectors: np.ndarray, count: int, device: "torch.device | None" = None) -> Neighbours:
    """Find up to `count` neighbours of each vector in its own set. A GPU finds them exactly."""
    count = min(count, len(vectors) - 1)
    if count < 1:
        return Neighbours(np.empty((len(vectors), 0), np.float32), np.empty((len(vectors), 0), int))
    if device and device.type != "cpu":
        return by_products(vectors, count, device)
    if len(vectors) > MAX_EXACT:
        return _approximate(vectors, count)
    return _exact(vectors, count, None)


def nearest_to(queries: np.ndarray, vectors: np.ndarray, count: int) -> Neighbours:
    """Find each query's neighbours exactly, in time that grows as queries times vectors."""
    best = Neighbours(np.empty((len(queries), 0)), np.empty((len(queries), 0), int))
    for block in blocks(len(vectors)):
        found = _exact(vectors[block], min(count, len(vectors[block])), queries.astype(np.float32))
        cosines = np.hstack([best.cosines, found.cosines])
        rows = np.hstack([best.rows, found.rows + block.start])
        order = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
        best = Neighbours(np.take_along_axis(cosines, order, 1), np.take_along_axis(rows, order, 1))
    return best


def by_products(vectors: np.ndarray, count: int, device: "torch.device") -> Neighbours:
    """Find the neighbours exactly, block by block, so that a set of any size fits on a GPU."""
    import torch

    from rkm.utils.devices import full_float32

    total = len(vectors)
    side = Shrinking(GPU_BLOCK, MIN_GPU_BLOCK)

    def search(block: slice) -> tuple[np.ndarray, np.ndarray]:
        queries = torch.tensor(vectors[block], device=device).float()
        best = queries.new_empty((len(queries), 0))
        rows = best.long()
        for other in blocks(total, side.size):
            keys = torch.tensor(vectors[other], device=device).float()
            # Half precision leaves lengths a little off 1, so rank by distance, as on a CPU.
            scores = torch.addmm(keys.square().sum(1), queries, keys.T, beta=-0.5)
            scores.diagonal(block.start - other.start).fill_(-torch.inf)
            found, places = scores.topk(min(count, len(keys)))
            best = torch.cat([best, found], 1)
            rows = torch.cat([rows, places + other.start], 1)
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
    """Return consecutive slices of `count` rows. The last may reach past the end."""
    return (slice(start, start + size) for start in range(0, count, size))


def _exact(vectors: np.ndarray, count: int, queries: np.ndarray | None) -> Neighbours:
    """Search by brute force. Without queries, each vector gets its neighbours but itself."""
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(vectors.astype(np.float32))
    distances, rows = index.kneighbors(queries)
    return Neighbours(1 - np.square(distances) / 2, rows)


def _approximate(vectors: np.ndarray, count: int) -> Neighbours:
    """Search an inverted file of 4-bit codes, and rank by 8-bit ones (Douze et al. 2024)."""
    import faiss

    total, width = vectors.shape
    pairs = (width + 1) // 2  # Each 4-bit code stands for a pair of coordinates.
    layout = f"RR{2 * pairs},IVF{total // LIST_SIZE},PQ{pairs}x4fs,Refine(SQ8)"
    index: Any = faiss.index_factory(width, layout)
    faiss.extract_index_ivf(index).nprobe = PROBED_LISTS
    index.k_factor = CANDIDATES_PER_NEIGHBOUR
    cosines = np.empty((total, count), np.float32)
    rows = np.empty((total, count), np.int32)

    def build() -> None:
        index.train(vectors[:: LIST_SIZE // TRAINING_PER_LIST].astype(np.float32))
        for block in blocks(total):
            index.add(vectors[block].astype(np.float32))

    def search(block: slice) -> int:
        squares, found = index.search(vectors[block].astype(np.float32), count + 1)
        own = block.start + np.arange(len(found))
        # Each vector is dropped from its own results, or else the last result is.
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
        for done in pool.imap_unordered(search, blocks(total, QUERY_BLOCK)):
            bar.update(done)
    return Neighbours(cosines, rows)
