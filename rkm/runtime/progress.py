"""Progress bars, and the switch that silences them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_shown = ContextVar("shown", default=True)


@contextmanager
def showing(shown: bool) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def progress(label: str, total: int, unit: str, **options: Any) -> tqdm:
    if not _shown.get():
        options["disable"] = True
    return tqdm(desc=label, total=total, unit=unit, **options)


def say(message: str) -> None:
    if _shown.get():
        tqdm.write(message)


def announce(message: str) -> None:
    """What the user must hear even without progress bars, such as a download."""
    tqdm.write(message, sys.stderr)
