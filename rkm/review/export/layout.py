"""Which files a clean set holds, and under which names.

These are the chosen images, their sidecar files, and the files that an export generates. A sidecar
belongs to an image by its name, as `a.txt` and `a.jpg.xmp` belong to `a.jpg`.
"""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from rkm.io.arrays import load_array
from rkm.io.decisions.table import checked_new_label
from rkm.io.names import folded
from rkm.io.tables import write_table
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import Chosen, LeftOut
from rkm.utils.errors import RKMError, parameter, setting

Writer = Callable[[Path], object]  # It writes a generated file to the path that it is given.

LABELS_FILE = "labels.csv"
ROWS_FILE = "rows.csv"
MAX_NAME_BYTES = 255
CHUNK_BYTES = 2**26  # An array is written in parts of this size.
# A file that is no image is left out for one of these two causes.
NOT_AN_IMAGE = "not_an_image"
OF_A_COPY = "of_a_copy"
# This finds the boxes and outlines of Pascal VOC, COCO and LabelMe, and YOLO's lines of numbers.
COORDINATES = re.compile(
    rb'<bndbox>|<polygon|"(bbox|boxes|points|keypoints|segmentation)"\s*:'
    rb"|^\S+([ ,]+-?\d*\.?\d+){4,}\s*$",
    re.MULTILINE,
)
SEARCHED_BYTES = 2**20  # Coordinates are looked for in this much of a sidecar.
IMAGE_SUFFIX = (
    "/"  # In an ending, this stands for the image's own suffix: the `.jpg` of `.jpg.xmp`.
)


