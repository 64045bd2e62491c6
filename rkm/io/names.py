"""Finding the image that a row of a user's table means, by its name or by its content."""

import hashlib
import os
import posixpath
import stat
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rkm.io import decoding
from rkm.io.arrays import load_array, row_names
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.listing import list_files
from rkm.io.tables import from_name, unmangled
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

SHOWN = 5
MAX_NAME = 255  # bytes
MISSING, CLOSED = "missing", "cannot_open"


class Index:
    """The names and hashes of a folder's files or an array's rows.

    It finds a name however a spreadsheet or another system has spelt it.
    """

    def __init__(self, source: Path, names: list[str] | None = None) -> None:
        self.source, self.numbered = source, not source.is_dir()
        if names is None:
            names = (
                row_names(len(load_array(source))) if self.numbered else list_files(source, {}, [])
            )
        self.names, self.exact = names, set(names)
        self.known: dict[str, str] = {}  # each name's hash, as last read or as a table has it
        self.faults: dict[str, str] = {}  # MISSING or CLOSED, for the files that could not be read
        self.moved: dict[str, str] = {}  # from a name in the scan's table to that image's name now
        self.absent: set[str] = set()  # names that only a table still has
        self.revision = 0  # rises whenever a file turns out to differ from its known hash

    def hashes(self, names: Sequence[str]) -> list[str]:
        """Return each image's SHA-256, as the scan's table has it. It is empty if unreadable."""
        self.read([name for name in names if name not in self.known])
        return [self.known[name] for name in names]

    def read(self, names: Sequence[str]) -> None:
        """Hash these images anew. One that cannot be read keeps the hash that it had."""
        if len(names) <= 1 or self.numbered:
            for name in names:
                self._read(name)
            return
        with thread_pool() as pool:
            done = pool.imap_unordered(self._read, names, 16)
            for _ in progress("check", len(names), "file", iterable=done, delay=1, leave=False):
                pass

    @cached_property
    def images(self) -> list[str]:
        """The names of the images that are there, without those of captions and other files."""
        there = [name for name in self.names if name not in self.absent]
        if self.numbered:
            return there
        with decoding.own_limits():
            return [name for name in there if self.known.get(name) or is_image(self.source / name)]

    def add_absent(self, hashes: Mapping[str, str]) -> None:
        """Let tables still name these images, which are gone. They are never opened."""
        self.names, self.exact = [*self.names, *hashes], self.exact.union(hashes)
        self.known |= hashes
        self.absent.update(hashes)
        vars(self).pop("by_key", None)

    def restore(self, name: str) -> None:
        """Read an image that was absent, and whose file is back."""
        self.absent.discard(name)
        vars(self).pop("images", None)
        self._read(name)
        self.revision += 1

    def _read(self, name: str) -> None:
        earlier = self.known.setdefault(name, "")
        if name in self.absent:
            return
        try:
            found = self.row_hashes[name] if self.numbered else file_hash(self.source / name)
        except (KeyError, FileNotFoundError, NotADirectoryError):
            self.faults[name] = MISSING
        except OSError:
            self.faults[name] = CLOSED
        else:
            self.faults.pop(name, None)
            self.known[name] = found
            self.revision += earlier not in ("", found)

    @cached_property
    def row_hashes(self) -> dict[str, str]:
        from rkm.io.sources import as_image_set  # That module imports this one.

        rows = as_image_set(self.source)
        return dict(zip(rows.names, rows.hashes, strict=True))

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        by_key = defaultdict(list)
        for name in self.names:
            by_key[self._key(name)].append(name)
        return by_key

    def place(self, cell: str) -> str:
        """Return the absolute path that a table's cell would name."""
        return posixpath.normpath(posixpath.join(self.source.absolute().as_posix(), _slashed(cell)))

    def find(self, cell: str) -> list[str]:
        """Return the name as it is written, or else all that differ only in spelling."""
        for name in (cell, from_name(cell)):
            if name in self.exact:
                return [name]
        return self._alike(cell) or self._alike(unmangled(cell))

    def only(self, cell: str, line: int, table: Path) -> str | None:
        """Return the one name that a table's cell means, or None. An ambiguous cell is an error."""
        found = self.find(cell)
        if len(found) > 1:
            raise RKMError(
                f"{cell!r} in line {line} of {table} could be {found[0]!r} or {found[1]!r}. "
                "Write it exactly as the file is named."
            )
        return found[0] if found else None

    def complaint(self, unmatched: list[tuple[int, str]], table: Path) -> str:
        """Return the message for the lines and cells of a table that name no file."""
        listed = ", ".join(f"{cell!r} (line {line})" for line, cell in unmatched[:SHOWN])
        return (
            f"{table} has {plural(len(unmatched), 'name')} that no file in {self.source} has: "
            f"{listed}{', …' * (len(unmatched) > SHOWN)}. Give each relative to that folder, such "
            f"as {self.nearest(unmatched[0][1])!r}, and save the table as CSV UTF-8."
        )

    def nearest(self, cell: str) -> str:
        """Return a name with the same stem, to show as an example."""
        stem = Path(_slashed(cell)).stem
        return max(self.names, key=lambda name: Path(name).stem == stem, default="roses/1.jpg")

    def _alike(self, cell: str) -> list[str]:
        written = _slashed(cell)
        for root in {self.source.absolute(), self.source.resolve()} if written[:1] == "/" else ():
            written = written.removeprefix(f"{root.as_posix()}/")
        found = self.by_key.get(self._key(written), [])
        return [name for name in found if name == posixpath.normpath(written)] or found

    def _key(self, name: str) -> str:
        if self.numbered:  # Spreadsheets drop leading zeros, and pandas may add a decimal.
            return name.strip().removesuffix(".0").lstrip("0")
        return folded(posixpath.normpath(_slashed(name))).strip()


