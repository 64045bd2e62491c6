"""Text files with a record for each image: lists, CSV tables and JSON Lines.

A record keeps its text. It is only written anew if one of its fields has to change.
"""

import csv
import io
import json
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from rkm.io.layouts.placement import Placement
from rkm.io.layouts.references import Finder, Reference
from rkm.io.layouts.tree import Tree, spread_sample, stem_of
from rkm.io.layouts.words import role_in
from rkm.io.names import folded
from rkm.io.tables import END, as_heading
from rkm.utils.errors import RKMError

SAMPLE = 100  # This many records show which fields name files.
DELIMITERS = ",;\t|"
_SUFFIX = r"\.(?:jpe?g|png|bmp|gif|tiff?|webp|avif|heic|jp2|p[bgp]m)"
IMAGE_NAME = re.compile(rf".+{_SUFFIX}\s*\Z", re.IGNORECASE)
NAME_IN_A_ROW = re.compile(rf"{_SUFFIX}\s*([{DELIMITERS}\"]|$)", re.IGNORECASE)
WORD = re.compile(r"[^\s,;#|]+")
NAME_WITH_SPACES = re.compile(
    rf"[^\s,;#|].{{0,1000}}?{_SUFFIX}(?![^\s,;#|])|{WORD.pattern}", re.IGNORECASE
)
CLASS_HEADING = re.compile(r"label|class|target|categor|^[1-3]$")
CAPTIONS = ("caption", "text", "prompt", "description")

ClassCodes = dict[str, dict[str, str]]  # by field and then by class, such as "3" for "dog"


class RecordFile(ABC):
    """A file's records, and the files of the set that they name."""

    def __init__(self, tree: Tree, name: str) -> None:
        self.tree = tree
        self.name = name
        self.head = ""  # all that comes before the first record
        self.tail = ""  # the later lines that are no records
        self.headings: list[str] = []
        self.records: list[str] = []  # each with its line ending
        self.references: dict[str, list[Reference | None]] = {}  # by field; the image's come first
        try:
            text = tree.read_text(name)
        except (OSError, UnicodeError) as error:
            raise tree.broken(name, getattr(error, "strerror", None) or str(error)) from error
        ending = "\r\n" if "\r\n" in text else "\n"
        self.split_into_records(text if text.endswith(("\n", "\r")) else text + ending)

    @abstractmethod
    def split_into_records(self, text: str) -> None: ...

    @abstractmethod
    def fields(self, record: str) -> dict[str, Any]:
        """Return a record's values by their lower-case headings."""

    @abstractmethod
    def rewritten(self, record: str, changes: Mapping[str, str]) -> str: ...

    @property
    def images(self) -> list[str | None]:
        """The image of each record, or None where the set lacks it."""
        references = next(iter(self.references.values()), [])
        return [reference and reference.name for reference in references]

    def sample(self) -> dict[str, list[str]]:
        """Return some of each field's values."""
        rows = list(map(self.fields, spread_sample(self.records, SAMPLE)))
        keys = dict.fromkeys(key for row in rows for key in row)
        return {key: [_text(row.get(key)) for row in rows] for key in keys}

    def resolve(self, finders: Mapping[str, Finder]) -> None:
        """Find the files that these fields name. The first field is the image's."""
        rows = [[_text(row.get(key)) for key in finders] for row in map(self.fields, self.records)]
        for column, (key, finder) in enumerate(finders.items()):
            self.references[key] = finder.resolve([row[column] for row in rows], self.name)

    def caption(self, number: int) -> str:
        row = self.fields(self.records[number])
        return next((row[key] for key in CAPTIONS if isinstance(row.get(key), str)), "")

    def class_codes(self, labels: Mapping[str, str]) -> ClassCodes:
        """Return what each field writes for each class, where the two go together one to one."""
        pairs: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for image, record in zip(self.images, self.records, strict=True):
            for key, value in self._class_fields(record).items():
                if image and labels.get(image):
                    pairs[key][labels[image], value] += 1
        codes = {}
        for key, counts in pairs.items():
            classes, values = map(set, zip(*counts, strict=True))
            # With one record to a class, any field that varies would pass.
            if 1 < len(classes) == len(values) == len(counts) <= counts.total() / 2:
                codes[key] = dict(counts.keys())
        return codes

    def _class_fields(self, record: str) -> dict[str, str]:
        """Return the record's fields that may give its image's class."""
        return {
            key: _text(value).strip()
            for key, value in self.fields(record).items()
            if key not in self.references and CLASS_HEADING.search(key)
        }

    def exported(self, number: int, target: str, placement: Placement, codes: ClassCodes) -> str:
        """Return a record as the clean set's `target` file has it."""
        changes = {}
        references = {key: each[number] for key, each in self.references.items()}
        for key, reference in references.items():
            if reference and (reference.name in placement.names or placement.is_list):
                path = placement.path(reference, target, from_document=True)
                if path != reference.text:
                    changes[key] = path.removeprefix("./") if self.headings else path
        record = self.records[number]
        image = next(iter(references.values()))
        assert image
        if image.name in placement.relabelled:
            old, new = placement.relabelled[image.name]
            for key, value in self._class_fields(record).items():
                if old and value == old:
                    changes[key] = new
                elif new in codes.get(key, ()):
                    changes[key] = codes[key][new]
                else:
                    placement.with_old_labels.add(target)
        if placement.splits and role_in(_text(self.fields(record).get("split"))):
            changes["split"] = placement.word(placement.splits[image.name])
        return self.rewritten(record, changes) if changes else record

    def exported_images(self, placement: Placement) -> list[str | None]:
        """Return `images`, with None for a record that also names an image that is left out."""
        images = self.images
        for references in list(self.references.values())[1:]:
            pairs = zip(images, references, strict=True)
            images = [None if x and x.name in placement.left_out else image for image, x in pairs]
        return images

    def splits(self) -> dict[str, str]:
        """Return each image's split, if a field named `split` gives it."""
        if "split" not in self.headings:
            return {}
        given = (_text(self.fields(record).get("split")).strip() for record in self.records)
        pairs = zip(self.images, given, strict=True)
        return {image: split for image, split in pairs if image and role_in(split)}


