"""Where each file of a clean folder goes: the chosen images, and what belongs to them by name."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rkm.io.decisions.table import checked_new_label
from rkm.io.names import folded
from rkm.review.export.choice import Choice, Chosen, LeftOut
from rkm.review.reviewed_set import ReviewedSet
from rkm.utils.errors import RKMError

HEAD = 2**20  # bytes, in which coordinates are looked for
# The boxes and outlines of Pascal VOC, COCO and LabelMe, and YOLO's lines of numbers.
COORDINATES = re.compile(
    rb'<bndbox>|<polygon|"(bbox|boxes|points|keypoints|segmentation)"\s*:'
    rb"|^\S+([ ,]+-?\d*\.?\d+){4,}\s*$",
    re.MULTILINE,
)
WHOLE_NAME = "/"  # in an ending, this stands for the image's own suffix, as in `a.jpg.xmp`


class Companions:
    """`a.txt` and `a.jpg.xmp` belong to `a.jpg`."""

    def __init__(self, audit: ReviewedSet) -> None:
        self.audit = audit
        images = {*audit.names, *audit.index.images}
        files = [name for name in audit.files if name not in images]
        with_stem = defaultdict(list)
        for name in sorted(images) if files else ():
            with_stem[stem_of(name)].append(name)
        self._own: dict[str, dict[str, str]] = defaultdict(dict)
        self.others = []  # the files that belong to no image
        for name in files:
            stem, suffix = posixpath.splitext(name)
            if stem in images:
                self._own[stem][WHOLE_NAME + suffix] = name
            elif stem in with_stem:
                for image in with_stem[stem]:
                    self._own[image][suffix] = name
            else:
                self.others.append(name)

    def going_with(self, chosen: Chosen) -> dict[str, str]:
        """The image and its companions, each by the ending that it has after the image's stem.

        A kind of file that the image lacks comes from a copy that is left out in its favour.
        """
        found = dict(self._own.get(chosen.name, {}))
        for copy in chosen.copies:
            for ending, name in self._own.get(copy, {}).items():
                if ending not in found and self._fits(name, copy, chosen.name):
                    found[ending] = name
        suffix = posixpath.splitext(chosen.name)[1]
        named = {ending.replace(WHOLE_NAME, suffix): name for ending, name in found.items()}
        return named | {suffix: chosen.name}

    def of_copies(self, chosen: Chosen) -> list[str]:
        return [name for copy in chosen.copies for name in self._own.get(copy, {}).values()]

    def _fits(self, name: str, copy: str, image: str) -> bool:
        """Coordinates hold only for an exact copy, as another may be resized, cut or mirrored."""
        known = self.audit.index.known
        if known.get(copy) and known[copy] == known.get(image):
            return True
        return not _holds_coordinates(self.audit.images / name)


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0]


def _holds_coordinates(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(COORDINATES.search(file.read(HEAD)))


MAX_NAME = 255  # bytes
OTHER, OF_A_COPY = "not_an_image", "of_a_copy"


class Layout(NamedTuple):
    sources: dict[str, str]  # of every file, by its name in the clean set
    labels: dict[str, str]  # of every image, likewise
    renamed: dict[str, str]  # images whose name was taken in their new class, and their new one
    others: list[LeftOut]  # files that are no image and have no place in the clean set
    empty_folders: list[str]  # classes that a split has lost, or lacks, and that another has
    lost_classes: list[str]  # of which no image is left
    unreadable: list[LeftOut]  # files that belong in the clean set


def lay_out(audit: ReviewedSet, verdicts: Choice) -> Layout:
    labels = {chosen.new_label or chosen.label for chosen in verdicts.chosen}
    lost = sorted(set(audit.labels) - labels - {""})
    if audit.array is not None:
        return Layout({}, {}, {}, [], [], lost, [])
    companions = Companions(audit)
    others = [LeftOut(name, OTHER) for name in companions.others]
    layout = Layout({}, {}, {}, others, [], lost, [])
    # Names stay taken by images that are left out, so that no later decision shifts another's.
    moving = any(chosen.new_label for chosen in verdicts.chosen)
    stems = FreeStems([*audit.files, *map(stem_of, audit.files)] if moving else [])
    for chosen in verdicts.chosen:
        files = companions.going_with(chosen)
        place = audit.classes.placed(chosen.name, chosen.label, chosen.new_label)
        stem, suffix = posixpath.splitext(place)
        room = MAX_NAME - max(len(os.fsencode(ending)) for ending in files)
        if place != chosen.name:
            _check_new_class(audit, chosen.name, chosen.new_label)
        if place != chosen.name or _shortened(stem, room) != stem:
            stem = stems.take(stem, room)
        if stem + suffix != place:
            layout.renamed[chosen.name] = stem + suffix
        for ending, name in files.items():
            layout.sources.setdefault(stem + ending, name)
        layout.labels[stem + suffix] = chosen.new_label or chosen.label
    audit.index.hashes(list(layout.sources.values()))
    for name, source in list(layout.sources.items()):
        if source in audit.index.faults:
            layout.unreadable.append(LeftOut(source, audit.index.faults[source]))
            del layout.sources[name]
    layout.others.extend(layout.unreadable)
    layout.others.extend(_left_with_copies(audit, verdicts, companions, layout))
    layout.empty_folders.extend(_empty_class_folders(audit, layout.labels))
    return layout


class FreeStems:
    """Names without their suffix that no other file has, on a disk that ignores case too."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(map(folded, taken))
        self._tries: Counter[str] = Counter()  # so that many files of one name take linear time

    def take(self, stem: str, room: int) -> str:
        """The stem itself, or with -2 or the like. Its last part has at most `room` bytes."""
        while True:
            self._tries[stem] += 1
            number = f"-{self._tries[stem]}" if self._tries[stem] > 1 else ""
            candidate = _shortened(stem, room - len(number)) + number
            if folded(candidate) not in self._taken:
                self._taken.add(folded(candidate))
                return candidate


