"""Running many small jobs on threads and processes, with their results kept in the cache.

This is the only module of the scan that knows of several processes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby

import torch

from rkm.io import decoding
from rkm.scan.cache import FeatureCache
from rkm.training import distributed
from rkm.utils.devices import full_float32
from rkm.utils.progress import progress
from rkm.utils.threads import thread_pool

MAX_THREADS = 8  # Each may hold a decoded photo.
CHUNK_SIZE = 16  # The processes take turns at this many jobs, or at one batch if that is more.
CHUNKS_PER_ROUND = 64  # After this many chunks, the processes exchange their results.

JobResult = bytes | str  # A string is the reason why the job failed. It is never cached.


def run_jobs(
    keys: Sequence[str],
    work: Callable[[list[int]], Iterable[JobResult]],
    label: str,
    batch_size: int,
    sources: Sequence[int] | None = None,
    *,
    unit: str = "image",
    cached: bool = True,
) -> Iterator[tuple[int, JobResult]]:
    """Yield each job's number and result, in any order. Every process gets all of them.

    `keys` has each job's key in the cache. `work` takes the numbers of about `batch_size` jobs and
    returns their results. Consecutive jobs with the same entry in `sources` share a batch.
    The batches do not depend on the number of processes, and so neither does the rounding.
    """
    chunk_size = batch_size * max(1, CHUNK_SIZE // batch_size)
    round_size = CHUNKS_PER_ROUND * chunk_size
    world_size, rank = distributed.world_size(), distributed.rank()

    def own_jobs(start: int, stop: int) -> list[int]:
        jobs = range(start, min(stop, len(keys)))
        return [job for job in jobs if job // chunk_size % world_size == rank]

    def run_batch(batch: list[int]) -> dict[str, JobResult]:
        results = dict(zip((keys[job] for job in batch), work(batch), strict=True))
        for key, result in results.items():
            if isinstance(result, bytes):
                cache.put(key, result)
        return results

    with closing(FeatureCache(cached)) as cache:
        n_new = len({keys[job] for job in own_jobs(0, len(keys)) if not cache.holds(keys[job])})
        # The bar stands for the whole job, on the assumption that the processes keep pace.
        total = n_new * world_size
        with progress(label, total, unit, delay=1, smoothing=0.05, disable=not total) as bar:
            for start in range(0, len(keys), round_size):
                jobs = own_jobs(start, start + round_size)
                results: dict[str, JobResult | None] = {
                    keys[job]: cache.get(keys[job]) for job in jobs
                }
                missing = {keys[job]: job for job in jobs if results[keys[job]] is None}
                batches = _batches(sorted(missing.values()), chunk_size, batch_size, sources)
                with decoding.own_limits(), full_float32(), thread_map(len(batches)) as map_tasks:
                    for computed in map_tasks(run_batch, batches):
                        results.update(computed)
                        bar.update(len(computed) * world_size)
                for part in distributed.all_gather([(job, results[keys[job]]) for job in jobs]):
                    yield from part  # type: ignore[misc]


@contextmanager
def thread_map(n_tasks: int) -> Iterator[Callable[..., Iterator]]:
    """Yield an unordered `map` on threads, which share torch's cores among them.

    Each thread takes a task all the way, so that one's decoding overlaps with another's network.
    """
    if not n_tasks:
        yield map
        return
    n_cores = torch.get_num_threads()
    n_threads = min(n_cores, MAX_THREADS)
    try:
        with thread_pool(n_threads, torch.set_num_threads, [n_cores // n_threads]) as pool:
            yield pool.imap_unordered
    finally:
        torch.set_num_threads(n_cores)


def _batches(
    jobs: list[int], chunk_size: int, batch_size: int, sources: Sequence[int] | None
) -> list[list[int]]:
    """Group sorted jobs into batches that neither cross a chunk nor part a source within one."""

    def chunk_and_source(job: int) -> tuple[int, int]:
        return job // chunk_size, sources[job] if sources else job

    batches: list[list[int]] = []
    for (chunk, _), group in groupby(jobs, chunk_and_source):
        if not batches or len(batches[-1]) >= batch_size or batches[-1][0] // chunk_size != chunk:
            batches.append([])
        batches[-1] += group
    return batches