class Lines(RecordFile):
    """A line for each image, with its name among the first words. Its mask's name may follow."""

    def split_into_records(self, text: str) -> None:
        lines = [line for line in io.StringIO(text, newline="") if line.strip()]
        sample = spread_sample(lines, SAMPLE)
        starts = (found[0] for found in map(NAME_WITH_SPACES.match, sample) if found)
        spaced = [start for start in starts if len(start.split()) > 1]
        # `10 cats/a.jpg` may be a path, or an id and a path.
        self._pattern = NAME_WITH_SPACES if any(map(self._is_a_path, spaced)) else WORD
        has_suffixes = any(map(self._names_an_image, sample))
        is_record = self._names_an_image if has_suffixes else lambda line: line[0] != "#"
        for line in lines:
            if is_record(line):
                self.records.append(line)
            elif self.records:
                self.tail += line
            else:
                self.head += line
        if 2 * len(self.records) < len(lines):  # It is prose, or has several lines for an image.
            self.records = []

    def fields(self, record: str) -> dict[str, Any]:
        return {key: found[0] for key, found in self._fields(record)}

    def rewritten(self, record: str, changes: Mapping[str, str]) -> str:
        for key, found in reversed([*self._fields(record)]):
            record = record[: found.start()] + changes.get(key, found[0]) + record[found.end() :]
        return record

    def caption(self, number: int) -> str:
        if not re.search("caption|token", self.name, re.IGNORECASE):
            return ""
        _, name = next(self._fields(self.records[number]))
        return re.sub(r"^(#\d+)?[\s,;|]*", "", name.string[name.end() :]).strip().strip('"')

    def _is_a_path(self, text: str) -> bool:
        first, *folders = folded(text.replace("\\", "/")).split("/")
        is_known = first in self.tree.by_part or stem_of(first) in self.tree.by_stem
        return is_known or (bool(folders) and len(first.split()) < 2)

    def _names_an_image(self, line: str) -> bool:
        return any(map(IMAGE_NAME.match, self.fields(line).values()))

    def _fields(self, record: str) -> Iterator[tuple[str, re.Match[str]]]:
        return zip("0123", self._pattern.finditer(record), strict=False)


