"""How much memory is available, and what happens when it runs out."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from rkm.utils.errors import RKMError

GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In the words of torch's allocators, C++, cuBLAS, Pillow, Python's threads and the loader.
EXHAUSTED = re.compile(
    r"out of memory|can(no|')t allocate memory|not enough memory|bad_alloc|ALLOC_FAILED"
    r"|failed to map segment|can't start new thread|could not create a primitive$",
    re.IGNORECASE,
)


class OutOfMemory(RKMError, MemoryError, RuntimeError):
    """Callers that catch the allocators' own errors catch this too."""


def available_bytes() -> int:
    """The least that the machine, the container and `ulimit` leave."""
    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    room += [limit - used.rss for limit in _group_limits()]
    for name, taken in (("RLIMIT_AS", used.vms), ("RLIMIT_DATA", getattr(used, "data", 0))):
        if hasattr(psutil, name) and (limit := process.rlimit(getattr(psutil, name))[0]) >= 0:
            room.append(limit - taken)
    return max(0, min(room))


def check_room(needed: int, what: str, remedy: str) -> None:
    """Refuse, before any is allocated, what would not fit."""
    if needed > (available := available_bytes()):
        raise OutOfMemory(
            f"This problem needs {needed / 1e9:,.2f} GB {what}, and {available / 1e9:,.2f} GB "
            f"of memory is available. {remedy}"
        )


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno:  # its text holds a path, which may say anything
        return error.errno == errno.ENOMEM
    # These libraries tell it by nothing but their words.
    from_library = isinstance(error, RuntimeError | OSError | ImportError)
    return from_library and bool(EXHAUSTED.search(str(error)))


def is_of_gpu(error: BaseException) -> bool:
    if isinstance(error, OSError | RKMError):
        return False
    return bool(re.search(r"\b(CUDA|CUBLAS|cuDNN|CUDNN|HIP|MPS)", str(error).partition("\n")[0]))


def is_gpu_full(error: BaseException) -> bool:
    return is_out_of_memory(error) and is_of_gpu(error)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    """A GPU's own error passes, since programs catch it by its type to try a smaller batch."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if isinstance(error, RKMError) or is_gpu_full(error) or not is_out_of_memory(error):
            raise
        raise OutOfMemory(f"Out of memory. {remedy}") from error


def _group_limits() -> Iterator[int]:
    """A container sees the memory of its host, but is killed at these (cgroup v2 and v1)."""
    places = {""}
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            own = Path(line.partition(":/")[2])
            places |= {str(own), *map(str, own.parents)}
    for place in places:
        for name in (f"./{place}/memory.max", f"memory/{place}/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((GROUPS / name).read_text())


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
