"""Which files a clean folder holds, and under which names.

These are the chosen images with their own files, the annotations that many images share, the files
that concern the whole set, and the tables that an export generates.
"""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from posixpath import basename, dirname, join

from rkm.io.decisions.table import checked_new_label
from rkm.io.layouts.labelme import image_path_in, with_image_path
from rkm.io.layouts.references import relative
from rkm.io.layouts.tree import TERMS, stem_of
from rkm.io.layouts.words import UNASSIGNED
from rkm.io.names import folded
from rkm.io.tables import write_table
from rkm.review.export.arrays import write_rows
from rkm.review.export.sidecars import (
    MAY_ANNOTATE,
    PARQUET,
    Sidecars,
    spellings,
    words_in,
)
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.selection import Chosen, LeftOut
from rkm.utils.errors import RKMError, parameter, setting

Writer = Callable[[Path], object]  # It writes a generated file to the path that it is given.

LABELS_FILE = "labels.csv"
ROWS_FILE = "rows.csv"
MAX_NAME_BYTES = 255
# A file that is no image is left out for one of these causes.
NOT_AN_IMAGE = "not_an_image"
OF_A_COPY = "of_a_copy"
NO_IMAGE = "no_image"
CACHE = "cache"


class Plan:
    """The files of a clean folder. Their names are relative to that folder.

    `splits` has each image's new split, or is empty if the images stay in their own.
    """

    def __init__(
        self, reviewed: ReviewedSet, chosen: list[Chosen], splits: Mapping[str, str], is_list: bool
    ) -> None:
        self.sources: dict[str, str] = {}  # the name in the source of each file that is copied
        # the annotations that are filtered or changed, each with a function for its content
        self.rewritten: dict[str, Callable[[], bytes]] = {}
        self.origins: dict[str, str] = {}  # the name in the source of those of a single image
        self.generated: dict[str, Writer] = {}  # the tables and arrays that have no source
        self.labels: dict[str, str] = {}  # the class of each image
        self.renamed: dict[str, str] = {}  # the new name of each image whose name was taken
        self.shared: list[str] = []  # the files that belong to no image, and are copied
        self.unfiltered: list[str] = []  # Of those, these name an image that is gone or has moved.
        self.left_out: list[LeftOut] = []  # sidecars and other files that are not exported
        self.unreadable: list[LeftOut] = []  # Of those, these should have been.
        self.empty_folders: list[str] = []  # the folders of classes that a split has no image of
        labels = dict(zip(reviewed.names, reviewed.labels, strict=True))
        classes = {labels[name] for name in labels.keys() - reviewed.annotations.claimed}
        remaining_classes = {image.final_label for image in chosen}
        self.lost_classes = sorted(classes - remaining_classes - {""})

        self._reviewed = reviewed
        annotations = reviewed.annotations
        self._placement = annotations.splits.placement(reviewed.classes.folders, splits, is_list)
        self._placement.labels = labels
        self._placement.relabelled = {x.name: (x.label, x.new_label) for x in chosen if x.new_label}
        self._placement.left_out = set(annotations.tree.images) - {x.name for x in chosen}
        # the lists in which a relabelled image's class could not be corrected
        self.with_old_labels = self._placement.with_old_labels
        if is_list:
            self._placement.names = {image.name: image.name for image in chosen}
        elif reviewed.array is not None:
            self._add_array(chosen)
        else:
            self._add_files(chosen)

    def filtered_annotations(self) -> dict[str, bytes]:
        """Return the content of each file that the set's layouts write anew, by its name."""
        return self._reviewed.annotations.export(self._placement)

    def _add_array(self, chosen: list[Chosen]) -> None:
        source = self._reviewed.images
        by_split = defaultdict(list)
        for image in chosen:
            by_split[self._placement.splits.get(image.name, "")].append(image)
        for split, images in by_split.items():
            rows = [int(image.name) for image in images]
            table = [(at, image.final_label, rows[at]) for at, image in enumerate(images)]
            header = ["path", "label", "source_row"]
            self.generated[join(split, source.name)] = partial(write_rows, source, rows)
            self.generated[join(split, ROWS_FILE)] = partial(write_table, header=header, rows=table)

    def _add_files(self, chosen: list[Chosen]) -> None:
        annotations = self._reviewed.annotations
        sidecars = Sidecars(self._reviewed)
        self.left_out += [LeftOut(name, NOT_AN_IMAGE) for name in sidecars.orphans]
        for layout in annotations.layouts:
            self.left_out += [LeftOut(name, NO_IMAGE) for name in layout.orphans]
            self.left_out += [LeftOut(name, CACHE) for name in layout.caches]
        self._add_images(chosen, sidecars)
        self.shared = [name for name in sidecars.shared if name not in self.sources]
        self.sources |= {name: name for name in self.shared}
        self._leave_out_unreadable()
        self._leave_out_sidecars_of_copies(chosen, sidecars)
        self._add_empty_folders(chosen)
        self.rewritten = {x: partial(bytes, new) for x, new in self.filtered_annotations().items()}
        self._point_labelme_files_at_their_images()
        self.origins = {x: self.sources.pop(x) for x in self.rewritten if x in self.sources}
        self._find_unfiltered()
        self._check_split_leaves_nothing_stale()
        if self._needs_labels_file(chosen):
            self._add_labels_file()

    def _add_images(self, chosen: list[Chosen], sidecars: Sidecars) -> None:
        reviewed = self._reviewed
        paths = {image.name: self._new_path(image) for image in chosen}
        # An image that is left out still holds its name, so that a later decision on it does not
        # change the name of another. A new split moves most images, which frees their names.
        taken = [name for name in paths if paths[name] == name]
        if len(taken) == len(paths):
            taken = []
        elif not self._placement.splits:
            taken = reviewed.files
        stems = FreeStems([*taken, *map(stem_of, taken)])
        for image in chosen:
            files = sidecars.files_of(image)
            path = paths[image.name]
            stem, suffix = posixpath.splitext(path)
            room = MAX_NAME_BYTES - max(len(os.fsencode(ending)) for ending in files)
            if path != image.name or _shortened(stem, room) != stem:
                stem = stems.take(stem, room)
            if stem + suffix != path:
                self.renamed[image.name] = stem + suffix
            for ending, name in files.items():
                self._place(name, stem + ending, image)
            for name in sidecars.apart_from(image.name):
                self._place(name, self._path_apart(name, image, stem + suffix), image)
            self.labels[stem + suffix] = image.final_label

    def _place(self, name: str, target: str, image: Chosen) -> None:
        if self.sources.setdefault(target, name) == name:
            self._placement.names[name] = target
            self._placement.images[name] = image.name

    def _new_path(self, image: Chosen, split: str = "") -> str:
        """Return where an image belongs by its class and a split, be that place free or not."""
        classes, placement = self._reviewed.classes, self._placement
        path = classes.new_path(image.name, image.label, image.new_label)
        label = classes.folders.label_of(image.name)
        if path != image.name:
            self._check_new_class(image)
            label = image.new_label
        if placement.splits and not self._reviewed.annotations:
            return join(split or placement.splits[image.name], label, basename(path))
        return join(placement.moved(dirname(path), image.name, split), basename(path))

    def _path_apart(self, name: str, image: Chosen, path: str) -> str:
        """Return where a file such as `labels/a.txt` belongs once its image lies at `path`."""
        classes = self._reviewed.classes
        folder, own = posixpath.split(name)
        if classes.new_path(image.name, image.label, image.new_label) != image.name:
            old_class = f"/{classes.folders.label_of(image.name)}/"
            folder = f"/{folder}/".replace(old_class, f"/{image.new_label}/", 1).strip("/")
        old, new = (stem_of(basename(each)) for each in (image.name, path))
        if old != new:
            own = own.replace(old, new, 1) if old in own else new + posixpath.splitext(own)[1]
        return join(self._placement.moved(folder, image.name), own)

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
                self._placement.images.pop(source, None)
        self.left_out += self.unreadable

    def _leave_out_sidecars_of_copies(self, chosen: list[Chosen], sidecars: Sidecars) -> None:
        """List the sidecars of dropped copies, unless their content goes with the chosen copy."""
        index = self._reviewed.index
        exported = set(self.sources.values())
        for image in chosen:
            names = sidecars.of_copies(image)
            if not names:
                continue
            own = [*sidecars.files_of(image).values(), *sidecars.apart_from(image.name)]
            exported_hashes = set(index.hashes(own))
            reason = f"{image.name} has its own, or other coordinates"
            for name, digest in zip(names, index.hashes(names), strict=True):
                if digest not in exported_hashes and name not in exported:
                    self.left_out.append(LeftOut(name, OF_A_COPY, reason))

    def _add_empty_folders(self, chosen: list[Chosen]) -> None:
        """Add the folders without which trainers would number the classes differently by split.

        A split gets a class that it has lost, or that is new to the set. It does not get one of
        the set's classes that it never had.
        """
        if self._placement.splits:
            splits = set(self._placement.splits.values()) - {UNASSIGNED}
            examples = {(dirname(x.name), x.new_label): x for x in chosen if x.final_label}
            if not self._reviewed.classes.has_annotated_paths:
                folders = {
                    dirname(self._new_path(x, split)) for x in examples.values() for split in splits
                }
                self.empty_folders = sorted(folders - set(map(dirname, self.labels)))
            return
        before = self._splits_by_class(self._reviewed.names)
        after = self._splits_by_class(self.labels)
        every_split = {split: name for splits in before.values() for split, name in splits.items()}
        for label, present in after.items():
            for split, example in before.get(label, every_split).items():
                if split not in present:
                    path = self._reviewed.classes.folders.relabelled(example, label)
                    self.empty_folders.append(dirname(path))
        self.empty_folders.sort()

    def _splits_by_class(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return the splits in which each class occurs, each with the name of an image there."""
        folders = self._reviewed.classes.folders
        one_per_folder = {dirname(name): name for name in names}
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in one_per_folder.values():
            if folders.folder_split_of(name) and folders.label_of(name):
                found[folders.label_of(name)][folders.folder_split_of(name)] = name
        return found

    def _point_labelme_files_at_their_images(self) -> None:
        """They are read again when they are written, since each may embed its whole image."""
        names = self._placement.names
        for name, image in self._placement.images.items():
            if name.lower().endswith(".json") and names[name] not in self.rewritten:
                file = self._reviewed.images / name
                path = relative(names[image], dirname(names[name]))
                if image_path_in(file) not in (None, path):
                    self.rewritten[names[name]] = partial(with_image_path, file, path)

    def _check_split_leaves_nothing_stale(self) -> None:
        """Refuse a new split that annotations in an unknown layout would contradict."""
        stale = [
            name
            for name in self.unfiltered
            if (MAY_ANNOTATE.search(name) or basename(name).lower() == PARQUET)
            and not TERMS.fullmatch(basename(name).lower())
        ]
        if stale and self._placement.splits:
            raise RKMError(
                f"{parameter('split')} cannot divide {stale[0]!r}, which names the images in a "
                "layout that is not known, so it would keep their old places and splits. Move it "
                f"out of the set, or give {setting('mode', 'list')} to get each image's split as a "
                "table."
            )

    def _find_unfiltered(self) -> None:
        """Find the files in no known layout that name an image which is not where it was."""
        tree, names = self._reviewed.annotations.tree, self._placement.names

        @cache
        def gone() -> set[str]:
            staying = set().union(*(spellings(name) for name in names if names[name] == name))
            changed = (name for name in tree.images if names.get(name) != name)
            return set().union(*map(spellings, changed)) - staying

        for name in self.shared:
            own = basename(name).lower()
            if TERMS.fullmatch(own):  # Hugging Face's README may say which folders hold the splits.
                is_stale = bool(self._placement.splits) and "data_files:" in tree.start_of(name)
            else:
                is_stale = bool(gone()) and (own == PARQUET or bool(gone() & words_in(tree, name)))
            if is_stale:
                self.unfiltered.append(name)

    def _needs_labels_file(self, chosen: list[Chosen]) -> bool:
        """Return whether any image has a class that neither its folder nor its annotation shows."""
        reviewed = self._reviewed
        given = reviewed.annotations.labels
        if given and all(given.get(image.name, "") == image.label for image in chosen):
            return False
        has_no_folder = (image.new_label and not image.label for image in chosen)
        return reviewed.classes.from_table or (
            reviewed.classes.has_annotated_paths and any(has_no_folder)
        )

    def _add_labels_file(self) -> None:
        name = LABELS_FILE
        while name in self.sources or name in self.rewritten:
            name = f"clean-{name}"
        rows = sorted(self.labels.items())
        self.generated[name] = partial(write_table, header=["path", "label"], rows=rows)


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


def _shortened(stem: str, room: int) -> str:
    """Return the stem with at most `room` bytes after its folders."""
    folder, name = posixpath.split(stem)
    while len(os.fsencode(name)) > max(room, 1):
        name = name[:-1]
    return posixpath.join(folder, name)