def _shortened(stem: str, room: int) -> str:
    folder, name = posixpath.split(stem)
    while len(os.fsencode(name)) > max(room, 1):
        name = name[:-1]
    return posixpath.join(folder, name)


def _check_new_class(audit: ReviewedSet, name: str, label: str) -> None:
    if label not in audit.classes.existing:
        try:
            checked_new_label(label)
        except RKMError as error:
            raise RKMError(f"Relabel {name!r}. {error}") from None


def _left_with_copies(
    audit: ReviewedSet, verdicts: Choice, companions: Companions, layout: Layout
) -> list[LeftOut]:
    """The companions of dropped copies whose content goes with the chosen copy in no file."""
    left = []
    for chosen in verdicts.chosen:
        if names := companions.of_copies(chosen):
            going = set(audit.index.hashes(list(companions.going_with(chosen).values())))
            pairs = zip(names, audit.index.hashes(names), strict=True)
            reason = f"{chosen.name} has its own, or other coordinates"
            left += [LeftOut(name, OF_A_COPY, reason) for name, x in pairs if x not in going]
    placed = set(layout.sources.values())
    return [each for each in left if each.name not in placed]


def _empty_class_folders(audit: ReviewedSet, exported: Iterable[str]) -> list[str]:
    """The folders without which trainers would number the classes differently in each split.

    A split that never had one of the set's classes does not get it.
    """
    folders = audit.classes.folders

    def splits_by_class(names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Each class's splits, with a name that lies in each."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in {posixpath.dirname(name): name for name in names}.values():
            if folders.split_of(name) and folders.label_of(name):
                found[folders.label_of(name)][folders.split_of(name)] = name
        return found

    before, after = splits_by_class(audit.names), splits_by_class(exported)
    every_split = {split: name for splits in before.values() for split, name in splits.items()}
    return sorted(
        posixpath.dirname(folders.relabelled(name, label))
        for label, splits in after.items()
        for split, name in before.get(label, every_split).items()
        if split not in splits
    )
