"""Changing a decisions file while other programs may change it too.

The file alone is the truth. What is in memory is read again whenever the file or an image changes.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from rkm.io.decisions.history import Change, History, State, lost_file, rescue_lost, write_lost
from rkm.io.decisions.matching import (
    Matched,
    check_same_set,
    match_rows,
    read_lost,
    warn_of_unmatched,
)
from rkm.io.decisions.table import (
    COLUMNS,
    Decision,
    Row,
    as_bytes,
    as_line,
    check_row_count,
    new_row,
    read_contents,
)
from rkm.io.names import Index, Record
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import try_writing, writing

Changes = Mapping[str, Decision | None]  # by the image's name; None takes its decision back


class DecisionStore:
    """The decisions in one file on the images of one index.

    The rows of other sets and the user's own columns are preserved. A store serves one thread at a
    time, and a lock beside the file keeps other processes apart.
    """

    def __init__(self, path: Path, index: Index) -> None:
        self.path = path
        self.index = index
        self.decisions: dict[str, Decision] = {}
        self.unmatched: list[Row] = []  # the rows that decide on no image of this set
        self.lost: dict[str, Decision | None] = {}  # what an older copy of the file overwrote
        self.vanished: dict[str, Decision] = {}  # what the file held when it was moved or deleted
        self.load_count = 0  # how often the file has been read
        self._history = History(path)
        self._last_line = 0
        self._empty_notes: list[str] = []  # a cell for each of the user's own columns
        self._loaded_stamps: tuple[object, ...] = (None,)
        self._copies: dict[str, list[str]] = {}
        self._copies_revision = -1

        real = Path(os.path.realpath(path))
        if real.exists() and not real.is_file():
            raise RKMError(f"{path} is no file. Give {parameter('decisions')} a file's name.")
        with self._explaining_errors():
            try_writing(real.parent)
        matched = self._load()
        check_same_set(matched, path, index, shared=True)
        warn_of_unmatched(matched, path, index)

    def refresh(self) -> bool:
        """Read the file again if it or an image has changed, and return whether that was so."""
        has_changed = self._loaded_stamps != self._stamps()
        if has_changed:
            self._load()
        return has_changed

    def change(self, choose: Callable[[], Changes]) -> dict[str, Decision | None]:
        """Save the changes that `choose` returns, and return the decisions that they replaced.

        `choose` is called once `decisions` is up to date and no other process can write.
        """
        with self._explaining_errors(), self._history.lock:
            self.refresh()
            chosen = choose()
            changes = {name: new for name, new in chosen.items() if new != self.decisions.get(name)}
            replaced = {name: self.decisions.get(name) for name in changes}
            try:
                if changes:
                    self._save(self._edit(changes))
                self._forget_lost(chosen.keys() & self.lost.keys())
            except BaseException:
                # The rows in memory have been edited, but the file has not.
                with suppress(RKMError, OSError):
                    self._load()
                raise
            self.vanished = {name: old for name, old in self.vanished.items() if name not in chosen}
        return replaced

    def discard_lost(self) -> None:
        """Accept that the overwritten or vanished decisions on this set were removed on purpose."""
        with self._explaining_errors(), self._history.lock:
            self.refresh()
            self._forget_lost(set(self.lost))
            self.vanished = {}

    def _edit(self, changes: Changes) -> Change:
        """Change the rows in memory, and return the entry for the file's history."""
        entry: dict[Record, tuple[State, State]] = {}
        records = list(map(Record, changes, self.index.hashes(list(changes))))
        for record, decided in zip(records, changes.values(), strict=True):
            earlier = self._rows_of(record.path)
            before = {row.record: row.decided for row in earlier if row.decided}
            entry |= {old: (state, None) for old, state in before.items()}
            entry[record] = (before.get(record), decided)
            self._put(record, decided, earlier)
            if decided:
                self.decisions[record.path] = decided
            else:
                del self.decisions[record.path]
        copies = self._exact_copies()
        for digest in {record.hash for record in records} & copies.keys():
            self._list_all_or_none(copies[digest], digest)
        for record in records:
            if record.hash not in copies:
                self._remove_if_empty(record.path)
        return entry

    def _list_all_or_none(self, copies: list[str], digest: str) -> None:
        """Give each of these exact copies a row, even an undecided one, if any is decided.

        A copy without a row of its own would inherit the decision on one that is later deleted.
        """
        is_decided = any(name in self.decisions for name in copies)
        is_decided |= digest in self._unmatched_hashes
        for name in copies:
            if not is_decided:
                self._remove_if_empty(name)
            elif name not in self._lines_of:
                self._put(Record(name, digest), None, [])

    def _rows_of(self, name: str) -> list[Row]:
        return [self._rows[line] for line in self._lines_of.get(name, ())]

    def _put(self, record: Record, decided: Decision | None, earlier: list[Row]) -> None:
        """Make this the image's only row. It takes the place and the notes of the earlier ones."""
        notes = list(earlier[0].notes if earlier else self._empty_notes)
        for row in earlier[1:]:
            notes += [note for note in row.notes if note]
            del self._rows[row.line], self._text[row.line]
        line = earlier[0].line if earlier else self._last_line + 1
        self._last_line = max(self._last_line, line)
        self._rows[line] = new_row(line, record, decided, notes, self.index.numbered)
        self._text[line] = as_line(self._rows[line].cells)
        self._lines_of[record.path] = [line]

    def _remove_if_empty(self, name: str) -> None:
        """Remove the image's rows if they hold neither a decision nor a note."""
        if not any(row.decided or any(row.notes) for row in self._rows_of(name)):
            for line in self._lines_of.pop(name, ()):
                del self._rows[line], self._text[line]

    def _save(self, entry: Change) -> None:
        check_row_count(len(self._text), self.path)
        # A user who has deleted or emptied the file wants to start afresh.
        if not (self.path.exists() and self.path.stat().st_size):
            self._history.path.unlink(missing_ok=True)
        content = as_bytes(self._head, self._text.values())
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(content)
            written_stamp = file_stamp(scratch)
        self._history.append(entry, content)
        self._loaded_stamps = (written_stamp, *self._loaded_stamps[1:])

    def _forget_lost(self, names: set[str]) -> None:
        """Remove these images from the file of lost decisions, and any whose decision is back."""
        path = lost_file(self.path)
        if not path.exists():
            return
        self.lost = {name: decided for name, decided in self.lost.items() if name not in names}
        rows = read_contents(path).rows
        matched = match_rows(rows, self.index, path).names
        remaining = [x for x in rows if x.line not in matched or matched[x.line] in self.lost]
        if len(remaining) < len(rows):
            write_lost(self.path, remaining)

    def _exact_copies(self) -> dict[str, list[str]]:
        """Return the names of the images for each hash that several images share."""
        if self._copies_revision != self.index.revision:
            by_hash = defaultdict(list)
            images = self.index.images
            for name, digest in zip(images, self.index.hashes(images), strict=True):
                if digest:
                    by_hash[digest].append(name)
            self._copies = {digest: names for digest, names in by_hash.items() if len(names) > 1}
            self._copies_revision = self.index.revision
        return self._copies

    def _load(self) -> Matched:
        with self._explaining_errors():
            # The file's stamp is taken first, so that a write during the load causes another.
            stamp = file_stamp(self.path)
            rescue_lost(self.path, self._history)
            stamps = (stamp, *self._stamps()[1:])
        self._head, rows = read_contents(self.path)
        matched = match_rows(rows, self.index, self.path)
        self.lost = read_lost(self.path, self.index, matched.decisions)
        had_file = self._loaded_stamps[0] is not None
        if had_file and stamp is None:
            self.vanished |= self.decisions
        elif stamp and not had_file:
            self.vanished = {}
        self.decisions = matched.decisions
        self.unmatched = matched.unmatched
        self._unmatched_hashes: set[str] = {row.record.hash for row in self.unmatched}

        # Each row is also kept as text, so that a decision costs no more than writing the bytes.
        self._rows = {row.line: row for row in rows}
        self._text = {row.line: as_line(row.cells) for row in rows}
        self._last_line = max(self._rows, default=0)
        self._empty_notes = [""] * (len(self._head[-1]) - len(COLUMNS))
        self._lines_of: dict[str, list[int]] = {}
        for line, name in sorted(matched.names.items()):
            self._lines_of.setdefault(name, []).append(line)
        self._loaded_stamps = stamps
        self.load_count += 1
        return matched

    def _stamps(self) -> tuple[object, ...]:
        """Return values that change with the file, with its lost decisions, and with the images."""
        return file_stamp(self.path), file_stamp(lost_file(self.path)), self.index.revision

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Refuse a read-only file, and give a failure to write within the block its remedy."""
        option = parameter("decisions")
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise RKMError(
                f"{self.path} is read-only. Make it writable, or name another place with {option}."
            )
        with writing(self.path, option):
            try:
                yield
            except Timeout as error:
                raise RKMError(f"Another program is writing {self.path}. Try again.") from error


def file_stamp(path: Path) -> tuple[int, ...] | None:
    """Return numbers that change whenever the file is written, or None if there is no file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
