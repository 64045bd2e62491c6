"""Which files of an output folder rkm wrote, and from what. It is the only licence to replace one.

The record is a file of JSON lines: the set, then an entry for each image and document. An entry is
added before its file appears, so that a killed run leaves no file without one.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rkm.io.image_set import Files, ImageSet
from rkm.utils.atomic import atomic_path
from rkm.utils.progress import plural

RECORD = ".rkm-repair.jsonl"
EARLIER = ".earlier"  # holds the results whose originals have left the set
WORKING = ".repair"  # holds only the state of an unfinished training
REPAIRER, TABLE, SHEET = DOCUMENTS = "repair.safetensors", "repair.csv", "repair.html"


class Entry(NamedTuple):
    source: str = ""  # the original's hash; empty for a document
    recipe: str = ""  # a key of all else that the file depends on
    change: float | None = None  # that the network makes, in levels of 255
    digest: str = ""  # of the file, if one was written
    replaced: str = ""  # the digest of the file that a killed run may have left in its place


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.place = ""  # the set's folder, if it has one
        self.sources: set[str] = set()  # the hashes of the set's images
        self.entries: dict[str, Entry] = {}  # by the file's name within the folder
        self.has_changed_images = False
        path = folder / RECORD
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(ValueError, TypeError, KeyError):  # a killed run may cut a line short
                self._read(json.loads(line))

    def is_of(self, pictures: ImageSet) -> bool:
        """Return whether these are the recorded images, give or take a user's edits or a move."""
        hashes = set(pictures.hashes) - {""}
        results = {entry.digest for entry in self.entries.values()}  # copied over the originals
        shared = len(hashes & (self.sources | results))
        if hashes == self.sources:
            return True
        if self.place and self.place == _place_of(pictures):
            return 2 * shared >= min(len(hashes), len(self.sources)) > 0
        is_elsewhere = bool(self.place) and os.path.lexists(self.place)
        return not is_elsewhere and 2 * shared > max(len(hashes), len(self.sources))

    def owns(self, name: str) -> bool:
        """Return whether rkm wrote this file, and nobody has changed it since."""
        entry = self.entries.get(name, Entry())
        written = {entry.digest, entry.replaced} - {""}
        return bool(written) and self.digest_at(name) in written

    def holds(self, name: str, recipe: str) -> bool:
        """Return whether the file is there as this recipe made it."""
        entry = self.entries.get(name, Entry())
        return (
            entry.recipe == recipe and bool(entry.digest) and self.digest_at(name) == entry.digest
        )

    def adopt(self, pictures: ImageSet, names: Sequence[str]) -> None:
        """Make this the record of a set, whose results have these names.

        Results whose originals were renamed, replaced or deleted go. Another set's files stay.
        """
        wanted, hashes = dict(zip(names, pictures.hashes, strict=True)), set(pictures.hashes)
        is_same_set, last_copies = self.is_of(pictures), 0
        if not is_same_set:
            for name in (REPAIRER, TABLE):
                self.entries.pop(name, None)
        # A list of paths is only a choice of files, and says nothing about the others.
        is_whole = not (isinstance(pictures, Files) and pictures.listed)
        for name, entry in list(self.entries.items()) if is_same_set else ():
            is_outdated = wanted[name] != entry.source if name in wanted else is_whole
            if entry.source not in self.sources or not is_outdated:
                continue
            if self.owns(name) and not {entry.source, entry.digest} & hashes:
                self._set_aside(name)
                last_copies += 1
            self.remove(name)
        self.place, self.sources = _place_of(pictures), hashes - {""}
        self.save()
        if last_copies:
            warnings.warn(
                f"Moved {plural(last_copies, 'repaired image')} to {self.folder / EARLIER}, "
                "since the set no longer holds the originals.",
                stacklevel=2,
            )

    def remove(self, name: str) -> None:
        """Forget the file, and delete it if it is still rkm's own."""
        if self.owns(name):
            (self.folder / name).unlink()
            self._remove_empty_folders(name)
        self.entries.pop(name, None)

    def note(self, name: str, entry: Entry) -> None:
        self.entries[name] = entry
        with (self.folder / RECORD).open("a", encoding="ascii", newline="") as file:
            file.write(_line(name, entry))
            if entry.digest:
                file.flush()
                os.fsync(file.fileno())

    @contextmanager
    def writing(self, name: str, entry: Entry) -> Iterator[Path]:
        """Yield a scratch path, whose file is recorded and then takes this name."""
        replaced = self.digest_at(name) if self.owns(name) else ""
        with atomic_path(self.folder / name) as scratch:
            yield scratch
            self.note(name, entry._replace(digest=digest_of(scratch), replaced=replaced))
        self.entries[name] = self.entries[name]._replace(replaced="")
        self.has_changed_images |= bool(entry.source)

    def save(self) -> None:
        """Write the record anew, with only the latest line for each file."""
        head = json.dumps({"place": self.place, "sources": sorted(self.sources)}) + "\n"
        lines = [_line(name, entry) for name, entry in sorted(self.entries.items())]
        with atomic_path(self.folder / RECORD) as scratch:
            scratch.write_text("".join([head, *lines]), encoding="ascii", newline="")

    def _read(self, fields: dict[str, Any]) -> None:
        if "sources" in fields:
            self.place, self.sources = str(fields["place"]), set(fields["sources"])
            return
        name = Path(fields["name"])
        if not name.anchor and ".." not in name.parts:
            self.entries[fields["name"]] = Entry(*(fields[field] for field in Entry._fields))

    def digest_at(self, name: str) -> str:
        """Empty unless it is a plain file. rkm makes no links, so a link is someone else's."""
        path = self.folder / name
        with suppress(OSError):
            return digest_of(path) if path.is_file() and not path.is_symlink() else ""
        return ""

    def _set_aside(self, name: str) -> None:
        target = self.folder / EARLIER / self.entries[name].digest[:12] / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(target):
            (self.folder / name).rename(target)
            self._remove_empty_folders(name)

    def _remove_empty_folders(self, name: str) -> None:
        self.has_changed_images |= name not in DOCUMENTS
        with suppress(OSError):  # at the first that holds anything
            for parent in Path(name).parents[:-1]:
                (self.folder / parent).rmdir()


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _line(name: str, entry: Entry) -> str:
    return json.dumps({"name": name, **entry._asdict()}) + "\n"


def _place_of(pictures: ImageSet) -> str:
    if isinstance(pictures, Files) and not pictures.listed:
        return os.path.realpath(pictures.folder)
    return ""
