"""The record of what an export wrote, without which no later one changes or removes a file."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from rkm.io.names import file_hash
from rkm.utils.atomic import atomic_path
from rkm.utils.errors import RKMError

NAME = ".rkm-export.json"
FORMAT = 1
SAMPLE = 256  # hashes, which stand for a set of any size
LINK = "link:"  # in front of the hash of a symbolic link's target


@dataclass
class Manifest:
    """It holds no path outside the clean set, since it goes wherever that is shared."""

    source: str = ""  # the hash of the path of the source's folder; empty for an array
    images: list[str] = field(default_factory=list)  # the lowest hashes among the exported images
    # Each file's signature. While an export runs, a file has both its old and its new one.
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # that an export made

    @classmethod
    def of(cls, source: Path, hashes: Iterable[str]) -> Self:
        place = _text_hash(os.path.realpath(source)) if source.is_dir() else ""
        return cls(place, sorted(set(hashes) - {""})[:SAMPLE])

    @classmethod
    def read(cls, path: Path) -> Self:
        """An empty one if there is no file."""
        if not os.path.lexists(path):
            return cls()
        try:
            fields = json.loads(path.read_bytes())
            if fields.pop("format") == FORMAT:
                manifest = cls(**fields)
                manifest.files = {name: list(each) for name, each in manifest.files.items()}
                return manifest
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise RKMError(f"{path} is damaged or from a later release. Give -o a new place.")

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=0))

    def is_of(self, source: str, hashes: set[str]) -> bool:
        """Whether it was written for the folder at this place, or mostly for these images."""
        if not self.files or (source and source == self.source):
            return True
        return 2 * len(hashes.intersection(self.images)) > len(self.images)

    def owns(self, name: str, found: str | None) -> bool:
        """Whether an export wrote the file that has this signature now."""
        return found in self.files.get(name, ())


def signature(path: Path) -> str | None:
    """The hash of a file's bytes or of a link's target. None if there is no such file."""
    if path.is_symlink():
        return link_signature(path.readlink())
    return file_hash(path) if path.is_file() else None


def link_signature(target: Path) -> str:
    return LINK + _text_hash(str(target).removeprefix("\\\\?\\"))  # which Windows puts in front


def _text_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
