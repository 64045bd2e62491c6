"""A clean set onto disk. Only what an earlier export wrote, and is unchanged, is ever touched."""

import hashlib
import itertools
import os
import posixpath
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rkm.io.names import Index, file_hash, is_image
from rkm.review.export import destination
from rkm.review.export.layout import stem_of
from rkm.review.export.manifest import LINK, NAME, Manifest, link_signature, signature
from rkm.utils.atomic import atomic_path, scratch_folder
from rkm.utils.errors import RKMError
from rkm.utils.paths import check_apart, explained
from rkm.utils.progress import plural, progress
from rkm.utils.threads import thread_pool

LOCK = ".rkm-export.lock"
UNFINISHED = "file"  # the name of a copy while it grows in its scratch folder
BATCH = 64  # files
THREADS = 8  # they wait for the disk
Writer = Callable[[Path], object]


class Plan(NamedTuple):
    """What the folder is to hold. Names are relative to it."""

    sources: Mapping[str, str]  # the name in the source of each file that is copied or linked
    made: Mapping[str, Writer]  # the files that have no source
    empty_folders: Collection[str]
    link: bool
    manifest: Manifest  # of the set, as yet without files
    spared: Collection[str]  # hashes of images that cannot be delivered, whose earlier export stays


class Written(NamedTuple):
    earlier: int  # files that were there already
    removed: list[str]  # that an earlier export wrote, and that no longer belong
    set_aside: list[str]  # files that the source no longer has, which went to `aside_of(output)`
    edited: list[str]  # that belong in the set, but were changed since an export wrote them
    unwanted: list[str]  # the source's images that do not belong there, and are not rkm's to remove
    foreign: list[str]  # other files in the folder that are no part of the set


def write_files(index: Index, output: Path, plan: Plan) -> Written:
    """Bring the folder in line with the plan."""
    names = {*plan.sources, *plan.made}
    folders = destination.with_parents([*map(posixpath.dirname, names), *plan.empty_folders])
    if output.exists() and not output.is_dir():
        raise RKMError(f"{output} would have to be both a file and a folder. Give -o a folder.")
    destination.check_no_file_in_the_way(folders, names, output)
    destination.check_stays_inside(folders, output, index.source)
    destination.check_not_linked_from(index, output)
    with _locked(output):
        update = Update(index, output, plan, folders)
        update.check()
        return update.apply()


def check_file(path: Path, write: Writer, manifest: Manifest, index: Index) -> None:
    """A file of its own may replace only what an export of the same set wrote there."""
    earlier = Manifest.read(_manifest_of(path))
    is_same_set = earlier.is_of(manifest.source, set(index.hashes(index.images)))
    if not _is_replaceable(path, write, earlier if is_same_set else Manifest()):
        raise RKMError(
            f"{path} exists already, and is not as an export of this set left it. Remove it, or "
            "give another name."
        )


def write_file(path: Path, write: Writer, manifest: Manifest) -> None:
    """Write a file of its own, such as a list, which `check_file` has passed."""
    files = Manifest.read(_manifest_of(path)).files
    _write_made(path, write, replace(manifest, files=files), _manifest_of(path))


def aside_of(output: Path) -> Path:
    """It lies beside the clean set, since a trainer takes even a hidden subfolder for a class."""
    whole = Path(os.path.abspath(output))  # noqa: PTH100, since links must stay
    return (whole if output.name in ("", "..") else output).with_name(f"{whole.name}.removed")