class Table(RecordFile):
    """A CSV table, whose header may stand below a title."""

    def split_into_records(self, text: str) -> None:
        lines = list(io.StringIO(text, newline=""))
        # A separator is in nearly every line, and before any in a caption.
        firsts = [re.search(f"[{DELIMITERS}]", x) for x in spread_sample(lines, SAMPLE)]
        found = [first[0] if first else "," for first in firsts]
        self.delimiter = max(DELIMITERS, key=found.count)
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a mask.
        reader = csv.reader([*lines, END], delimiter=self.delimiter, skipinitialspace=True)
        has_suffixes = any(map(NAME_IN_A_ROW.search, spread_sample(lines, SAMPLE)))
        start, header = 0, None
        for cells in reader:
            if cells == [END]:
                break
            if reader.line_num > len(lines):
                cause = f"a quotation mark in line {start + 1} is never closed"
                raise self.tree.broken(self.name, cause)
            record = "".join(lines[start : reader.line_num])
            start = reader.line_num
            if not _count(cells):
                continue
            # The header is the last row before the first image or, among bare ids, the widest.
            may_be_header = has_suffixes or header is None or _count(cells) > _count(header)
            if may_be_header and not (self.records or any(map(IMAGE_NAME.match, cells))):
                self.head, header = self.head + record, cells
            else:
                self.records.append(record)
        self.headings = list(map(as_heading, header or []))

    def fields(self, record: str) -> dict[str, Any]:
        cells = next(csv.reader([record], delimiter=self.delimiter, skipinitialspace=True))
        row: dict[str, Any] = {}
        for at, (heading, cell) in enumerate(zip_longest(self.headings[: len(cells)], cells)):
            row[heading if heading and heading not in row else f"column {at}"] = cell
        return row

    def rewritten(self, record: str, changes: Mapping[str, str]) -> str:
        text = io.StringIO()
        ending = "\r\n" if record.endswith("\r\n") else "\n"
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator=ending)
        writer.writerow({**self.fields(record), **changes}.values())
        return text.getvalue()


class JsonLines(RecordFile):
    """A JSON object in each line."""

    def split_into_records(self, text: str) -> None:
        for number, line in enumerate(io.StringIO(text, newline=""), 1):
            if not line.strip():
                continue
            try:
                is_object = isinstance(json.loads(line), dict)
            except (ValueError, RecursionError) as error:
                cause = f"line {number} is no JSON ({getattr(error, 'msg', error)})"
                raise self.tree.broken(self.name, cause) from None
            if not is_object:
                raise self.tree.broken(self.name, f"line {number} is no JSON object")
            self.records.append(line)
        self.headings = list(self.sample())

    def fields(self, record: str) -> dict[str, Any]:
        return json.loads(record)

    def rewritten(self, record: str, changes: Mapping[str, str]) -> str:
        row = self.fields(record)
        for key, value in changes.items():
            # A class that was a number stays one, since a column has one type.
            row[key] = int(value) if isinstance(row[key], int) and value.isdecimal() else value
        return json.dumps(row) + "\n"


def open_records(tree: Tree, name: str) -> RecordFile:
    """Read a file in the format that its suffix names."""
    suffix = name.lower().rpartition(".")[2]
    return {"csv": Table, "tsv": Table, "jsonl": JsonLines}.get(suffix, Lines)(tree, name)


def export_records(files: Mapping[str, RecordFile], placement: Placement) -> dict[str, bytes]:
    """Return the files with only the records of the exported images, by their new names."""
    contents = {}
    codes = {
        name: file.class_codes(placement.labels) if placement.relabelled else {}
        for name, file in files.items()
    }
    regrouped = placement.regroup(
        {name: file.exported_images(placement) for name, file in files.items()}
    )
    for target, entries in regrouped.items():
        first, *others = [files[name] for name in dict(entries)] or [files[target]]
        for other in others:
            if isinstance(first, Table) and other.headings != first.headings:
                raise RKMError(
                    f"A new split would merge {first.name} and {other.name}, whose columns "
                    "differ. Give them the same ones, or move one of them out of the set."
                )
        records = (files[name].exported(at, target, placement, codes[name]) for name, at in entries)
        contents[target] = "".join([first.head, *records, first.tail]).encode(
            errors="surrogateescape"
        )
    return contents


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _count(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
