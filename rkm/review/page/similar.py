"""An image's most similar ones, by the features that the scan left in its cache."""

import threading
from concurrent.futures import Future
from typing import Any

import numpy as np

from rkm.scan.columns import UNREADABLE
from rkm.scan.table import Table
from rkm.utils.errors import RKMError
from rkm.utils.threads import interrupts_deferred

SHOWN = 9
CHUNK = 2**14  # rows in float32 at once
RESCAN = "Run `rkm scan` on these images, and then start the review again"


class Similar:
    """Loading the features takes seconds, so the first question starts it in the background."""

    def __init__(self, table: Table, backbone: str | None) -> None:
        self.table, self.backbone = table, backbone
        self._subjects: Future[np.ndarray | None] = Future()
        self._unstarted = threading.Lock()
        self._loader = threading.Thread(target=self._load)

    def to(self, row: int) -> dict[str, Any]:
        """`rows`, the nearest first; or a `note` on why there are none; or that it is `loading`."""
        if not self.table.hashes[row]:
            return {"note": "This table has no features for it. That of `rkm scan` has."}
        if self._unstarted.acquire(blocking=False):
            self._loader.start()
        if not self._subjects.done():
            return {"loading": True}
        if error := self._subjects.exception():
            cause = error if isinstance(error, RKMError) else repr(error)
            return {"note": f"The scan's features could not be loaded: {cause}"}
        if (subjects := self._subjects.result()) is None:
            return {"note": f"The cache has no features. {RESCAN}, with the same --backbone."}
        if not subjects[row].any():
            unreadable = UNREADABLE in self.table.findings_of(row)
            advice = "It was unreadable" if unreadable else RESCAN
            return {"note": f"The cache has no features for this image. {advice}."}
        return {"rows": nearest(subjects, row).tolist()}

    def wait(self) -> None:
        """Let the loading end, since a process that exits while a thread is in torch aborts."""
        if self._loader.is_alive():
            with interrupts_deferred():
                self._loader.join()

    def _load(self) -> None:
        try:
            from rkm.scan.features import cached_subjects  # which imports torch

            hashes = [digest.decode() for digest in self.table.hashes.tolist()]
            self._subjects.set_result(cached_subjects(hashes, self.backbone))
        except Exception as error:
            self._subjects.set_exception(error)


def nearest(subjects: np.ndarray, row: int) -> np.ndarray:
    """By the cosine of rows at unit length. A row of zeros is absent."""
    own = subjects[row].astype(np.float32)
    parts = range(0, len(subjects), CHUNK)
    cosines = np.concatenate([subjects[at : at + CHUNK].astype(np.float32) @ own for at in parts])
    zero = np.flatnonzero(cosines == 0)
    cosines[zero[~subjects[zero].any(axis=1)]] = cosines[row] = -np.inf
    best = np.argpartition(-cosines, min(SHOWN, len(cosines) - 1))[:SHOWN]
    best = best[np.argsort(-cosines[best], kind="stable")]
    return best[np.isfinite(cosines[best])]
