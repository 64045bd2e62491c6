"""Which images of a set belong together, as splitting it and picking its best images both ask."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from rkm.numerics.groups import connected
from rkm.review.reviewed_set import ReviewedSet
from rkm.utils.errors import parameter, setting
from rkm.utils.progress import plural

NO_CLASS = ""
# Roboflow names each augmented version of an image SOURCE.rf.HASH.jpg.
ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+\.\w+$")


class Similarity:
    """The images of a scan's table and any further `names`, with the groups that are on record.

    They are sorted by their hashes, so that neither the table's order nor their names matter. Those
    that are not exported are among them, since two images can be related through a third.
    """

    def __init__(self, reviewed: ReviewedSet, names: Sequence[str]) -> None:
        table_rows = {name: row for row, name in enumerate(reviewed.names)}
        every = list(dict.fromkeys([*reviewed.names, *names]))
        order = sorted(zip(reviewed.index.hashes(every), every, strict=True))
        self.hashes = [digest for digest, _ in order]
        self.names = [name for _, name in order]
        self._rows = np.array([table_rows.get(name, -1) for name in self.names])
        places = {name: place for place, name in enumerate(self.names)}
        self.places = np.array([places[name] for name in names], int)  # of the given names

        table = reviewed.table
        keys = (
            self.hashes,
            self.column(table.similar_groups, 0).tolist(),
            self.column(table.representatives + 1, 0).tolist(),
            map(_roboflow_source, self.names),
        )
        pairs = [pair for each in keys for pair in _equal_pairs(each)]
        self.groups = connected(len(every), np.array(pairs, int).reshape(-1, 2))

    def column(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Return a column of the table in this order, with `missing` for an image that it lacks."""
        return np.where(self._rows >= 0, values[self._rows], missing)

    def embeddings(self, places: np.ndarray, backbone: str | None) -> np.ndarray:
        """Return these images' cached embeddings at unit length, or zeros where there is none."""
        from rkm.scan.features import cached_embeddings  # This import loads torch.

        found = cached_embeddings([self.hashes[place] for place in places.tolist()], backbone)
        return np.zeros((len(places), 1), np.float16) if found is None else found


def lack_of_embeddings(count: int, backbone: str | None) -> tuple[str, str]:
    """Return why the embeddings of this many images were not found, and the remedy."""
    from rkm.scan.features import local_backbone

    embeddings = f"the embeddings of {plural(count, 'image')}"
    if local_backbone(backbone) is None:
        network = setting("backbone", backbone) if backbone else "The default network"
        return (
            f"{network} is not on this machine, and without it {embeddings} cannot be looked up",
            f"Give {parameter('backbone')} the network that the scan used, or run `rkm scan` here.",
        )
    return (
        f"The cache lacks {embeddings}",
        "Run `rkm scan` on the set again, with RKM_CACHE_GB large enough to hold it. If the scan "
        f"had another network than the default, name that with {parameter('backbone')}.",
    )


def rarest_classes(classes: Sequence[Iterable[str]]) -> list[str]:
    """Return the class of each item that the fewest items have, or `NO_CLASS` if it has none."""
    counts = Counter(label for labels in classes for label in set(labels))
    return [
        min(labels, key=lambda label: (counts[label], label), default=NO_CLASS)
        for labels in classes
    ]


def _roboflow_source(name: str) -> str:
    found = ROBOFLOW_NAME.search(name) if ".rf." in name else None
    return found[1] if found else ""


def _equal_pairs(keys: Iterable[Hashable]) -> Iterator[tuple[int, int]]:
    """Yield each place with the first one that has its key. An empty key or 0 is no key."""
    firsts: dict[Hashable, int] = {}
    for place, key in enumerate(keys):
        if key and firsts.setdefault(key, place) != place:
            yield firsts[key], place
