"""The changes that reviews made to a file of decisions, by which an older copy of it is recognised.

A spreadsheet saves what it read when it was opened, and so undoes all that the page has saved
since. The history is a hidden file beside the decisions, with a line for each change: the rows
before and after it in JSON, and then the checksum of the whole file that it left.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rkm.io.names import Record
from rkm.io.tables import unmangled
from rkm.utils.atomic import atomic_path

LOCK_TIMEOUT = 30  # seconds to wait for another writer
MAX_BYTES = 2**28  # past which the older half is forgotten; a changed row takes about 130

State = tuple[str, str] | None  # a row's decision and label, or None if it decides nothing
Change = Mapping[Record, tuple[State, State]]  # each row's state before and after


class History:
    """Whoever writes the decisions or their history holds `lock`."""

    def __init__(self, decisions: Path) -> None:
        real = Path(os.path.realpath(decisions))
        self.path = real.with_name(f".{real.name}.history")
        self.lock = FileLock(real.with_name(f".{real.name}.lock"), LOCK_TIMEOUT)

    def is_behind(self, content: bytes) -> bool:
        """Whether another program has written this content since the last change."""
        ending = _ending(content)
        try:
            with self.path.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - len(ending)))
                return file.read() != ending
        except FileNotFoundError:
            return False

    def append(self, change: Change, content: bytes) -> None:
        """Record a change that has left the file with this content."""
        with self.path.open("ab") as file:
            file.write(_line(change) + _ending(content))
            is_too_long = file.tell() > MAX_BYTES
        if is_too_long:
            changes = list(self._changes())
            self._rewrite(changes[len(changes) // 2 :], content)

    def undone(self, rows: Mapping[Record, State]) -> dict[Record, State]:
        """The latest states that these rows lack, if they fit an earlier time better than today.

        An edit of an up-to-date copy still has the last changes, and so fits today best.
        """
        found = {_key(record): state for record, state in rows.items()}
        changes = list(self._changes())
        misfits, fewest, best = 0, 0, len(changes)  # counted from those of today
        for time in reversed(range(len(changes))):
            for record, (before, after) in changes[time].items():
                state = found.get(_key(record))
                misfits += (state != before) - (state != after)
            if misfits < fewest:
                fewest, best = misfits, time
        then: dict[Record, State] = {}
        now: dict[Record, State] = {}
        for change in changes[best:]:
            for record, (before, after) in change.items():
                then.setdefault(record, before)
                now[record] = after
        return {x: state for x, state in now.items() if found.get(_key(x)) == then[x] != state}

    def accept(self, rows: Mapping[Record, State], content: bytes) -> None:
        """Take another program's content as up to date, and forget the rows that it changed."""
        found = {_key(record): state for record, state in rows.items()}
        changes = list(self._changes())
        latest = {record: after for change in changes for record, (_, after) in change.items()}
        same = {record for record, state in latest.items() if found.get(_key(record)) == state}
        remaining = [{x: states for x, states in each.items() if x in same} for each in changes]
        self._rewrite([change for change in remaining if change], content)

    def _changes(self) -> Iterator[Change]:
        with self.path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a line that a kill has cut short
                    yield {
                        Record(path, digest): (before and tuple(before), after and tuple(after))
                        for path, digest, before, after in json.loads(line.partition(b"\t")[0])
                    }

    def _rewrite(self, changes: Sequence[Change], content: bytes) -> None:
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(b"".join(map(_line, changes)) + _ending(content))


def _line(change: Change) -> bytes:
    """The line break comes first, so that a line that was cut short spoils no other."""
    return b"\n" + json.dumps([[*record, *states] for record, states in change.items()]).encode()


def _ending(content: bytes) -> bytes:
    return b"\t%08x" % zlib.crc32(content)


def _key(record: Record) -> tuple[str, str]:
    """Equal for a row and for what a spreadsheet makes of it, which drops a number's zeros."""
    return unmangled(record.path).strip().lstrip("0"), record.hash
