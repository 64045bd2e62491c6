"""What an export finds in its output folder, and whether it may write there.

Each export leaves a manifest of the files that it wrote. A later one changes or removes a file only
if the manifest records it with the content that it still has.
"""

import hashlib
import json
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from rkm.io.names import Index, file_hash
from rkm.utils.atomic import atomic_path, clear_leftovers, is_scratch_name
from rkm.utils.errors import RKMError

MANIFEST = ".rkm-export.json"
LOCK = ".rkm-export.lock"
FORMAT = 1  # the version of the manifest's format
SAMPLED_HASHES = 256  # This many hashes identify a set of any size.
LINK = "link:"  # the start of a symbolic link's signature


@dataclass
class Manifest:
    """The record of what an export wrote, and from which set.

    It holds no path outside the clean set, since it goes wherever that is shared.
    """

    source: str = ""  # the hash of the source folder's path, or empty for an array
    images: list[str] = field(default_factory=list)  # the lowest hashes of the exported images
    # The signatures of each file. While an export runs, a file has both its old and its new one.
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # the folders that an export created
    # The annotations that an export rewrote. One of a single image has its name in the source.
    origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def for_set(cls, source: Path, hashes: Iterable[str]) -> Self:
        """Return a manifest that identifies the images with these hashes, and has no files yet."""
        place = _text_hash(os.path.realpath(source)) if source.is_dir() else ""
        return cls(place, sorted(set(hashes) - {""})[:SAMPLED_HASHES])

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the manifest at this path, or an empty one if there is no file."""
        if not os.path.lexists(path):
            return cls()
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            fields = json.loads(path.read_bytes())
            if fields.pop("format") == FORMAT:
                manifest = cls(**fields)
                manifest.files = {name: list(each) for name, each in manifest.files.items()}
                manifest.origins = dict(manifest.origins)
                return manifest
        raise RKMError(f"{path} is damaged or from a later release. Export to a new place.")

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=0))

    def is_of_set(self, source: str, hashes: set[str]) -> bool:
        """Return whether it was written for the same source folder, or mostly for these images.

        A manifest that has no files fits any set.
        """
        if not self.files or (source and source == self.source):
            return True
        return 2 * len(hashes.intersection(self.images)) > len(self.images)

    def owns(self, name: str, signature: str | None) -> bool:
        """Return whether an export wrote the file of this name, which now has this signature."""
        return signature in self.files.get(name, ())


def signature_of(path: Path) -> str | None:
    """Return the hash of a file's bytes or of a link's target, or None if there is neither."""
    if path.is_symlink():
        return link_signature(path.readlink())
    return file_hash(path) if path.is_file() else None


def link_signature(target: Path) -> str:
    # Windows puts `\\?\` in front of a link's target when it is read.
    return LINK + _text_hash(str(target).removeprefix("\\\\?\\"))


def files_in(output: Path, source: Path) -> list[str]:
    """Return every file and link below the folder, but for the source, the manifest and the lock.

    No link is followed. What a killed export left unfinished is removed on the way.
    """
    names = []
    real_source = os.path.realpath(source)
    for parent, folders, files in os.walk(output):
        if any(map(is_scratch_name, folders)):
            clear_leftovers(Path(parent))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [
            name
            for name in folders
            if not is_scratch_name(name) and os.path.realpath(Path(parent, name)) != real_source
        ]
        relative = Path(parent).relative_to(output)
        names += [(relative / name).as_posix() for name in (*files, *links)]
    return sorted(name for name in names if name not in (MANIFEST, LOCK))


def removed_folder(output: Path) -> Path:
    """Return the folder for exported files that the source no longer has, such as `clean.removed`.

    It lies beside the clean set, since a trainer takes even a hidden subfolder for a class.
    """
    if output.name in ("", ".."):
        output = Path(os.path.abspath(output))  # noqa: PTH100, since links must stay
    return output.with_name(f"{output.name}.removed")


def with_parents(folders: Iterable[str]) -> list[str]:
    """Return these folders and all above them, each before those within it."""
    paths = {path for name in set(folders) for path in (Path(name), *Path(name).parents)}
    return sorted(path.as_posix() for path in paths - {Path()})


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Create the folder, and keep other exports out of it during the block."""
    output.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output / LOCK).acquire(blocking=False)
    except Timeout:
        raise RKMError(f"Another export is writing to {output}. Wait for it to end.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses this, and removes the file on release.
                (output / LOCK).unlink()


def check_stays_inside(folders: Iterable[str], output: Path, source: Path) -> None:
    """Refuse a link in the output that would lead a file elsewhere, or into the source."""
    root = output.resolve()
    real_source = source.resolve()
    for folder in ["", *folders]:
        real = (output / folder).resolve()
        if real != root / folder or real.is_relative_to(real_source):
            raise RKMError(
                f"{output / folder} leads to {real}, which is not its own place in {output} or is "
                f"within {source}. Export to a new folder."
            )


def check_source_is_safe(index: Index, output: Path) -> None:
    """Refuse an output that would replace the source, or that a link makes a part of the source."""
    root = output.resolve()
    source = index.source.resolve()
    if index.numbered:
        if source.parent == root:
            raise RKMError(f"The clean array would replace {index.source}. Export it elsewhere.")
        return
    folders = {posixpath.dirname(name) for name in index.names}
    for name in (*with_parents(folders), *index.names):
        if os.path.islink(index.source / name):  # noqa: PTH114, since it never raises
            target = Path(os.path.realpath(index.source / name))
            leads_into_output = target.is_relative_to(root) and not target.is_relative_to(source)
            if leads_into_output or root.is_relative_to(target):
                raise RKMError(
                    f"{index.source / name} is a link that makes {output} a part of the source. "
                    "Export to a folder elsewhere."
                )


def check_no_file_in_the_way(folders: Iterable[str], files: Collection[str], output: Path) -> None:
    for folder in folders:
        if folder in files:
            raise RKMError(
                f"{output / folder} would have to be both a file and a folder. Choose another "
                "label, or export to a new folder."
            )


def _text_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