class Update:
    """The difference between what a folder holds and what it is to hold."""

    def __init__(self, index: Index, output: Path, plan: Plan, folders: list[str]) -> None:
        self.index, self.output, self.plan, self.folders = index, output, plan, folders
        self.earlier = Manifest.read(output / NAME)
        readable = [name for name in index.images if name not in index.faults]
        self.source_hashes = set(index.hashes(readable))
        self.wanted = self._wanted_signatures()
        self.present = [
            x for x in destination.files_in(output, index.source) if x not in (NAME, LOCK)
        ]
        known = [name for name in self.present if name in self.wanted or name in self.earlier.files]
        self.found = dict(zip(known, _signatures(output, known), strict=True))
        self.own = {name for name in known if self.earlier.owns(name, self.found[name])}
        differing = [x for x in known if x in self.wanted and self.found[x] != self.wanted[x]]
        self.edited = [x for x in differing if x in self.earlier.files and x not in self.own]
        self.clashing = [name for name in differing if name not in self.earlier.files]
        self.stale = self._stale()
        going = set(self.stale)
        self.due = [name for name in self.wanted if name not in self.found or name in going]

    def check(self) -> None:
        """Raise before anything is written or removed."""
        output = self.output
        if not self.earlier.is_of(self.plan.manifest.source, self.source_hashes):
            raise RKMError(
                f"{output} holds the export of another set than {self.index.source}. Nothing was "
                "written. Give -o a new folder."
            )
        made = self.plan.made.items()
        clashing = [x for x, write in made if not _is_replaceable(output / x, write, self.earlier)]
        clashing += self.clashing
        clashing += [x for x in self.due if x not in self.found and (output / x).is_dir()]
        if clashing:
            raise RKMError(
                f"{output} already holds {plural(len(clashing), 'other file')} under a name that "
                f"this export needs, such as {clashing[0]!r}. Nothing was written. Remove what is "
                "in the way, or give -o a new folder."
            )
        destination.check_no_file_in_the_way(self.folders, {*self.present} - {*self.stale}, output)

    def apply(self) -> Written:
        output = self.output
        # The manifest names each file before it is written, so that a kill leaves none unclaimed.
        files = {
            name: self.earlier.files[name] for name in self.found if name in self.earlier.files
        }
        files |= {name: [*files.get(name, ()), self.wanted[name]] for name in self.due}
        new_folders = [name for name in self.folders if not (output / name).is_dir()]
        manifest = replace(self.plan.manifest, files=files)
        manifest.folders = sorted({*self.earlier.folders, *new_folders})
        manifest.write(output / NAME)

        last_copies = self._last_copies()
        for name in last_copies:
            self._set_aside(name)
        for name in self.stale:
            (output / name).unlink(missing_ok=True)
            del files[name]
        self._remove_folders(manifest.folders)
        for folder in self.folders:
            (output / folder).mkdir(exist_ok=True)
        self._write_all()
        files |= {name: [self.wanted[name]] for name in self.due}
        manifest.folders = [name for name in manifest.folders if (output / name).is_dir()]
        manifest.write(output / NAME)
        for name, write in self.plan.made.items():
            _write_made(output / name, write, manifest, output / NAME)

        accounted = {*self.wanted, *self.plan.made, *self.own}
        rest = [name for name in self.present if name not in accounted and "/." not in f"/{name}"]
        unwanted = [name for name in rest if self._is_of_the_source(name)]
        return Written(
            earlier=len(self.wanted) - len(self.due) - len(self.edited),
            removed=[name for name in self.stale if name not in self.wanted],
            set_aside=last_copies,
            edited=self.edited,
            unwanted=unwanted,
            foreign=sorted({*rest} - {*unwanted}),
        )

    def _wanted_signatures(self) -> dict[str, str]:
        sources = self.plan.sources
        if self.plan.link:
            root = self.index.source.resolve()
            return {name: link_signature(root / source) for name, source in sources.items()}
        return dict(zip(sources, self.index.hashes(list(sources.values())), strict=True))

    def _stale(self) -> list[str]:
        """The files of an earlier export that go. An image that is spared keeps its companions."""
        irreplaceable = set(self.plan.spared) - self.source_hashes
        spared = {name for name in self.own if self.found[name] in irreplaceable}
        stems = spared | set(map(stem_of, spared))
        return [
            name
            for name in sorted(self.own - self.plan.made.keys())
            if self.found[name] != self.wanted.get(name)
            and (name in self.wanted or stem_of(name) not in stems)
        ]

    def _last_copies(self) -> list[str]:
        """The stale files whose content the source lacks, but for a caption's earlier version."""
        doubtful = [
            name
            for name in self.stale
            if not str(self.found[name]).startswith(LINK)
            and self.found[name] not in self.source_hashes
            and (name not in self.wanted or is_image(self.output / name))
        ]
        if not doubtful:
            return []
        index, images = self.index, set(self.index.images)
        sizes = {(self.output / name).stat().st_size for name in doubtful}
        others = [x for x in index.names if x not in images and _size(index.source / x) in sizes]
        hashes = set(index.hashes(others))
        return [name for name in doubtful if self.found[name] not in hashes]

    def _set_aside(self, name: str) -> None:
        aside = aside_of(self.output)
        check_apart(aside, self.index.source)
        folders = (aside / (str(number) if number > 1 else "") for number in itertools.count(1))
        target = next(folder / name for folder in folders if not os.path.lexists(folder / name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.output / name, target)

    def _remove_folders(self, made_by_exports: list[str]) -> None:
        """Remove those that are empty and no longer needed, the deepest first."""
        root = self.output.resolve()
        for name in sorted({*made_by_exports} - {*self.folders}, reverse=True):
            if (root / name).resolve() == root / name and root in (root / name).parents:
                with suppress(OSError):
                    (root / name).rmdir()

    def _write_all(self) -> None:
        """In batches, since a scratch folder for each file would take longer than its copying."""
        batches = [self.due[start : start + BATCH] for start in range(0, len(self.due), BATCH)]
        with (
            thread_pool(THREADS) as pool,
            progress("write", len(self.due), "file", delay=1, leave=False) as bar,
        ):
            for count in pool.imap_unordered(self._write_batch, batches):
                bar.update(count)

    def _write_batch(self, names: list[str]) -> int:
        root = self.index.source.resolve()
        with scratch_folder(self.output, UNFINISHED) as folder:
            for name in names:
                source, target = root / self.plan.sources[name], self.output / name
                if os.path.lexists(target):  # as where the disk takes A.jpg for a.jpg
                    raise RKMError(f"Another file has taken the name {target}. Rename one of them.")
                if self.plan.link:
                    target.symlink_to(source)
                else:
                    _copy(source, target, folder / UNFINISHED, self.wanted[name])
        return len(names)

    def _is_of_the_source(self, name: str) -> bool:
        """Whether the file is an image of the source, or an edit of one that was exported."""
        if not is_image(self.output / name):
            return False
        with suppress(OSError):
            return name in self.earlier.files or file_hash(self.output / name) in self.source_hashes
        return False


def _copy(source: Path, target: Path, scratch: Path, wanted: str) -> None:
    """With its time, but not its rights, since a read-only source would give a read-only set."""
    try:
        shutil.copyfile(source, scratch)
        status = source.stat()
        os.utime(scratch, ns=(status.st_atime_ns, status.st_mtime_ns))
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
            if hashlib.file_digest(written, "sha256").hexdigest() != wanted:
                raise RKMError(f"{source} changed during the export. Run it again.")
        scratch.rename(target)
    except OSError as error:
        cause = explained(OSError(error.errno, error.strerror))
        raise RKMError(
            f"Cannot copy {source} to {target}: {cause} The same command then goes on where it "
            "stopped."
        ) from error


def _is_replaceable(path: Path, write: Writer, earlier: Manifest) -> bool:
    """Whether there is no such file, or an export wrote it, or it is what would be written."""
    if not os.path.lexists(path) or earlier.owns(path.name, signature(path)):
        return True
    with scratch_folder(path.parent, path.name) as folder:
        write(folder / path.name)
        return signature(folder / path.name) == signature(path)


def _write_made(path: Path, write: Writer, manifest: Manifest, manifest_path: Path) -> None:
    with atomic_path(path) as scratch:
        write(scratch)
        new = file_hash(scratch)
        manifest.files[path.name] = [*manifest.files.get(path.name, ()), new]
        manifest.write(manifest_path)
    manifest.files[path.name] = [new]
    manifest.write(manifest_path)


def _manifest_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:60]}{NAME}")


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def _signatures(output: Path, names: Sequence[str]) -> list[str | None]:
    with thread_pool(THREADS) as pool:
        found = pool.imap(lambda name: signature(output / name), names, 16)
        return list(progress("compare", len(names), "file", iterable=found, delay=1, leave=False))


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    output.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output / LOCK).acquire(blocking=False)
    except Timeout:
        raise RKMError(f"Another export is writing to {output}. Wait for it to end.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                (output / LOCK).unlink()