class Layout:
    """The files of a clean folder. Their names are relative to that folder."""

    def __init__(self, reviewed: ReviewedSet, chosen: list[Chosen]) -> None:
        self.sources: dict[str, str] = {}  # the name in the source of each image and sidecar
        self.generated: dict[str, Writer] = {}  # the files that have no source
        self.labels: dict[str, str] = {}  # the class of each image
        self.renamed: dict[str, str] = {}  # the new name of each image whose name was taken
        self.left_out: list[LeftOut] = []  # sidecars and other files that are not exported
        self.unreadable: list[LeftOut] = []  # Of those, these should have been.
        self.empty_folders: list[str] = []  # the folders of classes that a split has no image of
        remaining_classes = {image.final_label for image in chosen}
        self.lost_classes = sorted(set(reviewed.labels) - remaining_classes - {""})

        self._reviewed = reviewed
        if reviewed.array is not None:
            self._add_array(chosen)
            return
        sidecars = Sidecars(reviewed)
        self.left_out += [LeftOut(name, NOT_AN_IMAGE) for name in sidecars.orphans]
        self._add_images(chosen, sidecars)
        self._leave_out_unreadable()
        self._leave_out_sidecars_of_copies(chosen, sidecars)
        self._add_empty_folders()
        if reviewed.classes.from_table:
            self._add_labels_file()

    def _add_array(self, chosen: list[Chosen]) -> None:
        source = self._reviewed.images
        rows = [int(image.name) for image in chosen]
        table = [(at, image.final_label, rows[at]) for at, image in enumerate(chosen)]
        header = ["path", "label", "source_row"]
        self.generated[source.name] = partial(_write_rows, source, rows)
        self.generated[ROWS_FILE] = partial(write_table, header=header, rows=table)

    def _add_images(self, chosen: list[Chosen], sidecars: "Sidecars") -> None:
        reviewed = self._reviewed
        # An image that is left out still holds its name, so that a later decision on it does not
        # change the name of another.
        any_moves = any(image.new_label for image in chosen)
        stems = FreeStems([*reviewed.files, *map(stem_of, reviewed.files)] if any_moves else [])
        for image in chosen:
            files = sidecars.files_of(image)
            path = reviewed.classes.new_path(image.name, image.label, image.new_label)
            moves = path != image.name
            if moves:
                self._check_new_class(image)
            stem, suffix = posixpath.splitext(path)
            room = MAX_NAME_BYTES - max(len(os.fsencode(ending)) for ending in files)
            if moves or _shortened(stem, room) != stem:
                stem = stems.take(stem, room)
            if stem + suffix != path:
                self.renamed[image.name] = stem + suffix
            for ending, name in files.items():
                self.sources.setdefault(stem + ending, name)
            self.labels[stem + suffix] = image.final_label

    def _check_new_class(self, image: Chosen) -> None:
        if image.new_label not in self._reviewed.classes.existing:
            try:
                checked_new_label(image.new_label)
            except RKMError as error:
                raise RKMError(f"Relabel {image.name!r}. {error}") from None

    def _leave_out_unreadable(self) -> None:
        index = self._reviewed.index
        index.hashes(list(self.sources.values()))  # This reads the sidecars, and notes any fault.
        for name, source in list(self.sources.items()):
            if source in index.faults:
                self.unreadable.append(LeftOut(source, index.faults[source]))
                del self.sources[name]
        self.left_out += self.unreadable

    def _leave_out_sidecars_of_copies(self, chosen: list[Chosen], sidecars: "Sidecars") -> None:
        """List the sidecars of dropped copies, unless their content goes with the chosen copy."""
        index = self._reviewed.index
        exported = set(self.sources.values())
        for image in chosen:
            names = sidecars.of_copies(image)
            if not names:
                continue
            exported_hashes = set(index.hashes(list(sidecars.files_of(image).values())))
            reason = f"{image.name} has its own, or other coordinates"
            for name, digest in zip(names, index.hashes(names), strict=True):
                if digest not in exported_hashes and name not in exported:
                    self.left_out.append(LeftOut(name, OF_A_COPY, reason))

    def _add_empty_folders(self) -> None:
        """Add the folders without which trainers would number the classes differently by split.

        A split gets a class that it has lost, or that is new to the set. It does not get one of
        the set's classes that it never had.
        """
        before = self._splits_by_class(self._reviewed.names)
        after = self._splits_by_class(self.labels)
        every_split = {split: name for splits in before.values() for split, name in splits.items()}
        for label, splits in after.items():
            for split, example in before.get(label, every_split).items():
                if split not in splits:
                    path = self._reviewed.classes.folders.relabelled(example, label)
                    self.empty_folders.append(posixpath.dirname(path))
        self.empty_folders.sort()

    def _splits_by_class(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return the splits in which each class occurs, each with the name of an image there."""
        folders = self._reviewed.classes.folders
        one_per_folder = {posixpath.dirname(name): name for name in names}
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in one_per_folder.values():
            if folders.split_of(name) and folders.label_of(name):
                found[folders.label_of(name)][folders.split_of(name)] = name
        return found

    def _add_labels_file(self) -> None:
        name = LABELS_FILE
        while name in self.sources:  # The sidecar of a `labels.jpg` may have that name.
            name = f"clean-{name}"
        rows = sorted(self.labels.items())
        self.generated[name] = partial(write_table, header=["path", "label"], rows=rows)


class Sidecars:
    """The files of a folder that are no images, by the image that each belongs to.

    A file's ending is what follows its image's stem, such as `.txt` or `.jpg.xmp`.
    """

    def __init__(self, reviewed: ReviewedSet) -> None:
        self.orphans: list[str] = []  # the files that belong to no image
        self._reviewed = reviewed
        self._by_image: dict[str, dict[str, str]] = defaultdict(dict)  # and then by ending

        images = {*reviewed.names, *reviewed.index.images}
        files = [name for name in reviewed.files if name not in images]
        if not files:
            return
        images_by_stem = defaultdict(list)
        for name in sorted(images):
            images_by_stem[stem_of(name)].append(name)
        for name in files:
            stem, suffix = posixpath.splitext(name)
            if stem in images:
                self._by_image[stem][IMAGE_SUFFIX + suffix] = name
            elif stem in images_by_stem:
                for image in images_by_stem[stem]:
                    self._by_image[image][suffix] = name
            else:
                self.orphans.append(name)

    def files_of(self, image: Chosen) -> dict[str, str]:
        """Return the names of the image and its sidecars, by their endings.

        A kind of sidecar that the image lacks comes from a copy that is left out in its favour.
        """
        found = dict(self._by_image.get(image.name, {}))
        for copy in image.copies:
            for ending, name in self._by_image.get(copy, {}).items():
                if ending not in found and self._transfers(name, copy, image.name):
                    found[ending] = name
        suffix = posixpath.splitext(image.name)[1]
        files = {ending.replace(IMAGE_SUFFIX, suffix): name for ending, name in found.items()}
        return files | {suffix: image.name}

    def of_copies(self, image: Chosen) -> list[str]:
        """Return the sidecars of the copies that are left out in the image's favour."""
        return [name for copy in image.copies for name in self._by_image.get(copy, {}).values()]

    def _transfers(self, sidecar: str, copy: str, image: str) -> bool:
        """Return whether a copy's sidecar also holds for the image.

        Coordinates hold only for an exact copy, since another may be resized, cropped or mirrored.
        """
        hashes = self._reviewed.index.known
        is_exact = hashes.get(copy) and hashes[copy] == hashes.get(image)
        path = self._reviewed.images / sidecar
        if is_exact or not path.is_file():
            return True
        with path.open("rb") as file:
            return not COORDINATES.search(file.read(SEARCHED_BYTES))


class FreeStems:
    """A source of stems that no other file has, even on a disk that ignores case."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(map(folded, taken))
        # Counting on from the last try keeps the time linear if many files have one name.
        self._tries: Counter[str] = Counter()

    def take(self, stem: str, room: int) -> str:
        """Return the stem, with `-2` or the like if it is taken, in at most `room` bytes."""
        while True:
            self._tries[stem] += 1
            number = f"-{self._tries[stem]}" if self._tries[stem] > 1 else ""
            candidate = _shortened(stem, room - len(number)) + number
            if folded(candidate) not in self._taken:
                self._taken.add(folded(candidate))
                return candidate


def stem_of(name: str) -> str:
    """Return a path without its suffix, but with its folders."""
    return posixpath.splitext(name)[0]


def list_writer(chosen: list[Chosen], suffix: str) -> Writer:
    """Return the writer of a list of the images' names in the source.

    A `.txt` file has a name on each line. Any other is a table that also has the labels.
    """
    if suffix.lower() != ".txt":
        rows = [(image.name, image.final_label) for image in chosen]
        return partial(write_table, header=["path", "label"], rows=rows)
    for image in chosen:
        if "\n" in image.name or "\r" in image.name:
            raise RKMError(
                f"The name {image.name!r} has a line break. Give {parameter('output')} a name "
                "in .csv."
            )
    text = "".join(f"{image.name}\n" for image in chosen)
    return lambda path: path.write_bytes(os.fsencode(text))


def _shortened(stem: str, room: int) -> str:
    """Return the stem with at most `room` bytes after its folders."""
    folder, name = posixpath.split(stem)
    while len(os.fsencode(name)) > max(room, 1):
        name = name[:-1]
    return posixpath.join(folder, name)


def _write_rows(source: Path, rows: list[int], target: Path) -> None:
    """Write these rows of a .npy or .npz file, in the type that they have there."""
    images = load_array(source)
    if isinstance(images, np.memmap):
        _write_npy_rows(images, rows, target)
    else:
        count = len(images)
        del images  # The archive is read again, and may not fit in memory twice.
        _write_npz_rows(source, count, rows, target)


def _write_npy_rows(images: np.ndarray, rows: list[int], target: Path) -> None:
    header = {
        "descr": np.lib.format.dtype_to_descr(images.dtype),
        "fortran_order": False,
        "shape": (len(rows), *images.shape[1:]),
    }
    step = max(1, CHUNK_BYTES // images[0].nbytes)
    # The target is no memory map, because a full disk would then kill the process.
    with target.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), step):
            file.write(images[rows[start : start + step]].tobytes())


def _write_npz_rows(source: Path, count: int, rows: list[int], target: Path) -> None:
    """Take these rows of each array that has `count` rows, and copy the other arrays whole."""
    try:
        with np.load(source) as archive:
            arrays = {
                name: array[rows] if array.shape[:1] == (count,) else array
                for name, array in archive.items()
            }
    except ValueError as error:
        raise RKMError(
            f"{source} holds Python objects beside its images. Save it without them, or use "
            f"{setting('mode', 'list')}."
        ) from error
    with target.open("wb") as file:
        np.savez(file, **arrays)
