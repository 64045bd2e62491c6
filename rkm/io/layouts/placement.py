"""Where an export puts each image, and what follows from that for the files that name it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import basename, dirname, join

from rkm.io.layouts.references import Reference, relative
from rkm.io.layouts.tree import stem_of
from rkm.io.layouts.words import (
    TRAIN,
    TRAINVAL,
    VAL,
    role_in,
    role_of,
    split_word_in,
    with_split_word,
)

Entry = tuple[str, int]  # a document, and the number of an entry in it


@dataclass
class Placement:
    """The names of a clean set's files. All keys are names in the source."""

    names: dict[str, str] = field(default_factory=dict)  # of each image and each of its own files
    images: dict[str, str] = field(default_factory=dict)  # the image of each of those, or itself
    labels: dict[str, str] = field(default_factory=dict)  # each image's class in the source
    relabelled: dict[str, tuple[str, str]] = field(default_factory=dict)  # the old and new class
    left_out: set[str] = field(default_factory=set)  # the other images
    # The layouts add the documents in which they could not correct a relabelled image's class.
    with_old_labels: set[str] = field(default_factory=set)

    # The rest concerns a new split, and is empty without one.
    splits: dict[str, str] = field(default_factory=dict)  # TRAIN, VAL, TEST or UNASSIGNED
    words: dict[str, str] = field(default_factory=dict)  # the set's own for those, such as `valid`
    # Images move unless the layout gives splits by lists. For each that does, this has the split
    # that its folder named, or an empty string.
    old_splits: dict[str, str] = field(default_factory=dict)
    home: str = ""  # A set without splits gets `train/` and `val/` in this folder.
    is_list: bool = False  # whether the images stay in the source

    def word(self, split: str) -> str:
        return self.words.get(split, split)

    def moved(self, folder: str, image: str, split: str = "") -> str:
        """Return what becomes of a folder as the image, or a file of it, goes to a split."""
        if image not in self.old_splits:
            return folder
        word, old = self.word(split or self.splits[image]), self.old_splits[image]
        parts = folder.split("/") if folder else []
        if old:
            for depth, part in enumerate(parts):
                if old in (role_in(part), part.lower()):
                    renamed = with_split_word(part, word) if role_in(part) else word
                    return join(*parts[:depth], renamed, *parts[depth + 1 :])
            return folder
        home = self.home.split("/") if self.home else []
        return join(*home, word, *parts[len(home) :]) if parts[: len(home)] == home else folder

    def destination(self, document: str, image: str) -> str:
        """Return the document that has the image's entry in the clean set."""
        if not self.splits:
            return document
        word = self.word(self.splits[image])
        if image not in self.old_splits:
            is_one_file = self.is_list and not role_in(document)
            return with_split_word(_with_a_split(document) if is_one_file else document, word)
        folder, name = dirname(document), basename(document)
        if self.old_splits[image] or not role_in(name):
            folder = self.moved(folder, image)
        return join(folder, with_split_word(name, word))

    def regroup(self, documents: Mapping[str, Sequence[str | None]]) -> dict[str, list[Entry]]:
        """Return the entries of each document in the clean set, in their old order.

        `documents` has the image of each entry. A new split pools the documents that differ only
        in the name of their split, and deals their entries out anew.
        """
        if not self.splits:
            return {
                document: [(document, at) for at, image in enumerate(images) if image in self.names]
                for document, images in documents.items()
            }
        entries = defaultdict(list)
        origins: dict[tuple[str, str], str] = {}  # An image may be in several pooled documents.
        for document, images in documents.items():
            for number, image in enumerate(images):
                if image is None or image not in self.names:
                    continue
                targets = [self.destination(document, image)]
                both = with_split_word(document, TRAINVAL)
                if both in documents and role_in(both) and self.splits[image] in (TRAIN, VAL):
                    targets.append(both)
                for target in targets:
                    if origins.setdefault((target, image), document) == document:
                        entries[target].append((document, number))
        return dict(entries)

    def path(self, reference: Reference, target: str, from_document: bool = False) -> str:
        """Return a reference as the `target` document of the clean set must write it.

        One that must be written anew starts from its old folder or, with `from_document`, from
        that of the document.
        """
        name = self.names.get(reference.name, reference.name)
        if reference.is_exact and name == reference.name and not self.splits:
            return reference.text
        base = self.moved(reference.base, self.images.get(reference.name, ""))
        if self.is_list and self.splits:
            base = ""  # The pooled images of one document lie in several folders of the source.
        elif from_document and not reference.is_exact:
            return "./" + self._spelt(relative(name, dirname(target)), reference)
        path = self._spelt(relative(name, base), reference)
        if not reference.is_exact:
            return path
        if path == self._spelt(relative(reference.name, reference.base), reference):
            return reference.text
        return f"./{path}" if reference.text.startswith("./") and not self.is_list else path

    @staticmethod
    def _spelt(path: str, reference: Reference) -> str:
        return stem_of(path) if reference.is_stem else path


def own_words(splits: Sequence[str]) -> dict[str, str]:
    """Return the word that these names of splits have for each, such as `valid` for VAL."""
    found = filter(None, map(split_word_in, splits))
    words = {role_of(match[0]): match[0] for match in found}
    return {split: word for split, word in words.items() if word.lower() != "test-dev"}


def _with_a_split(document: str) -> str:
    return re.sub(r"(\.[^./]*)?$", rf"_{TRAIN}\1", document, count=1)
