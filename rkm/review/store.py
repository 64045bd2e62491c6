"""The file of decisions while it is being changed. It alone is the truth, whoever writes it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from rkm.io.decisions.history import History, State, lost_file, rescue_lost, write_lost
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
from rkm.utils.errors import RKMError
from rkm.utils.paths import try_writing, writing

Changes = Mapping[str, Decision | None]  # None takes a decision back


class DecisionStore:
    """For one thread at a time. Other processes are kept apart by a lock beside the file."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.decisions: dict[str, Decision] = {}
        self.unmatched: list[Row] = []  # that decide on no image of this set
        self.lost: dict[str, Decision | None] = {}  # that an older copy of the file overwrote
        self.readings = 0  # how often the file has been read
        self._history = History(path)
        self._last_line = 0
        self._empty_notes: list[str] = []  # a cell for each of the user's own columns
        self._stamp: tuple[object, ...] = ()
        self._copies: tuple[int, dict[str, list[str]]] = (-1, {})
        real = Path(os.path.realpath(path))
        if real.exists() and not real.is_file():
            raise RKMError(f"{path} is no file. Give --decisions a file's name.")
        with self._writing():
            try_writing(real.parent)
        matched = self._load()
        check_same_set(matched, path, index, shared=True)
        warn_of_unmatched(matched, path, index)

    def refresh(self) -> bool:
        """Read the file again if it or an image has changed, and say whether that was so."""
        if changed := self._stamp != self._stamped():
            self._load()
        return changed

    def change(self, choose: Callable[[], Changes]) -> dict[str, Decision | None]:
        """Put on disk what `choose` gives, and return what that replaced.

        It is called once `decisions` is up to date and no other process can write.
        """
        with self._writing(), self._history.lock:
            self.refresh()
            chosen = choose()
            changes = {name: x for name, x in chosen.items() if x != self.decisions.get(name)}
            replaced = {name: self.decisions.get(name) for name in changes}
            try:
                if changes:
                    self._save(self._edit(changes))
                self._forget_lost(chosen.keys() & self.lost.keys())
            except BaseException:
                with suppress(RKMError, OSError):
                    self._load()  # what is in memory has gone ahead of the disk
                raise
        return replaced

    def discard_lost(self) -> None:
        with self._writing(), self._history.lock:
            self.refresh()
            self._forget_lost(set(self.lost))

    def _edit(self, changes: Changes) -> dict[Record, tuple[State, State]]:
        """Change the rows in memory, and return what the history must know of that."""
        edits: dict[Record, tuple[State, State]] = {}
        records = list(map(Record, changes, self.index.hashes(list(changes))))
        for record, decided in zip(records, changes.values(), strict=True):
            earlier = self._rows_of(record.path)
            before = {row.record: row.decided for row in earlier if row.decided}
            edits |= {old: (state, None) for old, state in before.items()}
            edits[record] = (before.get(record), decided)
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
        return edits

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
        """Make this the image's one row, in the place and with the notes of its earlier ones."""
        notes = list(earlier[0].notes if earlier else self._empty_notes)
        notes += [note for row in earlier[1:] for note in row.notes if note]
        for row in earlier[1:]:
            del self._rows[row.line], self._text[row.line]
        line = earlier[0].line if earlier else self._last_line + 1
        self._last_line = max(self._last_line, line)
        self._rows[line] = new_row(line, record, decided, notes, self.index.numbered)
        self._text[line] = as_line(self._rows[line].cells)
        self._lines_of[record.path] = [line]

    def _remove_if_empty(self, name: str) -> None:
        if not any(row.decided or any(row.notes) for row in self._rows_of(name)):
            for line in self._lines_of.pop(name, ()):
                del self._rows[line], self._text[line]

    def _save(self, edits: dict[Record, tuple[State, State]]) -> None:
        check_row_count(len(self._text), self.path)
        if not (self.path.exists() and self.path.stat().st_size):  # the user has started afresh
            self._history.path.unlink(missing_ok=True)
        content = as_bytes(self._head, self._text.values())
        with atomic_path(self.path) as scratch:
            scratch.write_bytes(content)
            written = _stamp(scratch)
        self._history.append(edits, content)
        self._stamp = (written, *self._stamp[1:])

    def _forget_lost(self, names: set[str]) -> None:
        """Remove these images' rows from the file of lost decisions, and any that are back."""
        if not lost_file(self.path).exists():
            return
        self.lost = {name: decided for name, decided in self.lost.items() if name not in names}
        rows = read_contents(lost_file(self.path)).rows
        own = match_rows(rows, self.index, lost_file(self.path)).names
        left = [row for row in rows if row.line not in own or own[row.line] in self.lost]
        if len(left) < len(rows):
            write_lost(self.path, left)

    def _exact_copies(self) -> dict[str, list[str]]:
        """The names that share each hash, where several do."""
        if self._copies[0] != self.index.revision:
            names = defaultdict(list)
            images = self.index.images
            for name, digest in zip(images, self.index.hashes(images), strict=True):
                names[digest].append(name)
            shared = {digest: each for digest, each in names.items() if digest and len(each) > 1}
            self._copies = self.index.revision, shared
        return self._copies[1]

    def _load(self) -> Matched:
        with self._writing():
            before = self._stamped()
            rescue_lost(self.path, self._history)
            stamp = (before[0], *self._stamped()[1:])
        self._head, rows = read_contents(self.path)
        matched = match_rows(rows, self.index, self.path)
        self.lost = read_lost(self.path, self.index, matched.decisions)
        # Each row is also kept as text, so that a decision costs no more than writing the bytes.
        self._rows = {row.line: row for row in rows}
        self._text = {row.line: as_line(row.cells) for row in rows}
        self._last_line = max(self._rows, default=0)
        self._empty_notes = [""] * (len(self._head[-1]) - len(COLUMNS))
        self._lines_of: dict[str, list[int]] = {}
        for line, name in sorted(matched.names.items()):
            self._lines_of.setdefault(name, []).append(line)
        self.decisions, self.unmatched, self._stamp = matched.decisions, matched.unmatched, stamp
        self._unmatched_hashes: set[str] = {row.record.hash for row in self.unmatched}
        self.readings += 1
        return matched

    def _stamped(self) -> tuple[object, ...]:
        return _stamp(self.path), _stamp(lost_file(self.path)), self.index.revision

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise RKMError(
                f"{self.path} is read-only. Make it writable, or name another place with "
                "--decisions."
            )
        with writing(self.path, "--decisions"):
            try:
                yield
            except Timeout as error:
                raise RKMError(f"Another program is writing {self.path}. Try again.") from error


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
