"""Writing a clean set to disk, so that a rerun leaves what a first run would.

The only files that are ever replaced or removed are those that an earlier export wrote and that are
unchanged since. An export that is killed at any point can be run again.
"""

import hashlib
import os
import posixpath
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rkm.io.layouts.references import is_local
from rkm.io.layouts.tree import stem_of
from rkm.io.names import Index, file_hash, is_image
from rkm.review.export import destination
from rkm.review.export.destination import LINK, MANIFEST, Manifest, link_signature, signature_of
from rkm.review.export.plan import Plan, Writer
from rkm.utils.atomic import atomic_path, scratch_path
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import check_apart, explained
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

UNFINISHED = "file"  # the name of a copy while it grows in its scratch folder
FILES_PER_BATCH = 64  # A scratch folder for each file would take longer than copying it.
THREADS = 8  # They mostly wait for the disk, so there may be more of them than cores.


class Written(NamedTuple):
    """What an export did with the files that it found in the folder."""

    unchanged: int  # how many files of the clean set were there already
    removed: list[str]  # An earlier export wrote these, and they no longer belong.
    set_aside: list[str]  # Of those, these may be last copies, and went to the `removed_folder`.
    edited: list[str]  # These belong, but the user has changed them, so they were left.
    unwanted: list[str]  # These images of the source do not belong, and are not rkm's to remove.
    foreign: list[str]  # These are the user's own files, and no part of the set.


def write_folder(
    index: Index,
    output: Path,
    plan: Plan,
    manifest: Manifest,
    link: bool,
    undelivered: Collection[str],
) -> Written:
    """Bring the folder in line with the plan, by copies or by symbolic links.

    `manifest` identifies the set, and has no files yet. `undelivered` are the hashes of the images
    that belong but cannot be read from the source. An earlier export of such an image stays.
    """
    if output.exists() and not output.is_dir():
        raise RKMError(f"{output} would have to be both a file and a folder. Export to a folder.")
    folders = _folders_of(plan)
    files = {*plan.sources, *plan.rewritten, *plan.generated}
    destination.check_no_file_in_the_way(folders, files, output)
    destination.check_stays_inside(folders, output, index.source)
    destination.check_source_is_safe(index, output)
    with destination.locked(output):
        update = FolderUpdate(index, output, plan, link, undelivered)
        update.check(manifest)
        return update.apply(manifest)


def check_file(path: Path, write: Writer, manifest: Manifest, index: Index) -> None:
    """Refuse to write a list over anything but what an export of the same set wrote there."""
    earlier = Manifest.read(_manifest_path_of(path))
    is_same_set = earlier.is_of_set(manifest.source, set(index.hashes(index.images)))
    if not _is_replaceable(path, path.name, write, earlier if is_same_set else Manifest()):
        raise RKMError(
            f"{path} exists already, and is not as an export of this set left it. Remove it, or "
            "give another name."
        )


def write_file(path: Path, write: Writer, manifest: Manifest) -> None:
    """Write a list that `check_file` has passed, with a hidden manifest of its own beside it."""
    manifest_path = _manifest_path_of(path)
    files = Manifest.read(manifest_path).files
    _write_generated(path, path.name, write, replace(manifest, files=files), manifest_path)


def annotations_beside(path: Path) -> list[str]:
    """Return the names of the annotations that an earlier export wrote beside this list."""
    return list(filter(is_local, Manifest.read(_manifest_path_of(path)).origins))


def remove_file(path: Path) -> None:
    """Remove a file of `write_file`, unless it has changed since."""
    manifest_path = _manifest_path_of(path)
    if Manifest.read(manifest_path).owns(path.name, signature_of(path)):
        path.unlink()
        manifest_path.unlink()


