"""Lists and tables that name many images, such as `ImageSets/Main/train.txt` or `captions.csv`."""

import re
from collections import defaultdict
from functools import cached_property
from posixpath import basename, dirname

from rkm.io.layouts.base import Annotation, Layout
from rkm.io.layouts.placement import Placement
from rkm.io.layouts.records import IMAGE_NAME, RecordFile, export_records, open_records
from rkm.io.layouts.references import AmbiguousError, Finder
from rkm.io.layouts.tree import CLASS_LISTS, TERMS
from rkm.io.layouts.words import TEST, family_of, role_in

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".lst", ".list")
# The tables that rkm writes name images too, and may have been saved among them.
OWN_TABLE = re.compile(r'"?path"?[,;\t]"?(score"?[,;\t]"?flagged|decision|why"?[,;\t]"?reason)')
IMAGE_SETS = re.compile(r"(^|/)ImageSets/.*\.txt$")
# Only a list of a split, or a column such as `image_id`, names images by short numbers.
MIN_STEM_LENGTH = 5
ID_HEADING = re.compile("image|img|file|photo")


class RecordLayout(Layout):
    """A layout whose documents are files of records."""

    records: dict[str, RecordFile]

    def add_records(self, file: RecordFile) -> None:
        self.records[file.name] = file
        self.documents[file.name] = file.images
        self.splits |= file.splits()

    def add_further_files(self) -> None:
        """Take the files that a record names besides its image, such as a mask, for its own.

        Those among the images are images too, as in a list of pairs.
        """
        images = {image for each in self.documents.values() for image in each if image}
        folders, unclaimed = set(map(dirname, images)), {*self.tree.images, *self.tree.others}
        for file in self.records.values():
            for image, *references in zip(*file.references.values(), strict=True):
                names = {each.name for each in references if each} & unclaimed - images
                further = sorted(x for x in names if self.EXPECTED or dirname(x) not in folders)
                if image and further:
                    self.files.setdefault(image.name, []).extend(further)
                elif not image:
                    self.orphans += further
        self.tree = self.tree.without(self.claimed())

    def read(self, image: str, annotation: Annotation) -> None:
        for document, number in self.entries.get(image, ()):
            annotation.caption = annotation.caption or self.records[document].caption(number)

    def export(self, placement: Placement) -> dict[str, bytes]:
        return export_records(self.records, placement)


class Lists(RecordLayout):
    """Any text file in which most records name an image of the set."""

    TITLE = "lists of images"

    def find(self, is_chosen: bool) -> None:
        self.records = {}
        for name in self.tree.ending_in(*SUFFIXES):
            # A part of Pascal VOC often comes with the lists of the whole.
            is_certain = bool(IMAGE_SETS.search(name))
            if not (is_certain or self._may_be_a_list(name)):
                continue
            file = open_records(self.tree, name)
            try:
                file.resolve(self._finders(file) or ({"0": self._by_stem} if is_certain else {}))
            except AmbiguousError as error:
                self.notes.append(f"{error} Until then it is not filtered.")
                continue
            if any(file.images):
                self.add_records(file)
        if self.records:
            self.add_further_files()
        self._find_unlabelled()

    def _find_unlabelled(self) -> None:
        """A competition's `test.csv` has the columns of its `train.csv`, less the labels."""
        headings = defaultdict(set)
        for name, file in self.records.items():
            headings[family_of(name)].update(file.headings)
        for name, file in self.records.items():
            if role_in(name) == TEST and set(file.headings) < headings[family_of(name)]:
                self.unlabelled.update(filter(None, file.images))

    def _may_be_a_list(self, name: str) -> bool:
        """Tell from its name and its start whether a file is worth reading whole."""
        is_sidecar = not role_in(basename(name)) and self.tree.images_of(name)
        if is_sidecar or TERMS.fullmatch(basename(name).lower()):
            return False
        start = self.tree.start_of(name)
        words = {*re.split(r'[\r\n,;|\t"#]+', start), *start.split()}
        has_image = any(IMAGE_NAME.match(word) or self._by_stem.knows(word) for word in words)
        return has_image and not OWN_TABLE.match(start)

    def _finders(self, file: RecordFile) -> dict[str, Finder]:
        """Return the index in which to look up each field that names files, the image's first."""
        sample = file.sample()
        named = [
            key
            for key, values in sample.items()
            if 2 * sum(map(bool, map(IMAGE_NAME.match, values))) >= len(values)
        ]
        images = [key for key in named if any(map(self._by_name.knows, sample[key]))]
        if images:
            return dict.fromkeys((images[0], *named), self._any_file) | {images[0]: self._by_name}
        if basename(file.name).lower() in CLASS_LISTS and not file.headings:
            return {}
        for key, values in sample.items():
            known = [value for value in values if self._by_stem.knows(value)]
            is_likely = role_in(file.name) or ID_HEADING.search(key)
            is_plain = all(len(value) >= MIN_STEM_LENGTH for value in known)
            is_later_word = key != "0" and not file.headings
            if not is_later_word and 2 * len(known) >= len(values) and (is_likely or is_plain):
                return {key: self._by_stem}
        return {}

    @cached_property
    def _by_name(self) -> Finder:
        return Finder(self.tree, self.tree.images)

    @cached_property
    def _by_stem(self) -> Finder:
        return Finder(self.tree, self.tree.images, by_stem=True)

    @cached_property
    def _any_file(self) -> Finder:
        return Finder(self.tree, self.tree.files)
