"""Repairing a set of images into an output folder, and the table of what became of each.

A run leaves what a first run would. It keeps the earlier results that are up to date, replaces or
removes the others, and touches no file that the folder's `Record` does not show to be rkm's own.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rkm.io import tables
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.repair.fitting import CAMERA_NOISE, FittedRepair, can_help, should_repair
from rkm.repair.record import DOCUMENTS, TABLE, Entry, Record, digest_of, result_names
from rkm.repair.rewriting import Original
from rkm.repair.stored_pixels import Unwritable
from rkm.training.resuming import job_key
from rkm.utils.atomic import scratch_path
from rkm.utils.progress import progress

EVERY = "every image was asked for"
TAKEN = "another file of its name is in the output folder; move that away"


class RepairResult(NamedTuple):
    """What became of one image."""

    repaired: bool
    reason: str
    change: float | None = None  # what the network changed or would change, in levels of 255
    earlier: bool = False  # whether an earlier run wrote the result


def repair_into(
    record: Record, fitted: FittedRepair, images: ImageSet, scan_reasons: list[str] | None
) -> list[RepairResult]:
    """Repair the images that need it. Without the scan's reasons, every image is taken."""
    names, recipes = result_names(images), _recipes(fitted, images)
    record.adopt(images)
    # Outdated results go all at once, so that an interrupted run leaves no mixture of old and new.
    for name, source, recipe in zip(names, images.hashes, recipes, strict=True):
        entry = record.entries.get(name)
        if entry and entry.source == source and entry.recipe != recipe:
            record.remove(name)
    results = []
    for row in progress("repair", len(images), "image", iterable=range(len(images))):
        job = _ImageJob(fitted, record, images, row, names[row], recipes[row])
        try:
            results.append(job.run(scan_reasons[row] if scan_reasons else None))
        except (Unreadable, NotAnImage) as error:
            results.append(RepairResult(False, f"unreadable: {error}"))
        except Unwritable as error:
            results.append(RepairResult(False, str(error)))
    return results


def write_table(record: Record, images: ImageSet, results: list[RepairResult]) -> None:
    rows = []
    for name, (repaired, reason, change, _) in zip(images.names, results, strict=True):
        rows.append((name, repaired, reason, None if change is None else round(change, 3)))
    with record.writing(TABLE, Entry()) as scratch:
        tables.write_table(scratch, ["path", "repaired", "reason", "change"], rows)


@contextmanager
def source_file(images: ImageSet, row: int, output: Path) -> Iterator[Path]:
    """Yield the image's own file. One that has none is written as a temporary PNG in `output`."""
    path = images.path(row)
    if path:
        yield path
        return
    with scratch_path(output, "row.png") as scratch:
        images.copy(row, scratch)
        yield scratch


def _recipes(fitted: FittedRepair, images: ImageSet) -> list[str]:
    """Return for each image a key of all that its result depends on: pixels, network and code."""
    tensors = (tensor for model in fitted.networks for tensor in model.to_tensors().values())
    weights = (tensor.numpy().tobytes() for tensor in tensors)
    method = job_key("repair", weights)
    texts = (method + images.identity(row) for row in range(len(images)))
    return [hashlib.sha256(text.encode()).hexdigest()[:20] for text in texts]


@dataclass(frozen=True)
class _ImageJob:
    """The repair of one image, whose result has `name` within the output folder."""

    fitted: FittedRepair
    record: Record
    images: ImageSet
    row: int
    name: str
    recipe: str

    def run(self, scan_reason: str | None) -> RepairResult:
        """Bring the image's result up to date. This may raise Unreadable or Unwritable."""
        if self.row in self.images.unreadable:
            raise Unreadable(self.images.unreadable[self.row])
        if self.name.casefold() in DOCUMENTS:
            return RepairResult(False, TAKEN)
        source = self.images.hashes[self.row]
        known = self.record.entries.get(self.name, Entry())
        # If another set's result has this name, the record must go on describing that file.
        is_foreign = known.source != source and self.record.owns(self.name)
        entry = known if known.recipe == self.recipe else Entry(source, self.recipe)

        # A photo that the scan calls dark or blurred may well have a camera's noise too.
        is_helped = can_help(scan_reason or "")
        original = None
        if entry.change is None and (is_helped or self.fitted.camera):
            original = self._read()
            measured, camera_noise = self.fitted.measure(original.colours())
            entry = entry._replace(change=measured, camera_noise=camera_noise)
            if not is_foreign:
                self.record.note(self.name, entry)
        change = entry.change if is_helped or entry.camera_noise else None

        if scan_reason is None:
            is_wanted, reason = True, EVERY
        elif entry.camera_noise:
            is_wanted, reason = True, CAMERA_NOISE
        else:
            is_wanted, reason = should_repair(scan_reason, change or 0, self.fitted.plain_change)
        if not is_wanted:
            if not is_foreign:
                self._withdraw(entry._replace(digest=""))
            return RepairResult(False, reason, change)
        if self.record.holds(self.name, self.recipe):
            return RepairResult(True, reason, change, earlier=True)
        if not self._write(original or self._read(), entry):
            return RepairResult(False, TAKEN, change)
        return RepairResult(True, reason, change)

    def _read(self) -> Original:
        with source_file(self.images, self.row, self.record.folder) as path:
            return Original.read(path, self.images.bit_depth)

    def _withdraw(self, entry: Entry) -> None:
        """Delete the result of a run with other settings, but remember the measured change."""
        self.record.remove(self.name)
        if entry.change is not None:
            self.record.entries[self.name] = entry

    def _write(self, original: Original, entry: Entry) -> bool:
        """Return whether the result now has its place. No file that is in the way is touched."""
        target = self.record.folder / self.name
        nearest = next(parent for parent in target.parents if os.path.lexists(parent))
        if not nearest.is_dir():
            return False
        restored = self.fitted.restore(original.colours(), entry.camera_noise)
        # It is first written apart, so that a file which proves unwritable leaves no empty folder.
        with scratch_path(nearest, "result") as result:
            original.write(restored, result)
            if os.path.lexists(target):
                # An equal file is rkm's own, from a run whose record is lost.
                entry = entry._replace(digest=digest_of(result))
                is_equal = self.record.digest_at(self.name) == entry.digest
                if is_equal:
                    self.record.note(self.name, entry)
                return is_equal
            with self.record.writing(self.name, entry) as scratch:
                result.replace(scratch)
        return True
