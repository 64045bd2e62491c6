"""Finding how much memory is available, and recovering or explaining when it runs out."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from rkm.utils.errors import RKMError

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# These are the words of torch's allocators, C++, cuBLAS, Pillow, Python's threads and the loader.
OUT_OF_MEMORY_TEXT = re.compile(
    r"out of memory|can(no|')t allocate memory|not enough memory|bad_alloc|ALLOC_FAILED"
    r"|failed to map segment|can't start new thread|could not create a primitive$",
    re.IGNORECASE,
)


class OutOfMemory(RKMError, MemoryError, RuntimeError):
    """A lack of memory, with a remedy. Code that catches an allocator's error catches this too."""


def available_bytes() -> int:
    """Return the least memory that the machine, the container and `ulimit` leave this process."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    room += [limit - used.rss for limit in _cgroup_limits()]
    for name, taken in (("RLIMIT_AS", used.vms), ("RLIMIT_DATA", getattr(used, "data", 0))):
        if hasattr(psutil, name):
            limit, _ = process.rlimit(getattr(psutil, name))
            if limit >= 0:  # A negative value means no limit.
                room.append(limit - taken)
    return max(0, min(room))


def check_room(needed: int, what: str, remedy: str) -> None:
    """Raise OutOfMemory if `needed` bytes would not fit. `what` says what they are for."""
    available = available_bytes()
    if needed > available:
        raise OutOfMemory(
            f"This problem needs {needed / 1e9:,.2f} GB {what}, and {available / 1e9:,.2f} GB "
            f"of memory is available. {remedy}"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error says that the memory of the CPU or of a GPU ran out."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno:  # Its text holds a path, which may say anything.
        return error.errno == errno.ENOMEM
    # These libraries tell it by nothing but their words.
    from_library = isinstance(error, RuntimeError | OSError | ImportError)
    return from_library and bool(OUT_OF_MEMORY_TEXT.search(str(error)))


def is_of_gpu(error: BaseException) -> bool:
    """Return whether an error comes from a GPU's driver or libraries."""
    if isinstance(error, OSError | RKMError):
        return False
    return bool(re.search(r"\b(CUDA|CUBLAS|cuDNN|CUDNN|HIP|MPS)", str(error).partition("\n")[0]))


def is_gpu_full(error: BaseException) -> bool:
    return is_out_of_memory(error) and is_of_gpu(error)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    """Turn a lack of main memory within the block into OutOfMemory, with this remedy.

    A GPU's own error passes, since programs catch it by its type to try a smaller batch.
    """
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if isinstance(error, RKMError) or is_gpu_full(error) or not is_out_of_memory(error):
            raise
        raise OutOfMemory(f"Out of memory. {remedy}") from error


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits in bytes of this process's control groups, of version 1 or 2.

    A container sees all the memory of its host, but is killed at these.
    """
    places = {""}
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            own = Path(line.partition(":/")[2])
            places |= {str(own), *map(str, own.parents)}
    for place in places:
        for name in (f"./{place}/memory.max", f"memory/{place}/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # The file may be absent, or say "max".
                yield int((CGROUPS / name).read_text())


Result = TypeVar("Result")


class Shrinking:
    """A batch size that halves whenever a GPU's memory runs out, and then stays that small.

    Only the batch that failed is repeated. accelerate's `find_executable_batch_size` would start
    the whole loop again, and collects all garbage at every call. Threads may share one instance.
    """

    def __init__(self, size: int, least: int = 1) -> None:
        self.size = size
        self.least = least

    def parts(self, task: Callable[[slice], Result], count: int) -> Iterator[tuple[slice, Result]]:
        """Run `task` on consecutive slices of `count` rows, and yield each slice with its result.

        A task that fails must leave nothing changed, since it is tried again on fewer rows.
        """
        start = 0
        while start < count:
            rows = slice(start, min(count, start + self.size))
            try:
                result = task(rows)
            except RuntimeError as error:
                self.shrink(error, rows.stop - start)
                continue  # The retry must wait until the traceback lets go of the task's tensors.
            yield rows, result
            start = rows.stop

    def shrink(self, error: RuntimeError, tried: int) -> None:
        """Halve the size after `tried` rows have failed, or raise the error if that cannot help."""
        if not is_gpu_full(error) or tried <= self.least:
            raise error
        self.size = min(self.size, max(self.least, (tried + 1) // 2))
