"""Many small jobs, each done once: shared among processes and threads, and kept in the cache."""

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

MAX_WORKERS = 8  # each may hold a decoded photo
HAND = 16  # jobs dealt to a process at a time, or one batch if that is more
ROUND = 64  # hands, after which the processes exchange their outcomes

JobResult = bytes | str  # a result, or the cause of there being none


def outcomes(
    keys: Sequence[str],
    work: Callable[[list[int]], Iterable[JobResult]],
    label: str,
    size: int,
    sources: Sequence[int] | None = None,
    *,
    unit: str = "image",
    cached: bool = True,
) -> Iterator[tuple[int, JobResult]]:
    """Each job's number with its outcome, in any order. Every member of a team gets them all.

    `work` does a batch of about `size` jobs. Jobs in a row with one of `sources` share a batch.
    The batches do not depend on the number of processes, and so neither does the rounding.
    """
    hand, team = size * max(1, HAND // size), distributed.world_size()

    def own(start: int, stop: int) -> list[int]:
        jobs = range(start, min(stop, len(keys)))
        return [job for job in jobs if job // hand % team == distributed.rank()]

    with closing(FeatureCache(cached)) as cache:

        def done(batch: list[int]) -> dict[str, JobResult]:
            results = dict(zip((keys[job] for job in batch), work(batch), strict=True))
            for key, result in results.items():
                if isinstance(result, bytes):
                    cache.put(key, result)
            return results

        total = len({keys[job] for job in own(0, len(keys)) if not cache.holds(keys[job])})
        bar = progress(label, total * team, unit, delay=1, smoothing=0.05, disable=not total)
        with bar:
            for start in range(0, len(keys), ROUND * hand):
                jobs = own(start, start + ROUND * hand)
                known: dict[str, JobResult | None] = {
                    keys[job]: cache.get(keys[job]) for job in jobs
                }
                todo = {keys[job]: job for job in jobs if known[keys[job]] is None}
                batches = _batches(sorted(todo.values()), hand, size, sources)
                with decoding.own_limits(), full_float32(), workers(len(batches)) as each:
                    for results in each(done, batches):
                        known.update(results)
                        bar.update(len(results) * team)
                for part in distributed.all_gather([(job, known[keys[job]]) for job in jobs]):
                    yield from part  # type: ignore[misc]


@contextmanager
def workers(tasks: int) -> Iterator[Callable[..., Iterator]]:
    """Threads that each take a task all the way, so that decoding overlaps with the network."""
    if not tasks:
        yield map
        return
    threads = torch.get_num_threads()
    count = min(threads, MAX_WORKERS)
    try:
        with thread_pool(count, torch.set_num_threads, [threads // count]) as pool:
            yield pool.imap_unordered
    finally:
        torch.set_num_threads(threads)


def _batches(
    jobs: list[int], hand: int, size: int, sources: Sequence[int] | None
) -> list[list[int]]:
    batches: list[list[int]] = []
    for (dealt, _), group in groupby(jobs, lambda j: (j // hand, sources[j] if sources else j)):
        if not batches or len(batches[-1]) >= size or batches[-1][0] // hand != dealt:
            batches.append([])
        batches[-1] += group
    return batches
