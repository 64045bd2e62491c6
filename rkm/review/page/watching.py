"""Noticing that an image has been deleted, replaced or put back while the page is open."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable

import numpy as np

from rkm.io.listing import is_listed
from rkm.review.reviewed_set import ReviewedSet

MAX_SHOWN = 300  # This many of the rows that were shown last are looked at every time.
# The other rows take turns for this long. A longer turn goes round a large set sooner, and delays
# a decision that arrives during it.
TURN_SECONDS = 0.02
CLOCK_SLACK_NS = 2 * 10**9  # Some disks record times no finer than this.
UNSEEN, GONE = 0, 1  # Any other stamp is a hash of a file's status.


class FileWatch:
    """Compares the files' sizes and times, and has the index read again those that differ.

    `opened_at` is the time in nanoseconds before the set was listed.
    """

    def __init__(self, reviewed: ReviewedSet, opened_at: int) -> None:
        self.reviewed = reviewed
        self._since = opened_at - CLOCK_SLACK_NS
        self._stamps = np.full(len(reviewed), UNSEEN, np.int64)
        self._shown: deque[int] = deque(maxlen=MAX_SHOWN)
        self._next_row = 0
        self._looking = threading.Lock()

    def note_shown(self, rows: Iterable[int]) -> None:
        self._shown.extend(list(rows))

    def look(self) -> None:
        """Look at the files that the page shows, and at the next part of the others."""
        if self.reviewed.array is not None or not self._looking.acquire(blocking=False):
            return
        try:
            for row in set(self._shown):
                self._look_at(row)
            deadline = time.monotonic() + TURN_SECONDS
            for _ in range(len(self._stamps)):
                self._look_at(self._next_row)
                self._next_row = (self._next_row + 1) % len(self._stamps)
                if time.monotonic() > deadline:
                    break
        finally:
            self._looking.release()

    def _look_at(self, row: int) -> None:
        reviewed = self.reviewed
        name = reviewed.names[row]
        if not (reviewed.present[row] or is_listed(name)):
            return
        try:
            status = os.stat(f"{reviewed.images}/{name}")  # noqa: PTH116, a third of the time
        except (OSError, ValueError):
            stamp, is_recent = GONE, True
        else:
            times = (status.st_mtime_ns, status.st_ctime_ns)
            stamp = hash((status.st_ino, status.st_size, times))
            is_recent = max(times) >= self._since
        earlier = self._stamps[row]
        self._stamps[row] = stamp
        if stamp == earlier or (earlier == UNSEEN and not is_recent):
            return
        if reviewed.present[row]:
            reviewed.index.read([name])
        elif stamp != GONE:
            reviewed.present[row] = True
            reviewed.index.restore(name)