def file_hash(path: Path) -> str:
    """Return a file's SHA-256. A pipe or a device is not opened, as reading it may never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_image(path: Path) -> bool:
    """Return whether a file is an image, or is named like one."""
    try:
        return decoding.named_like_an_image(path) or bool(decoding.header(path))
    except (NotAnImage, Unreadable):
        return False


def folded(name: str) -> str:
    """Return a key that is equal for names which the disks of Windows and macOS take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _slashed(cell: str) -> str:
    return cell.strip().replace("\\", "/") or cell


class Record(NamedTuple):
    """An image's path and hash, as a table has them."""

    path: str
    hash: str


# Exact copies differ only in their paths, so these likenesses pair them, the first before the rest:
# the whole path; the folder, which is the class; the outermost one, often the split; and the name.
LIKENESSES: tuple[Callable[[str], object], ...] = (
    lambda path: path,
    posixpath.dirname,
    lambda path: (path.partition("/")[0], posixpath.basename(path)),
    lambda path: path.partition("/")[0],
    posixpath.basename,
    lambda path: None,
)


def follow(
    records: Iterable[Record], files: Mapping[str, str], last: Collection[Record] = ()
) -> dict[Record, str]:
    """Pair each record with a file of the same content, and each file with at most one record.

    `files` gives the hash of each name that is still free. Where exact copies leave too few files,
    the records in `last` are the first to go without one.
    """
    waiting, free = set(records), dict(files)
    found: dict[Record, str] = {}
    for likeness in LIKENESSES:
        if not (waiting and free):
            break
        names = defaultdict(list)
        for name in sorted(free):
            names[free[name], likeness(name)].append(name)
        rivals = defaultdict(list)
        for record in sorted(waiting, key=lambda record: (record in last, record)):
            rivals[record.hash, likeness(record.path)].append(record)
        for key in rivals.keys() & names.keys():
            served = sorted(rivals[key][: len(names[key])])
            for record, name in zip(served, names[key], strict=False):
                found[record] = name
                waiting.remove(record)
                del free[name]
    return found


def with_png(name: str) -> str:
    """Append `.png` to a name, and shorten it if it would be too long for a disk."""
    folder, slash, own = name.rpartition("/")
    if len(os.fsencode(own)) > MAX_NAME - len(".png"):
        mark = f"~{zlib.crc32(os.fsencode(own)):08x}"
        while len(os.fsencode(own + mark)) > MAX_NAME - len(".png"):
            own = own[:-1]
        own += mark
    return f"{folder}{slash}{own}.png"
