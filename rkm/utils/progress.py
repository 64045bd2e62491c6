"""Progress bars and messages, and the switch that silences them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_shown = ContextVar("shown", default=True)


FIRST_LINE, LONGEST_SILENCE = 15, 600  # seconds; each silence is as long as all before it


class _Lines(tqdm):
    """For a log or a pipe: a plain line now and then, and one at the end."""

    due = FIRST_LINE

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if (elapsed := self.format_dict["elapsed"]) >= self.due:
            self.due = elapsed + min(elapsed, LONGEST_SILENCE)
            self._print()

    def clear(self, nolock: bool = False) -> None:
        pass

    def close(self) -> None:
        if getattr(self, "disable", True):
            return
        if self.due > FIRST_LINE or (self.leave and self.format_dict["elapsed"] >= self.delay):
            self._print()
        self.disable = True
        self._decr_instances(self)  # type: ignore[attr-defined]

    def _print(self) -> None:
        self.bar_format = (
            "{desc}: {percentage:.0f}% ({n_fmt}/{total_fmt} {unit}, {elapsed}{postfix})"
        )
        print(self, file=sys.stderr, flush=True)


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
    # A notebook's output is no terminal, but redraws a line as one does.
    redraws = (
        sys.stderr is None or sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
    )
    return (tqdm if redraws else _Lines)(desc=label, total=total, unit=unit, **options)


def say(message: str) -> None:
    if _shown.get():
        # Redirected output on Windows has an encoding that lacks most characters.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        tqdm.write(message.encode(encoding, "backslashreplace").decode(encoding))


def announce(message: str) -> None:
    """What the user must hear even without progress bars, such as a download."""
    tqdm.write(message, sys.stderr)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
