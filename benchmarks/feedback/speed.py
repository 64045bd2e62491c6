"""How long ranking again takes in a large set, whose features are random."""

import time
import tracemalloc
from collections.abc import Iterator

import numpy as np

from benchmarks.feedback.reviewer import Row
from rkm.numerics.feedback import Decisions, Prior, rank
from rkm.numerics.similarity import Views

WIDTHS = 384, 535  # of the default network's embedding, and of the texture features
N_CLASSES = 10
REPEATS = 3


def timings(count: int) -> Iterator[Row]:
    """Yield the longest processor time and the further memory for each number of decisions.

    The decisions are on the worst images. A third are rejections, for a look and by chance, and a
    tenth are relabels between all classes, which is the most work that the learner takes on.
    """
    rng = np.random.default_rng(0)
    features = [rng.standard_normal((count, width), np.float32).astype("f2") for width in WIDTHS]
    views = Views.of(*features)
    checks = rng.normal(0, 0.43, (count, 3))
    order = np.argsort(-checks.max(1))
    other_findings = [rng.random(count) < 0.02 for _ in range(3)]
    prior = Prior(order, checks, checks.max(1) > 1, other_findings, np.full(count, -1))
    rejects = views.subject[:, -1] + rng.normal(0, 0.05, count) > 0.05
    classes = rng.integers(N_CLASSES, size=count)
    new_classes = np.where(rng.random(count) < 0.1, rng.permutation(classes), classes)

    for n_decided in (100, count // 20, count - 100):
        is_decided = np.isin(np.arange(count), order[:n_decided])
        kept = is_decided & ~rejects
        decisions = Decisions(
            kept, is_decided & rejects, classes, np.where(kept, new_classes, classes)
        )
        seconds = []
        for _ in range(REPEATS):
            start = time.process_time()
            rank(views, prior, decisions)
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        rank(views, prior, decisions)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield {"images": count, "decisions": n_decided, "seconds": max(seconds), "mb": megabytes}
