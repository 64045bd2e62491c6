"""Noticing that a decisions file was overwritten by an older copy, and saving what that undid.

A spreadsheet saves what it read when it was opened, and so undoes all that the review page has
saved since. The history is a hidden file beside the decisions, with a line for each change. The
line holds the rows before and after the change as JSON, and the checksum of the resulting file.
Decisions that were undone wait in `decisions.lost.csv` until the user restores or discards them.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rkm.io.decisions.table import COLUMNS, Decision, Row, as_bytes, as_line, new_row, read_contents
from rkm.io.names import Record
from rkm.io.tables import unmangled
from rkm.utils.atomic import atomic_path

LOCK_TIMEOUT = 30  # seconds to wait for another writer
MAX_BYTES = 2**28  # Past this size the older half is dropped. A changed row takes about 130 bytes.

State = tuple[str, str] | None  # a row's decision and label, or None if it decides nothing
Change = Mapping[Record, tuple[State, State]]  # each changed row's state before and after


class History:
    """The changes to one decisions file. Whoever writes either file must hold `lock`."""

    def __init__(self, decisions: Path) -> None:
        real = Path(os.path.realpath(decisions))
        self.path = real.with_name(f".{real.name}.history")
        self.lock = FileLock(real.with_name(f".{real.name}.lock"), LOCK_TIMEOUT)

    def is_behind(self, content: bytes) -> bool:
        """Return whether another program has written this content since the last change."""
        checksum = _checksum(content)
        try:
            with self.path.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - len(checksum)))
                return file.read() != checksum
        except FileNotFoundError:
            return False

    def append(self, change: Change, content: bytes) -> None:
        """Record a change that has left the decisions file with this content."""
        with self.path.open("ab") as file:
            file.write(_line(change) + _checksum(content))
            is_too_long = file.tell() > MAX_BYTES
        if is_too_long:
            changes = list(self._changes())
            self._rewrite(changes[len(changes) // 2 :], content)

    def undone(self, rows: Mapping[Record, State]) -> dict[Record, State]:
        """Return the latest states that these rows lack because they come from an older copy.

        The rows are dated to the point in the history with which they disagree least. An edit of
        an up-to-date copy still has the latest changes, so it is dated to today and lacks nothing.
        """
        found = {_key(record): state for record, state in rows.items()}
        changes = list(self._changes())
        mismatches = fewest = 0  # Both are relative to the number of mismatches with today.
        copied_at = len(changes)
        for time in reversed(range(len(changes))):
            for record, (before, after) in changes[time].items():
                state = found.get(_key(record))
                mismatches += (state != before) - (state != after)
            if mismatches < fewest:
                fewest = mismatches
                copied_at = time

        when_copied: dict[Record, State] = {}
        latest: dict[Record, State] = {}
        for change in changes[copied_at:]:
            for record, (before, after) in change.items():
                when_copied.setdefault(record, before)
                latest[record] = after
        return {
            record: state
            for record, state in latest.items()
            if state != when_copied[record] and found.get(_key(record)) == when_copied[record]
        }

    def accept(self, rows: Mapping[Record, State], content: bytes) -> None:
        """Take another program's content as up to date, and forget the rows that it changed."""
        found = {_key(record): state for record, state in rows.items()}
        changes = list(self._changes())
        latest = {record: after for change in changes for record, (_, after) in change.items()}
        same = {record for record, state in latest.items() if found.get(_key(record)) == state}
        remaining = [
            {record: states for record, states in change.items() if record in same}
            for change in changes
        ]
        self._rewrite([change for change in remaining if change], content)

    def _changes(self) -> Iterator[Change]:
        with self.path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # A killed writer leaves half a line.
                    yield {
                        Record(path, digest): (before and tuple(before), after and tuple(after))
                        for path, digest, before, after in json.loads(line.partition(b"\t")[0])
                    }

    def _rewrite(self, changes: Sequence[Change], content: bytes) -> None:
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(b"".join(map(_line, changes)) + _checksum(content))


def lost_file(path: Path) -> Path:
    """Return the file for the decisions that an older copy of `path` has overwritten."""
    return path.with_name(f"{path.stem}.lost.csv")


def rescue_lost(path: Path, history: History) -> None:
    """If another program has written the file, add the decisions that it undid to `lost_file`."""
    if not (path.is_file() and path.stat().st_size and history.is_behind(path.read_bytes())):
        return
    with history.lock:
        content = path.read_bytes()
        if not history.is_behind(content):  # A review was in the middle of saving.
            return
        states: dict[Record, State] = {
            row.record: row.decided for row in read_contents(path).rows if row.decided
        }
        undone = history.undone(states)
        if undone:
            lost = {row.record: row.decided for row in read_contents(lost_file(path)).rows}
            lost |= {record: state and Decision(*state) for record, state in undone.items()}
            write_lost(path, [new_row(0, record, state, []) for record, state in lost.items()])
        history.accept(states, content)


def write_lost(path: Path, rows: list[Row]) -> None:
    """Replace the lost decisions of `path` with these rows. Without rows, remove their file."""
    if not rows:
        lost_file(path).unlink(missing_ok=True)
        return
    with atomic_path(lost_file(path)) as scratch:
        scratch.write_bytes(as_bytes([COLUMNS], (as_line(row.cells) for row in rows)))


def _line(change: Change) -> bytes:
    # The line break comes first, so that a half-written line cannot damage the next one.
    return b"\n" + json.dumps([[*record, *states] for record, states in change.items()]).encode()


def _checksum(content: bytes) -> bytes:
    return b"\t%08x" % zlib.crc32(content)


def _key(record: Record) -> tuple[str, str]:
    """Return a key that survives a spreadsheet, which drops the leading zeros of a number."""
    return unmangled(record.path).strip().lstrip("0"), record.hash
