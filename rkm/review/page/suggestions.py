"""What to look at next, and the images that are like some others, from the scan's cached features.

Nothing here needs the state's lock but `Decided.of`, so that no decision waits for a ranking.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rkm.io.decisions.table import KEEP, REJECT
from rkm.io.labels import numbered
from rkm.numerics.feedback import Decisions, Prior, Ranking, rank
from rkm.numerics.similarity import VIEWS, Views
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import STATES, UNDECIDED
from rkm.scan.table import UNREADABLE, prior_of, resemblance_reason
from rkm.utils.errors import RKMError, parameter
from rkm.utils.threads import interrupts_deferred

if TYPE_CHECKING:
    from rkm.review.page.state import ReviewState

RESCAN = "Run `rkm scan` on these images, and then start the review again"


class Decided(NamedTuple):
    """A copy of the decisions at one moment."""

    states: np.ndarray  # each row's value in `STATES`
    classes: np.ndarray  # the code of each row's class, after any relabelling
    class_names: list[str]  # by code

    @classmethod
    def of(cls, state: "ReviewState") -> Self:
        """Copy the decisions of a review, whose lock the caller holds."""
        names = list(state.class_codes)
        return cls(state.states.copy(), state.classes.copy(), names)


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
        self._ranking = threading.Lock()  # One ranking at a time bounds the memory.
        self._latest: tuple[Ranking, Decided] | None = None

    def queue(self, decided: Decided) -> Queue:
        """Rank the undecided rows by the scan and the decisions together."""
        status = self._status()
        if status:
            order = self.reviewed.table.order
            return Queue(order[decided.states[order] == UNDECIDED].astype("<i4"), **status)
        kept, rejected = (decided.states == STATES[word] for word in (KEEP, REJECT))
        codes = {name: code for code, name in enumerate(decided.class_names)}
        names, numbers = self._classes
        classes = np.array([codes[name] for name in names])[numbers]
        decisions = Decisions(kept, rejected, classes, decided.classes)
        with self._ranking:
            ranking = rank(self._views.result(), self._prior, decisions)
            self._latest = ranking, decided
        return Queue(ranking.order.astype("<i4"))

    def hints(self, rows: Sequence[int]) -> dict[int, Hint]:
        """Return a hint for each of these rows that the latest `queue` suspects."""
        if self._latest is None:
            return {}
        ranking, decided = self._latest
        views, names = self._views.result(), self.reviewed.names
        hints = {}
        for resemblance in ranking.like_relabelled:
            for row, example in resemblance.suspects(views, rows).items():
                label = decided.class_names[decided.classes[example]]
                hints[row] = Hint(example, resemblance_reason(names[example], label), label)
        for resemblance in ranking.like_rejected[::-1]:
            for row, example in resemblance.suspects(views, rows).items():
                hints[row] = Hint(example, resemblance_reason(names[example]))
        return hints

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

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray]:
        return numbered(self.reviewed.labels)

    @cached_property
    def _prior(self) -> Prior:
        """What the checks alone say, since the table's own ranking may be of older decisions."""
        table = self.reviewed.table
        return prior_of(
            table.by_score, table.scores, table.findings_of_checks(), table.representatives
        )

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
