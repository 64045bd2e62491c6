"""Batches that shrink when a GPU's memory runs out."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from rkm.runtime.memory import is_gpu_full

Result = TypeVar("Result")


class Shrinking:
    """A number of rows, which halves at each failure and stays so. Threads may share it."""

    def __init__(self, size: int, least: int = 1) -> None:
        self.size, self.least = size, least

    def parts(self, task: Callable[[slice], Result], count: int) -> Iterator[tuple[slice, Result]]:
        """Consecutive rows with their result. A task that fails must leave nothing changed."""
        start = 0
        while start < count:
            rows = slice(start, min(count, start + self.size))
            try:
                result = task(rows)
            except RuntimeError as error:
                self.shrink(error, rows.stop - start)
                continue  # outside this clause, whose traceback holds the task's tensors
            yield rows, result
            start = rows.stop

    def shrink(self, error: RuntimeError, tried: int) -> None:
        """Raises the error unless fewer rows may help."""
        if not is_gpu_full(error) or tried <= self.least:
            raise error
        self.size = min(self.size, max(self.least, -(-tried // 2)))
