"""Which rows of a table make the clean set, given its findings and a person's decisions."""

from collections.abc import Collection

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT
from rkm.review.reviewed_set import ReviewedSet
from rkm.scan.columns import SPANS, UNREADABLE

STATES = {"undecided": 0, KEEP: 1, REJECT: 2}
DUPLICATE = "duplicate"
OF_COPIES = (DUPLICATE, *SPANS)  # the findings that only say that there is another copy


class Selection:
    """Without a decision, the findings in `excluding` leave an image out, by default all of them.

    A group of copies gives the copies that were kept. If none was, it gives its best copy that is
    there, is not rejected, and has no finding but that of being a copy.
    """

    def __init__(self, audit: ReviewedSet, excluding: Collection[str] | None = None) -> None:
        table, nothing = audit.table, np.zeros(len(audit), bool)
        self.findings = {
            name: mask
            for name, mask in table.findings.items()
            if excluding is None or name in excluding or name == UNREADABLE
        }
        counted = self.findings.items()
        is_copy = np.any([nothing, *(mask for name, mask in counted if name in OF_COPIES)], axis=0)
        self._is_faulty = np.any([nothing, *(x for name, x in counted if name not in OF_COPIES)], 0)
        # A copy whose flag was cleared by hand, or does not count, is an image in its own right.
        is_original = np.isin(np.arange(len(audit)), table.keepers[is_copy])
        self.groups = np.where(is_copy | is_original, table.keepers, -1)
        self._is_faulty |= is_copy & (self.groups < 0)
        members = np.flatnonzero(self.groups >= 0).tolist()
        self.best_first = np.array(sorted(members, key=lambda row: _rank(audit, row)), int)

    def chosen(self, states: np.ndarray, available: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Whether each row is in the clean set. `states` are the values of STATES.

        A file that has `changed` since the scan is in it only if it was kept, and is no copy now.
        """
        kept = available & (states == STATES[KEEP])
        eligible = available & ~changed & (states == STATES["undecided"]) & ~self._is_faulty
        chosen = kept | (eligible & (self.groups < 0))
        is_open = ~np.isin(self.groups, self.groups[kept & ~changed])
        candidates = self.best_first[(eligible & is_open)[self.best_first]]
        _, firsts = np.unique(self.groups[candidates], return_index=True)
        chosen[candidates[firsts]] = True
        return chosen


def _rank(audit: ReviewedSet, row: int) -> tuple[object, ...]:
    """The scan's choice comes first, and then the copy that is most like it."""
    original, name = audit.table.keepers[row], audit.names[row]
    area, original_area = np.nan_to_num(audit.table.sizes[[row, original]].prod(1))
    return (
        row != original,
        audit.labels[row] != audit.labels[original],
        audit.hashes[row] != audit.hashes[original],
        area > original_area,  # which the scan has taken for an enlargement
        abs(area - original_area),
        audit.classes.folders.split_of(name).lower().startswith("train"),  # a test set stays whole
        len(name),
        name,
    )
