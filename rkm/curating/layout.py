"""Where each file of a clean folder goes: the chosen images, and what belongs to them by name."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rkm.curating.audit import Audit
from rkm.curating.companions import Companions, stem_of
from rkm.curating.verdicts import LeftOut, Verdicts
from rkm.datasets.decision_table import checked_new_label
from rkm.images.names import folded
from rkm.runtime.errors import RKMError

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


def lay_out(audit: Audit, verdicts: Verdicts) -> Layout:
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


def _check_new_class(audit: Audit, name: str, label: str) -> None:
    if label not in audit.classes.existing:
        try:
            checked_new_label(label)
        except RKMError as error:
            raise RKMError(f"Relabel {name!r}. {error}") from None


def _left_with_copies(
    audit: Audit, verdicts: Verdicts, companions: Companions, layout: Layout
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


def _empty_class_folders(audit: Audit, exported: Iterable[str]) -> list[str]:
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
