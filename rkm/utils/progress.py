"""Progress bars and messages, and the switch that silences them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_shown = ContextVar("shown", default=True)

# In a log, the time between two lines of progress starts at the first and doubles up to the second.
FIRST_LINE_SECONDS = 15
MAX_SILENCE_SECONDS = 600
MAX_NAMED = 3  # A message names this many things of a list.


class _LoggedProgress(tqdm):
    """Progress for a log or a pipe. It prints a plain line now and then, and one at the end."""

    due = FIRST_LINE_SECONDS

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        elapsed = self.format_dict["elapsed"]
        if elapsed >= self.due:
            self.due = elapsed + min(elapsed, MAX_SILENCE_SECONDS)
            self._print()

    def clear(self, nolock: bool = False) -> None:
        pass

    def close(self) -> None:
        if getattr(self, "disable", True):
            return
        has_printed = self.due > FIRST_LINE_SECONDS
        if has_printed or (self.leave and self.format_dict["elapsed"] >= self.delay):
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
    """Within the block, show or hide progress bars and the messages of `say`."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def progress(label: str, total: int, unit: str, **options: Any) -> tqdm:
    """Return a progress bar that suits where the output goes. The `options` are tqdm's."""
    if not _shown.get():
        options["disable"] = True
    # A notebook's output is no terminal, but redraws a line as one does.
    redraws = (
        sys.stderr is None or sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
    )
    return (tqdm if redraws else _LoggedProgress)(desc=label, total=total, unit=unit, **options)


def say(message: str) -> None:
    """Print a message above the progress bars, unless those are hidden."""
    if _shown.get():
        # Redirected output on Windows has an encoding that lacks most characters.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        tqdm.write(message.encode(encoding, "backslashreplace").decode(encoding))


def announce(message: str) -> None:
    """Print what the user must be told even if progress is hidden, such as a download."""
    tqdm.write(message, sys.stderr)


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 image" or "2,000 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(names: Sequence[str], most: int = MAX_NAMED) -> str:
    """Return the first names in quotes and a count of the rest: "'a', 'b', 'c' and 2 more"."""
    text = ", ".join(map(repr, names[:most]))
    return f"{text} and {len(names) - most:,} more" if len(names) > most else text


def printable(line: str) -> str:
    """Replace what a terminal could take for a control code, since a label may hold anything."""
    return "".join(character if character.isprintable() else "?" for character in line)
