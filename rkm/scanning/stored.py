"""What an earlier scan left in the cache, for a reader that has its table and runs no network."""

from collections.abc import Sequence
from contextlib import closing
from itertools import product

import numpy as np
import torch

from rkm.detection.checks.base import unit
from rkm.networks.backbone import Backbone
from rkm.networks.hub import NoBackbone
from rkm.runtime.precision import FULL, MIXED, preferring
from rkm.scanning.cache import FeatureCache
from rkm.scanning.extracting import Record, cache_key


def cached_subjects(hashes: Sequence[str], backbone: str | None = None) -> np.ndarray | None:
    """float16 rows at unit length, and zeros for a file that is absent. None if all are."""
    try:
        networks = [_network(backbone, precision) for precision in (MIXED, FULL)]
    except NoBackbone:
        return None
    subjects = None
    with closing(FeatureCache()) as cache:
        for row, content in enumerate(hashes):
            # The table does not say at which depth a 16-bit file was read, or in which precision.
            identities = [content, *(f"{content}@{bits}" for bits in (None, *range(16, 7, -1)))]
            records = (cache.get(cache_key(*pair)) for pair in product(identities, networks))
            if stored := next(filter(None, records), None):
                subject = unit(Record.from_bytes(stored).subject[None])[0]
                if subjects is None:
                    subjects = np.zeros((len(hashes), len(subject)), np.float16)
                subjects[row] = subject
    return subjects


def _network(name: str | None, precision: str) -> Backbone:
    with preferring(precision):
        return Backbone(name, torch.device("cpu"), download=False)
