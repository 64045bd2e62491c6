"""The record of which files in an output folder rkm wrote, and from what.

A repair replaces or removes an image only if the record holds the hash of that very file. The
record lies in the folder itself, so it moves with the results.

It is a file of JSON lines: first the set of images, and then an entry for each file. An entry is
appended before its file appears, so a killed run leaves no file without one. diskcache would not
serve: one damaged page can lose its whole database where this loses a line, its bytes differ from
run to run, and it unpickles what it finds in a folder that may have come from somebody else.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rkm.io.image_set import Files, ImageSet
from rkm.utils.atomic import atomic_path
from rkm.utils.progress import plural

RECORD = ".rkm-repair.jsonl"
EARLIER = ".earlier"  # This folder holds the results whose originals have left the set.
WORKING = ".repair"  # This folder holds only the state of an unfinished training.
REPAIRER = "repair.safetensors"
TABLE = "repair.csv"
SHEET = "repair.html"
DOCUMENTS = (REPAIRER, TABLE, SHEET)  # These describe a whole run, and not a single image.


class Entry(NamedTuple):
    """What is known of one file. The fields' names are the keys in users' records."""

    source: str = ""  # the original's hash, which is empty for a document
    recipe: str = ""  # a key of all else that the file depends on
    change: float | None = None  # what the network changes, in levels of 255
    digest: str = ""  # the file's own hash, if it was written
    replaced: str = ""  # the digest of the file that a killed run may have left in its place
    camera_noise: bool = False  # whether `change` is that of the network for a camera's noise


class Record:
    """The record of one output folder, which need not exist yet. Opening it writes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.place = ""  # the set's folder, if it has one
        self.sources: set[str] = set()  # the hashes of the set's images
        self.entries: dict[str, Entry] = {}  # by the file's name within the folder
        self.has_changed_images = False  # whether this run has written or removed an image
        path = folder / RECORD
        lines = path.read_bytes().splitlines() if path.is_file() else []
        for line in lines:
            with suppress(ValueError, TypeError, KeyError):  # A killed run may cut a line short.
                self._read(json.loads(line))

    def is_of(self, images: ImageSet) -> bool:
        """Return whether these are the recorded images, give or take a user's edits or a move."""
        hashes = set(images.hashes) - {""}
        if hashes == self.sources:
            return True
        # The user may have copied the results over their originals.
        results = {entry.digest for entry in self.entries.values()}
        shared = len(hashes & (self.sources | results))
        if self.place and self.place == _place_of(images):
            return 2 * shared >= min(len(hashes), len(self.sources)) > 0
        # If the recorded folder still exists, then these images are not that folder after a move.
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
        if entry.recipe != recipe or not entry.digest:
            return False
        return self.digest_at(name) == entry.digest

    def adopt(self, images: ImageSet) -> None:
        """Make this the record of a set of images.

        Results whose originals were renamed, replaced or deleted go. Another set's files stay.
        """
        last_copies = 0
        if self.is_of(images):
            last_copies = self._drop_orphans(images)
        else:
            self.entries.pop(REPAIRER, None)
            self.entries.pop(TABLE, None)
        self.place = _place_of(images)
        self.sources = set(images.hashes) - {""}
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
        """Append an entry. One that vouches for a file is on the disk before this returns."""
        self.entries[name] = entry
        with (self.folder / RECORD).open("a", encoding="ascii", newline="") as file:
            file.write(_line(name, entry))
            if entry.digest:
                file.flush()
                os.fsync(file.fileno())

    @contextmanager
    def writing(self, name: str, entry: Entry) -> Iterator[Path]:
        """Yield a scratch path, whose file is recorded and then takes this name."""
        path = self.folder / name
        if path.is_symlink():  # Only `force` gets here. The file that it leads to must stay.
            path.unlink()
        replaced = self.digest_at(name) if self.owns(name) else ""
        with atomic_path(path) as scratch:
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

    def digest_at(self, name: str) -> str:
        """Return a plain file's hash, and otherwise "". A link is never rkm's, as it makes none."""
        path = self.folder / name
        with suppress(OSError):
            return digest_of(path) if path.is_file() and not path.is_symlink() else ""
        return ""

    def _read(self, fields: dict[str, Any]) -> None:
        if "sources" in fields:
            self.place, self.sources = str(fields["place"]), set(fields["sources"])
            return
        name = Path(fields["name"])
        if not name.anchor and ".." not in name.parts:  # No entry may reach outside the folder.
            fields = {"camera_noise": False} | fields  # Older records lack it.
            self.entries[fields["name"]] = Entry(*(fields[field] for field in Entry._fields))

    def _drop_orphans(self, images: ImageSet) -> int:
        """Remove each result whose original is no longer in the set under that name.

        One that may be the last copy of its image is set aside instead. Return how many were.
        """
        hash_by_name = dict(zip(result_names(images), images.hashes, strict=True))
        hashes = set(images.hashes)
        # A list of paths is only a choice of files, and says nothing about the others.
        is_whole = not (isinstance(images, Files) and images.listed)
        last_copies = 0
        for name, entry in list(self.entries.items()):
            is_orphan = hash_by_name[name] != entry.source if name in hash_by_name else is_whole
            if entry.source not in self.sources or not is_orphan:
                continue
            if self.owns(name) and not {entry.source, entry.digest} & hashes:
                self._set_aside(name)
                last_copies += 1
            self.remove(name)
        return last_copies

    def _set_aside(self, name: str) -> None:
        target = self.folder / EARLIER / self.entries[name].digest[:12] / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(target):
            (self.folder / name).rename(target)
            self._remove_empty_folders(name)

    def _remove_empty_folders(self, name: str) -> None:
        self.has_changed_images |= name not in DOCUMENTS
        with suppress(OSError):  # This stops at the first that holds anything.
            for parent in Path(name).parents[:-1]:
                (self.folder / parent).rmdir()


def result_names(images: ImageSet) -> list[str]:
    """Return the name of each image's result within the output folder.

    Files that were given as a list keep their folders below the one that they all share.
    """
    if not isinstance(images, Files):
        return [f"{name}.png" for name in images.names]
    if not images.listed:
        return images.names
    paths = [Path(os.path.normpath(Path(name).absolute())) for name in images.names]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _line(name: str, entry: Entry) -> str:
    return json.dumps({"name": name, **entry._asdict()}) + "\n"


def _place_of(images: ImageSet) -> str:
    if isinstance(images, Files) and not images.listed:
        return os.path.realpath(images.folder)
    return ""
