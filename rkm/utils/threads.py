"""Worker threads that have all ended when their block is left."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Any


@contextmanager
def thread_pool(
    count: int | None = None,
    initializer: Callable[..., object] | None = None,
    arguments: Iterable[Any] = (),
) -> Iterator[ThreadPool]:
    """Yield a pool that, at the end of the block, drops waiting tasks and joins running ones.

    A plain `ThreadPool` does not wait. If Python then exits, as after Ctrl+C, a thread that
    returns from torch or another C++ library aborts the process.
    """
    pool = ThreadPool(count, initializer, arguments)
    try:
        yield pool
    finally:
        with interrupts_deferred():
            pool.terminate()
            pool.join()


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Put off the effect of Ctrl+C until the end of the block."""
    previous = signal.getsignal(signal.SIGINT)
    # Only the main thread is ever interrupted, and only by a handler that is Python code.
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if received:
            previous(signal.SIGINT, None)
