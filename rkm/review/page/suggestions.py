"""What to look at next, and the images that are like some others, from the scan's cached features.

Nothing here needs the state's lock but `Decided.of`, so that no decision waits for a ranking.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT
from rkm.numerics.feedback import corrected
from rkm.numerics.similarity import VIEWS, Views
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import STATES, UNDECIDED
from rkm.scan.table import UNREADABLE
from rkm.utils.errors import RKMError, parameter
from rkm.utils.threads import interrupts_deferred

if TYPE_CHECKING:
    from rkm.review.page.state import ReviewState

RESCAN = "Run `rkm scan` on these images, and then start the review again"


class Decided(NamedTuple):
    """A copy of the decisions at one moment."""

    states: np.ndarray  # each row's value in `STATES`
    classes: np.ndarray  # the code of each row's class, after any relabelling
    relabelled: np.ndarray
    class_names: list[str]  # by code

    @classmethod
    def of(cls, state: "ReviewState") -> Self:
        """Copy the decisions of a review, whose lock the caller holds."""
        names = list(state.class_codes)
        return cls(state.states.copy(), state.classes.copy(), state.relabelled(), names)


class Queue(NamedTuple):
    rows: np.ndarray  # the undecided rows as 32-bit integers, in the order to look at
    loading: bool = False  # whether the order is still the table's, until the features are loaded
    note: str = ""  # why the order is the table's for good, if it is


class Hint(NamedTuple):
    """Why the decisions have moved a row up."""

    example: int  # the decided row that it resembles
    reason: str  # such as "like a.jpg, which was rejected"
    label: str = ""  # the class that the example was given, if it was relabelled and not rejected


class Suggestions:
    """Answers for any number of threads.

    Loading the features takes seconds, so the first question starts it in the background.
    """

    def __init__(self, reviewed: ReviewedSet, backbone: str | None) -> None:
        self.reviewed = reviewed
        self.backbone = backbone
        self._views: Future[Views] = Future()
        self._loader = threading.Thread(target=self._load)
        self._started = threading.Lock()  # The first question takes it, and never releases it.
        self._latest: tuple[np.ndarray, np.ndarray] | None = None

    def queue(self, decided: Decided) -> Queue:
        """Rank the undecided rows by the scan and the decisions together."""
        table = self.reviewed.table
        scores = np.nan_to_num(table.scores.get("score", np.zeros(len(table))), nan=np.inf)
        order = np.lexsort((-scores, ~table.flagged))
        status = self._status()
        if not status and decided.states.any():
            kept = decided.states == STATES[KEEP]
            rejected = (decided.states == STATES[REJECT]) & (table.representatives < 0)
            values = corrected(self._views.result(), order, kept, rejected)
            order = np.argsort(-values, kind="stable")
            self._latest = values > 0.5, np.flatnonzero(rejected & self._views.result().known)
        return Queue(order[decided.states[order] == UNDECIDED].astype("<i4"), **status)

    def hints(self, rows: Sequence[int]) -> dict[int, Hint]:
        """Return a hint for each of these rows that the latest `queue` suspects."""
        if self._latest is None or not len(self._latest[1]):
            return {}
        is_suspect, rejected = self._latest
        suspects = np.array([row for row in rows if is_suspect[row]], int)
        examples = self._views.result().nearest_of(suspects, rejected, "subject")[0]
        return {
            row: Hint(example, f"like {self.reviewed.names[example]}, which was rejected")
            for row, example in zip(suspects.tolist(), examples.tolist(), strict=True)
        }

    def similar(self, rows: Sequence[int], by: str = "subject", count: int = 9) -> dict[str, Any]:
        """Return the `rows` most like these, a `note` on why there are none, or `loading`."""
        if by not in VIEWS:
            raise RKMError(f"Images cannot be compared by {by!r}. Choose {' or '.join(VIEWS)}.")
        status = self._status()
        if status:
            return status
        views = self._views.result()
        if views.known[list(rows)].any():
            return {"rows": views.most_similar(rows, by, count).tolist()}
        was_unreadable = all(UNREADABLE in self.reviewed.table.findings_of(row) for row in rows)
        which, they = ("this image", "It was") if len(rows) == 1 else ("these images", "They were")
        advice = f"{they} unreadable" if was_unreadable else RESCAN
        return {"note": f"The cache has no features for {which}. {advice}."}

    def wait(self) -> None:
        """Let the loading end, since a process that exits while a thread is in torch aborts."""
        if self._loader.is_alive():
            with interrupts_deferred():
                self._loader.join()

    def _status(self) -> dict[str, Any]:
        """Start loading. Return `loading`, a `note` on a failure, or nothing once it is done."""
        if not any(self.reviewed.hashes):
            return {"note": "This table has no features. That of `rkm scan` has."}
        if self._started.acquire(blocking=False):
            self._loader.start()
        if not self._views.done():
            return {"loading": True}
        error = self._views.exception()
        if isinstance(error, RKMError):
            return {"note": str(error)}
        return {"note": f"The scan's features could not be loaded: {error!r}"} if error else {}

    def _load(self) -> None:
        try:
            from rkm.scan.features import cached_features  # This import loads torch.

            features = cached_features(self.reviewed.hashes, self.backbone)
            if features is None:
                backbone = parameter("backbone")
                raise RKMError(f"The cache has no features. {RESCAN}, with the same {backbone}.")
            self._views.set_result(Views.of(*features))
        except Exception as error:
            self._views.set_exception(error)
