import signal
import threading

import pytest

from rkm.utils.threads import interrupts_deferred, thread_pool


def test_an_interrupted_pool_ends_its_running_task_and_starts_no_more():
    started, ended, never = threading.Event(), [], threading.Event()

    def task(number):
        started.set()
        never.wait(0.2)
        ended.append(threading.current_thread())

    def interrupted():
        with thread_pool(1) as pool:
            pool.imap(task, range(100))
            started.wait()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert 1 <= len(ended) < 100
    assert not ended[0].is_alive()


def test_a_deferred_interrupt_comes_after_the_block():
    steps = []

    def interrupted():
        with interrupts_deferred():
            signal.raise_signal(signal.SIGINT)
            steps.append("within")
        steps.append("after")

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert steps == ["within"]
