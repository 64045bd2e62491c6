"""Repairing a set of pictures into a folder."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import Files, ImageSet
from rkm.repair import fitting, network
from rkm.repair.fitting import FittedRepair
from rkm.repair.main_formats import Unwritable
from rkm.repair.record import DOCUMENTS, EARLIER, RECORD, WORKING, Entry, Record, digest_of
from rkm.repair.rewriting import Original
from rkm.training.resuming import job_key
from rkm.utils.atomic import scratch_folder
from rkm.utils.errors import RKMError, parameter
from rkm.utils.progress import progress


def check_outside(targets: Iterable[Path], pictures: ImageSet) -> None:
    """Refuse any target that is a file of the set, or that would become part of it."""
    if not isinstance(pictures, Files):
        return
    listed = pictures.listed
    places = set(map(_real, pictures.names) if listed else _reached_from(pictures.folder))
    # A disk that ignores case, or a second mount, gives one folder several real paths.
    folders = {_identity(place) for place in places if place.is_dir()} - {None}

    @cache
    def is_inside(path: Path) -> bool:
        if path in places or _identity(path) in folders:
            return True
        return path != path.parent and is_inside(path.parent)

    for target in targets:
        if is_inside(_real(target)) or is_inside(_real(target.parent)):
            source = "one of the images" if listed else f"within the input, {pictures.folder}"
            raise RKMError(
                f"{target} would be written, but it is {source}. "
                f"Give {parameter('output')} a new folder."
            )


def _reached_from(folder: Path) -> Iterator[Path]:
    """Yield the folder and all that its links lead to, even if nothing is there yet."""
    waiting, seen = [_real(folder)], set()
    above = {*waiting[0].parents, *map(_real, folder.absolute().parents)}
    while waiting:
        place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        yield place
        for parent, subfolders, files in os.walk(place):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            paths = (Path(parent, name) for name in subfolders + files if not name.startswith("."))
            ends = {_real(path) for path in paths if os.path.islink(path)}  # noqa: PTH114
            waiting += ends - above - set(Path(parent).parents)  # no set follows a link upwards


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return (status.st_dev, status.st_ino) if status.st_ino else None
    return None


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


EVERY = "every image was asked for"
TAKEN = "another file of its name is in the output folder; move that away"


class RepairResult(NamedTuple):
    repaired: bool
    reason: str
    change: float | None = None  # that the network made or would make, in levels of 255
    earlier: bool = False  # whether an earlier run wrote it


def names_of(pictures: ImageSet) -> list[str]:
    """The results' names. Listed files keep their folders below the one that they all share."""
    if not isinstance(pictures, Files):
        return [f"{name}.png" for name in pictures.names]
    if not pictures.listed:
        return pictures.names
    paths = [Path(os.path.normpath(Path(name).absolute())) for name in pictures.names]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def check_targets(record: Record, pictures: ImageSet, *inputs: ImageSet) -> None:
    """Refuse a run that could write or delete within the set, or within these other inputs."""
    names = [*names_of(pictures), *record.entries, *DOCUMENTS, RECORD, EARLIER, WORKING]
    for each in (pictures, *inputs):
        check_outside((record.folder / name for name in names), each)


def repair_into(
    record: Record, learnt: FittedRepair, pictures: ImageSet, findings: list[str] | None
) -> list[RepairResult]:
    """`findings` are the scan's reasons, empty where it passed. None takes every picture."""
    weights = (tensor.numpy().tobytes() for tensor in learnt.mender.to_tensors().values())
    method, names = job_key("repair", weights), names_of(pictures)
    recipes = [
        hashlib.sha256((method + pictures.identity(row)).encode()).hexdigest()[:20]
        for row in range(len(pictures))
    ]
    record.adopt(pictures, names)
    # All at once, so that an interrupted run leaves no mixture of old and new results.
    for name, source, recipe in zip(names, pictures.hashes, recipes, strict=True):
        entry = record.entries.get(name)
        if entry and entry.source == source and entry.recipe != recipe:
            record.remove(name)
    outcomes = []
    with progress("repair", len(pictures), "image") as bar:
        for row, (name, recipe) in enumerate(zip(names, recipes, strict=True)):
            job = _Job(learnt, record, pictures, row, name, recipe)
            try:
                outcomes.append(job.run(findings[row] if findings else None))
            except (Unreadable, NotAnImage) as error:
                outcomes.append(RepairResult(False, f"unreadable: {error}"))
            except Unwritable as error:
                outcomes.append(RepairResult(False, str(error)))
            bar.update()
    return outcomes


class _Job(NamedTuple):
    learnt: FittedRepair
    record: Record
    pictures: ImageSet
    row: int
    name: str
    recipe: str

    def run(self, finding: str | None) -> RepairResult:
        if cause := self.pictures.unreadable.get(self.row):
            raise Unreadable(cause)
        if self.name.casefold() in DOCUMENTS:
            return RepairResult(False, TAKEN)
        record, original = self.record, None
        entry = Entry(self.pictures.hashes[self.row], self.recipe)
        known = record.entries.get(self.name, Entry())
        is_foreign = known.source != entry.source and record.owns(self.name)  # another set's
        entry = known if known.recipe == self.recipe else entry
        can_help = fitting.can_help(finding or "")
        if can_help and entry.change is None:
            original = self._read()
            entry = entry._replace(change=network.change(self.learnt.mender, original.colours()))
            if not is_foreign:
                record.note(self.name, entry)
        change = entry.change if can_help else None
        wanted, reason = True, EVERY
        if finding is not None:
            wanted, reason = fitting.verdict(finding, change or 0, self.learnt.plain_change)
        if not wanted:
            if not is_foreign:
                self._withdraw(entry._replace(change=change, digest=""))
            return RepairResult(False, reason, change)
        if record.holds(self.name, self.recipe):
            return RepairResult(True, reason, change, earlier=True)
        if not self._write(original or self._read(), entry):
            return RepairResult(False, TAKEN, change)
        return RepairResult(True, reason, change)

    def _withdraw(self, entry: Entry) -> None:
        """Delete the result that a run with other settings wanted."""
        self.record.remove(self.name)
        if entry.change is not None:
            self.record.entries[self.name] = entry

    def _write(self, original: Original, entry: Entry) -> bool:
        """Return whether the result now has its place. No file in the way is touched."""
        target = self.record.folder / self.name
        nearest = next(parent for parent in target.parents if os.path.lexists(parent))
        if not nearest.is_dir():
            return False
        mended = network.restore(self.learnt.mender, original.colours())
        # First apart, so that a file which cannot be written leaves no empty folder.
        with scratch_folder(nearest, "result") as folder:
            original.write(mended, result := folder / "result")
            if os.path.lexists(target):
                # An equal file is rkm's own, from a run whose record is lost.
                entry = entry._replace(digest=digest_of(result))
                if is_equal := self.record.digest_at(self.name) == entry.digest:
                    self.record.note(self.name, entry)
                return is_equal
            with self.record.writing(self.name, entry) as scratch:
                result.replace(scratch)
        return True

    def _read(self) -> Original:
        with source_file(self.pictures, self.row, self.record.folder) as path:
            return Original.read(path, self.pictures.bit_depth)


@contextmanager
def source_file(pictures: ImageSet, row: int, output: Path) -> Iterator[Path]:
    """The picture's own file, or a PNG of an array's row."""
    if isinstance(pictures, Files):
        yield pictures.folder / pictures.names[row]
        return
    with scratch_folder(output, "row.png") as folder:
        pictures.copy(row, path := folder / "row.png")
        yield path