class FolderUpdate:
    """The difference between what a folder holds and what it is to hold.

    The arguments are those of `write_folder`. Files are compared by their signatures.
    """

    def __init__(
        self, index: Index, output: Path, plan: Plan, link: bool, undelivered: Collection[str]
    ) -> None:
        self.index = index
        self.output = output
        self.plan = plan
        self.link = link
        self.folders = _folders_of(plan)
        self.earlier = Manifest.read(output / MANIFEST)
        readable = [name for name in index.images if name not in index.faults]
        self.source_hashes = set(index.hashes(readable))
        self.present = destination.files_in(output, index.source)

        # `wanted` has the signature that each file should have. `found` has the actual one of each
        # file that is there and is either wanted or recorded.
        self.wanted = self._wanted_signatures()
        recorded = self.earlier.files
        known = [name for name in self.present if name in self.wanted or name in recorded]
        self.found = dict(zip(known, _signatures(output, known), strict=True))

        self.owned = {name for name in known if self.earlier.owns(name, self.found[name])}
        differing = [x for x in known if x in self.wanted and self.found[x] != self.wanted[x]]
        self.edited = [name for name in differing if name in recorded and name not in self.owned]
        self.clashing = [name for name in differing if name not in recorded]
        self.stale = self._stale_files(undelivered)
        stale = set(self.stale)
        self.to_write = [name for name in self.wanted if name not in self.found or name in stale]

    def check(self, manifest: Manifest) -> None:
        """Refuse a folder that cannot take the clean set, before anything in it is changed."""
        output = self.output
        if not self.earlier.is_of_set(manifest.source, self.source_hashes):
            raise RKMError(
                f"{output} holds the export of another set than {self.index.source}. Nothing was "
                "written. Export to a new folder."
            )
        clashing = [
            name
            for name, write in self.plan.generated.items()
            if not _is_replaceable(output / name, name, write, self.earlier)
        ]
        clashing += self.clashing
        clashing += [x for x in self.to_write if x not in self.found and (output / x).is_dir()]
        if clashing:
            raise RKMError(
                f"{output} already holds {plural(len(clashing), 'other file')} under a name that "
                f"this export needs, such as {clashing[0]!r}. Nothing was written. Remove what is "
                "in the way, or export to a new folder."
            )
        staying = set(self.present) - set(self.stale)
        destination.check_no_file_in_the_way(self.folders, staying, output)

    def apply(self, manifest: Manifest) -> Written:
        """Remove the stale files and write the missing ones."""
        output = self.output
        # The manifest names each file before it is written, so that a kill leaves none unrecorded.
        recorded = self.earlier.files
        files = {name: recorded[name] for name in self.found if name in recorded}
        for name in self.to_write:
            files[name] = [*files.get(name, ()), self.wanted[name]]
        new_folders = [name for name in self.folders if not (output / name).is_dir()]
        created_folders = sorted({*self.earlier.folders, *new_folders})
        origins = {name: self.plan.origins.get(name, "") for name in self.plan.rewritten}
        manifest = replace(
            manifest, files=files, folders=created_folders, origins=self.earlier.origins | origins
        )
        manifest.write(output / MANIFEST)

        last_copies = self._last_copies()
        for name in last_copies:
            self._set_aside(name)
        for name in self.stale:
            (output / name).unlink(missing_ok=True)
            del manifest.files[name]
        self._remove_unneeded_folders(created_folders)

        for folder in self.folders:
            (output / folder).mkdir(exist_ok=True)
        self._write_all()
        manifest.files |= {name: [self.wanted[name]] for name in self.to_write}
        manifest.origins = origins
        manifest.folders = [name for name in created_folders if (output / name).is_dir()]
        manifest.write(output / MANIFEST)
        for name, write in self.plan.generated.items():
            _write_generated(output / name, name, write, manifest, output / MANIFEST)
        return self._account(last_copies)

    def _account(self, set_aside: list[str]) -> Written:
        accounted = {*self.wanted, *self.plan.generated, *self.owned}
        others = [name for name in self.present if name not in accounted and not _is_hidden(name)]
        unwanted = [name for name in others if self._is_source_image(name)]
        return Written(
            unchanged=len(self.wanted) - len(self.to_write) - len(self.edited),
            removed=[name for name in self.stale if name not in self.wanted],
            set_aside=set_aside,
            edited=self.edited,
            unwanted=unwanted,
            foreign=sorted(set(others) - set(unwanted)),
        )

    def _wanted_signatures(self) -> dict[str, str]:
        sources = self.plan.sources
        wanted = {name: hashlib.sha256(x()).hexdigest() for name, x in self.plan.rewritten.items()}
        if self.link:
            root = self.index.source.resolve()
            return wanted | {name: link_signature(root / x) for name, x in sources.items()}
        return wanted | dict(zip(sources, self.index.hashes(list(sources.values())), strict=True))

    def _stale_files(self, undelivered: Collection[str]) -> list[str]:
        """Return the files of an earlier export that are to be removed or replaced.

        An image that the source can no longer deliver is spared, and so are its own files.
        """
        irreplaceable = set(undelivered) - self.source_hashes
        spared = {name for name in self.owned if self.found[name] in irreplaceable}
        spared_names = set(map(posixpath.basename, spared))
        spared_stems = spared_names | set(map(stem_of, spared_names))

        def is_spared(name: str) -> bool:
            is_named_alike = stem_of(posixpath.basename(name)) in spared_stems
            return name in spared or (is_named_alike and not is_image(self.output / name))

        return [
            name
            for name in sorted(self.owned - self.plan.generated.keys())
            if self.found[name] != self.wanted.get(name)
            and (name in self.wanted or not is_spared(name))
        ]

    def _last_copies(self) -> list[str]:
        """Return the stale files whose content the source lacks.

        A sidecar that is about to be replaced by its newer version does not count, nor does an
        annotation that can be made again from the source.
        """
        origins = self.earlier.origins.items()
        derived = {name for name, origin in origins if not origin or origin in self.index.exact}
        candidates = [
            name
            for name in self.stale
            if name not in derived
            and not str(self.found[name]).startswith(LINK)
            and self.found[name] not in self.source_hashes
            and (name not in self.wanted or is_image(self.output / name))
        ]
        if not candidates:
            return []
        # `source_hashes` covers the images. Of the other files, only one of equal size can match.
        index = self.index
        images = set(index.images)
        sizes = {(self.output / name).stat().st_size for name in candidates}
        others = [x for x in index.names if x not in images and _size(index.source / x) in sizes]
        other_hashes = set(index.hashes(others))
        return [name for name in candidates if self.found[name] not in other_hashes]

    def _set_aside(self, name: str) -> None:
        """Move a file to the `removed_folder`, or to a numbered subfolder if its name is taken."""
        folder = destination.removed_folder(self.output)
        check_apart(folder, self.index.source, parameter("output"))
        target = folder / name
        number = 1
        while os.path.lexists(target):
            number += 1
            target = folder / str(number) / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.output / name, target)

    def _remove_unneeded_folders(self, created_folders: list[str]) -> None:
        """Remove those of these folders that are empty and no longer needed, the deepest first."""
        root = self.output.resolve()
        for name in sorted(set(created_folders) - set(self.folders), reverse=True):
            folder = root / name
            # The names come from a manifest, which must not lead out of the output.
            if folder.resolve() == folder and root in folder.parents:
                with suppress(OSError):
                    folder.rmdir()

    def _write_all(self) -> None:
        starts = range(0, len(self.to_write), FILES_PER_BATCH)
        batches = [self.to_write[start : start + FILES_PER_BATCH] for start in starts]
        with (
            thread_pool(THREADS) as pool,
            progress("write", len(self.to_write), "file", delay=1, leave=False) as bar,
        ):
            for count in pool.imap_unordered(self._write_batch, batches):
                bar.update(count)

    def _write_batch(self, names: list[str]) -> int:
        root = self.index.source.resolve()
        with scratch_path(self.output, UNFINISHED) as scratch:
            for name in names:
                target = self.output / name
                if os.path.lexists(target):  # The disk may take `A.jpg` and `a.jpg` for one name.
                    raise RKMError(f"Another file has taken the name {target}. Rename one of them.")
                if name in self.plan.rewritten:
                    with atomic_path(target) as unfinished:
                        unfinished.write_bytes(self.plan.rewritten[name]())
                elif self.link:
                    target.symlink_to(root / self.plan.sources[name])
                else:
                    _copy(root / self.plan.sources[name], target, scratch, self.wanted[name])
        return len(names)

    def _is_source_image(self, name: str) -> bool:
        """Return whether the file is an image of the source, or an edit of an exported one."""
        if not is_image(self.output / name):
            return False
        with suppress(OSError):
            return name in self.earlier.files or file_hash(self.output / name) in self.source_hashes
        return False


