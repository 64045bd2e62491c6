"""All that the server holds of one scan's table, and opening the table again after a new scan."""

import threading
import time
from pathlib import Path

from rkm.review.page.annotated import Annotated
from rkm.review.page.gallery import Gallery
from rkm.review.page.queries import Queries
from rkm.review.page.state import ReviewState
from rkm.review.page.suggestions import Suggestions
from rkm.review.page.watching import FileWatch
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.store import DecisionStore, file_stamp


class Session:
    """A table as it was when it was read, with its images and decisions.

    A row means another image in another table, so the page names the session by its `number`.
    """

    def __init__(self, review: "Review", number: int) -> None:
        opened_at = time.time_ns()
        self.number = number
        self._table_stamp = file_stamp(review.table)
        self.reviewed = ReviewedSet(review.images, review.table)
        store = DecisionStore(review.decisions, self.reviewed.index)
        self.state = ReviewState(self.reviewed, store)
        self.queries = Queries(self.state)
        self.gallery = Gallery(self.reviewed, review.bit_depth)
        self.annotated = Annotated(self.gallery)
        self.suggestions = Suggestions(self.reviewed, review.backbone)
        self.watch = FileWatch(self.reviewed, opened_at)

    def table_fault(self) -> str:
        """Return "changed" or "missing" if that has become of the table's file, or else ""."""
        stamp = file_stamp(self.reviewed.table.path)
        if stamp == self._table_stamp:
            return ""
        return "changed" if stamp else "missing"


class Review:
    """The files of a review, and the `session` of their latest reading."""

    def __init__(
        self,
        images: Path,
        table: Path,
        decisions: Path,
        backbone: str | None,
        bit_depth: int | None,
    ) -> None:
        self.images = images
        self.table = table
        self.decisions = decisions
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.session = Session(self, 1)
        self._reopening = threading.Lock()

    def reopen(self) -> None:
        """Read the table again if it has changed. If that fails, the present session goes on."""
        with self._reopening:
            earlier = self.session
            if earlier.table_fault():
                self.session = Session(self, earlier.number + 1)
                earlier.suggestions.wait()
