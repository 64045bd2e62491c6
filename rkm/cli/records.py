"""What the commands remember of each file that they write: its checksum, and its set of images.

The records lie in the user's state folder, so that an output holds nothing but its result.
Without its record an output is judged by its content, as `origins` does it.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from rkm.runtime.atomic import atomic_path
from rkm.runtime.places import state_folder

SAMPLE = 256  # hashes, which stand for a set of any size
DIGITS = 16  # of each hash
IMAGES = "images"  # the name of a folder's record


@dataclass(frozen=True)
class Fingerprint:
    """A set of images, by where it lies and by what it holds."""

    source: str
    size: int  # the number of different images
    sample: list[str]  # the lowest hashes, which are a random sample that no renaming changes

    @classmethod
    def of(cls, source: Path, hashes: Iterable[str]) -> Self:
        distinct = shortened(hashes)
        return cls(os.path.realpath(source), len(distinct), sorted(distinct)[:SAMPLE])

    def matches(self, source: Path, hashes: Iterable[str]) -> bool:
        """Return whether these images are the same set, with whatever has happened to it since."""
        present = shortened(hashes)
        share = len(present.intersection(self.sample)) / max(len(self.sample), 1)
        if not Path(self.source).exists():  # it has been renamed, or this is another set
            return share > 1 / 2
        if source.samefile(self.source):
            return share * self.size >= min(self.size, len(present)) / 4
        # Both exist, so a subfolder, an export or a merger is another set. Only a copy is not.
        return share == 1 and len(present) == self.size


def shortened(hashes: Iterable[str]) -> set[str]:
    return {digest[:DIGITS] for digest in hashes if digest}


def remember(output: Path, fingerprint: Fingerprint) -> None:
    """Record the file as it is now. A home that cannot be written must not fail the command."""
    with suppress(OSError), atomic_path(_record_file(output)) as scratch:
        scratch.write_text(json.dumps(asdict(fingerprint)))


def recall(output: Path) -> Fingerprint | None:
    """Return the set for which a command wrote these very bytes to this place, if one did."""
    try:
        return Fingerprint(**json.loads(_record_file(output).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def is_changed(output: Path) -> bool:
    """Return whether a command has written to this place, but never what is there now."""
    record = _record_file(output)
    with suppress(OSError):
        return any(record.parent.glob("*.json")) and not record.exists()
    return False


def remember_images(output: Path, fingerprint: Fingerprint, checksums: Iterable[str]) -> None:
    """Record the images that a command has written to a folder."""
    record = {"set": asdict(fingerprint), "checksums": sorted(checksums)}
    with suppress(OSError), atomic_path(_place(output) / IMAGES) as scratch:
        scratch.write_text(json.dumps(record))


def recall_images(output: Path, source: Path, hashes: Iterable[str]) -> set[str]:
    """Return the checksums of the images that were written to a folder for this very set."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads((_place(output) / IMAGES).read_text())
        if Fingerprint(**record["set"]).matches(source, hashes):
            return set(record["checksums"])
    return set()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def _record_file(output: Path) -> Path:
    return _place(output) / f"{checksum(output)}.json"


def _place(output: Path) -> Path:
    """Return the folder for the records of all that was written to this path."""
    key = hashlib.sha256(os.fsencode(os.path.realpath(output))).hexdigest()
    return state_folder() / "outputs" / key[:DIGITS]