def _folders_of(plan: Plan) -> list[str]:
    files = [*plan.sources, *plan.rewritten, *plan.generated]
    return destination.with_parents([*map(posixpath.dirname, files), *plan.empty_folders])


def _copy(source: Path, target: Path, scratch: Path, expected_hash: str) -> None:
    """Copy a file by way of `scratch`, and verify it before it gets its name.

    The copy keeps the source's times. It does not get its permissions, since a read-only source
    would then give a read-only clean set.
    """
    try:
        shutil.copyfile(source, scratch)
        status = source.stat()
        os.utime(scratch, ns=(status.st_atime_ns, status.st_mtime_ns))
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
            if hashlib.file_digest(written, "sha256").hexdigest() != expected_hash:
                raise RKMError(f"{source} changed during the export. Run it again.")
        scratch.rename(target)
    except OSError as error:
        cause = explained(OSError(error.errno, error.strerror))
        raise RKMError(
            f"Cannot copy {source} to {target}: {cause} The same export then goes on where it "
            "stopped."
        ) from error


def _is_replaceable(path: Path, name: str, write: Writer, earlier: Manifest) -> bool:
    """Return whether the file is absent, is an export's own, or equals what would be written."""
    if not os.path.lexists(path) or earlier.owns(name, signature_of(path)):
        return True
    with scratch_path(path.parent, path.name) as scratch:
        write(scratch)
        return signature_of(scratch) == signature_of(path)


def _write_generated(
    path: Path, name: str, write: Writer, manifest: Manifest, manifest_path: Path
) -> None:
    """Write a file so that the manifest covers it before, during and after its replacement."""
    with atomic_path(path) as scratch:
        write(scratch)
        new_hash = file_hash(scratch)
        manifest.files[name] = [*manifest.files.get(name, ()), new_hash]
        manifest.write(manifest_path)
    manifest.files[name] = [new_hash]
    manifest.write(manifest_path)


def _manifest_path_of(path: Path) -> Path:
    # The name is shortened so that the manifest's stays within the disk's limit.
    return path.with_name(f".{path.name[:60]}{MANIFEST}")


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def _signatures(output: Path, names: Sequence[str]) -> list[str | None]:
    with thread_pool(THREADS) as pool:
        found = pool.imap(lambda name: signature_of(output / name), names, chunksize=16)
        return list(progress("compare", len(names), "file", iterable=found, delay=1, leave=False))
