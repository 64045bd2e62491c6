"""COCO: a JSON file with the lists `images`, `annotations` and `categories`.

Objects, key points, captions and panoptic segments all have this form, and a set may have a file
of each kind for each split.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from posixpath import basename
from typing import Any

from rkm.io.layouts.base import UNPARSABLE, Annotation, Layout, Shape, Size
from rkm.io.layouts.placement import Entry, Placement
from rkm.io.layouts.references import Finder, Reference, is_local
from rkm.io.layouts.tree import stem_of
from rkm.utils.errors import RKMError

Json = dict[str, Any]
# A file that is no valid JSON is taken for this layout if its name or its text has one of these.
LIKELY_NAME = re.compile(r"instances|annotations?\b[^/]*$|coco[^/]*$", re.IGNORECASE)
LIKELY_TEXT = re.compile(rb'"(file_name|image_id|categories)"\s*:')
WEB_ADDRESS = re.compile(r"(https?|s3|gs)://")


@dataclass
class _Document:
    content: Json
    references: list[Reference | None]  # one for each of its `images`

    @cached_property
    def annotations_by_image(self) -> dict[object, list[Json]]:
        by_image = defaultdict(list)
        for annotation in self.content.get("annotations") or ():
            by_image[annotation["image_id"]].append(annotation)
        return dict(by_image)

    @cached_property
    def categories(self) -> dict[object, str]:
        listed = self.content.get("categories") or ()
        return {each["id"]: str(each.get("name", each["id"])) for each in listed}


class Coco(Layout):
    TITLE = "COCO"
    HAS_BOXES = True
    EXPECTED = "entry in the COCO file"

    def find(self, is_chosen: bool) -> None:
        self._documents: dict[str, _Document] = {}
        finder = None
        for name in self.tree.ending_in(".json"):
            content = None if self.tree.images_of(name) else self._parse(name)
            if content is None:
                continue
            finder = finder or Finder(self.tree, self.tree.images)
            # LVIS names its images by their web addresses alone.
            paths = [x.get("file_name") or x["coco_url"] for x in content["images"]]
            document = _Document(content, finder.resolve(paths, name))
            self._documents[name] = document
            self.documents[name] = [each and each.name for each in document.references]
            self.image_folders |= {each.base for each in document.references if each}
            ids = {image["id"] for image in content["images"]}
            if not document.annotations_by_image:
                self.unlabelled.update(filter(None, self.documents[name]))
            for image_id, annotations in document.annotations_by_image.items():
                if image_id not in ids:
                    self.unmatched += [f"image_id {image_id!r} in {name}"] * len(annotations)
        for name, document in self._documents.items():
            if document.annotations_by_image:
                self.unlabelled.difference_update(self.documents[name])

    def read(self, image: str, annotation: Annotation) -> None:
        boxes: set[object] = set()  # A file of key points repeats the boxes of that of objects.
        for name, number in self.entries.get(image, ()):
            document = self._documents[name]
            record = document.content["images"][number]
            size = annotation.size
            recorded = _numbers([record.get("width"), record.get("height")])
            if recorded:
                size = annotation.check_size(recorded, f"{name}, image {record['id']}")
            earlier = set(boxes)
            for each in document.annotations_by_image.get(record["id"], ()):
                if isinstance(each.get("caption"), str):
                    annotation.caption = annotation.caption or each["caption"]
                segments = each.get("segments_info")
                for part in segments if isinstance(segments, list) else [each]:
                    if (
                        isinstance(part, dict)
                        and "bbox" in part
                        and str(part["bbox"]) not in earlier
                    ):
                        boxes.add(str(part["bbox"]))
                        place = f"{name}, annotation {part.get('id', 'without id')}"
                        _add_object(part, place, document, size, annotation)

    def export(self, placement: Placement) -> dict[str, bytes]:
        return {
            target: json.dumps(self._filtered(target, entries, placement)).encode()
            for target, entries in placement.regroup(self.documents).items()
        }

    def _parse(self, name: str) -> Json | None:
        """Return a file's content if it is in this layout, and check what the layout relies on."""
        is_likely = bool(LIKELY_NAME.search(name))
        try:
            text = self.tree.read_bytes(name)
            is_likely = is_likely or bool(LIKELY_TEXT.search(text))
            content = json.loads(text) if is_likely else None
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and b'"images"' not in text:
                return None  # It is JSON Lines under another name.
            cause = f"line {error.lineno}, column {error.colno} is no JSON ({error.msg})"
            raise self.tree.broken(name, cause) from None
        except (OSError, ValueError, RecursionError) as error:
            if not is_likely:
                return None
            raise self.tree.broken(name, getattr(error, "strerror", None) or str(error)) from None
        if not isinstance(content, dict):
            return None
        if "images" not in content or not ("annotations" in content or b'"file_name"' in text):
            return None
        fault = next(_structural_faults(content), None)
        if fault:
            raise self.tree.broken(name, fault)
        return content

    def _filtered(self, target: str, entries: list[Entry], placement: Placement) -> Json:
        """Return one file of the clean set. Its ids change only where pooled files share them."""
        numbers: dict[str, list[int]] = defaultdict(list, {} if entries else {target: []})
        for name, number in entries:
            numbers[name].append(number)
        names = sorted(numbers, key=lambda name: name != target)
        content = dict(self._documents[names[0]].content)
        images: list[Json] = []
        annotations: list[Json] = []
        for name in names:
            document = self._documents[name]
            records = [_exported(document, number, target, placement) for number in numbers[name]]
            ids = {record["id"] for record in records}
            own = [x for x in document.content.get("annotations") or () if x["image_id"] in ids]
            own = _with_renamed_masks(own, document, numbers[name], placement)
            new_ids = _free_ids(records, images)
            images += [_with_id(x, "id", new_ids) for x in records]
            own = [_with_id(x, "image_id", new_ids) for x in own]
            new_ids = _free_ids(own, annotations)
            annotations += [_with_id(x, "id", new_ids) for x in own]
            if name != names[0]:
                content["categories"] = _merged_categories(content, document, names[0], name)
        has_annotations = annotations or content.get("annotations")
        return (
            content | {"images": images} | ({"annotations": annotations} if has_annotations else {})
        )


def _structural_faults(content: Json) -> Iterator[str]:
    needed = {"images": "id", "annotations": "image_id", "categories": "id"}
    for key, field in needed.items():
        records = content.get(key) or []
        if not isinstance(records, list):
            yield f"{key} is no list"
        for number, record in enumerate(records):
            if not (isinstance(record, dict) and isinstance(record.get(field), int | float | str)):
                yield f"{key}[{number}] has no {field}"
    if not isinstance(content["images"], list):
        yield "images is no list"
    ids = set()
    for number, image in enumerate(content["images"]):
        if not isinstance(image.get("file_name") or image.get("coco_url"), str):
            yield f"images[{number}] has no file_name"
        if image["id"] in ids:
            yield f"images[{number}] has the id {image['id']!r}, as an earlier image does"
        ids.add(image["id"])
    texts = set(map(str, ids))
    for number, each in enumerate(content.get("annotations") or ()):
        if each["image_id"] not in ids and str(each["image_id"]) in texts:
            yield f"annotations[{number}] and its image have one id in text and one as a number"


def _add_object(
    record: Json, place: str, document: _Document, size: Size, annotation: Annotation
) -> None:
    numbers = _numbers(record["bbox"])
    if len(numbers) != 4:
        if record["bbox"] or not record.get("segmentation"):
            annotation.add_fault(UNPARSABLE, f"{place} has no bbox of four numbers")
        return
    left, top, width, height = (value / side for value, side in zip(numbers, size * 2, strict=True))
    category = record.get("category_id")
    label = document.categories.get(category) if isinstance(category, int | float | str) else None
    segmentation = record.get("segmentation")
    outlines = [
        [value / size[at % 2] for at, value in enumerate(_numbers(outline))]
        for outline in (segmentation if isinstance(segmentation, list) else ())
    ]
    shape = Shape(
        str(category) if label is None else label,
        (left, top, left + width, top + height),
        outlines,
        segmentation if isinstance(segmentation, dict) else None,
    )
    annotation.add_shape(shape, place, label is not None)


def _numbers(values: object) -> list[float]:
    """Return a list's numbers, or nothing unless they all are finite ones."""
    try:
        numbers = list(map(float, values)) if isinstance(values, list) else []
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _exported(document: _Document, number: int, target: str, placement: Placement) -> Json:
    """Return an image's record with its paths, such as an editor's `path`, in the clean set."""
    record, reference = dict(document.content["images"][number]), document.references[number]
    assert reference
    path = placement.path(reference, target)
    for key, value in record.items():
        names_the_image = isinstance(value, str) and value.endswith(basename(reference.name))
        if names_the_image and not (is_local(value) or WEB_ADDRESS.match(value)):
            record[key] = path
    return record | {"file_name": path} if "file_name" in record else record


def _with_renamed_masks(
    annotations: list[Json], document: _Document, numbers: list[int], placement: Placement
) -> list[Json]:
    """Return the annotations, of which a panoptic one names a mask that has its image's stem."""
    stems = {}
    for number in numbers:
        reference = document.references[number]
        assert reference
        old, new = (stem_of(basename(x)) for x in (reference.name, placement.names[reference.name]))
        if old != new:
            stems[document.content["images"][number]["id"]] = old, new
    return [
        each | {"file_name": each["file_name"].replace(*stems[each["image_id"]], 1)}
        if each["image_id"] in stems and isinstance(each.get("file_name"), str)
        else each
        for each in annotations
    ]


def _free_ids(records: list[Json], earlier: list[Json]) -> dict[object, object]:
    """Return a new id for each of the records' that an earlier record has too."""
    taken = {record.get("id") for record in earlier} - {None}
    clashing = [record["id"] for record in records if taken and record.get("id") in taken]
    if not clashing:
        return {}
    taken.update(record.get("id") for record in records)
    free = (number for number in count(1) if number not in taken and str(number) not in taken)
    return {old: type(old)(new) for old, new in zip(clashing, free, strict=False)}


def _with_id(record: Json, key: str, new_ids: dict[object, object]) -> Json:
    return (
        record | {key: new_ids[record[key]]} if new_ids and record.get(key) in new_ids else record
    )


def _merged_categories(content: Json, other: _Document, *names: str) -> list[Json]:
    merged = {each["id"]: each for each in content.get("categories") or ()}
    for each in other.content.get("categories") or ():
        known = merged.setdefault(each["id"], each)
        if known.get("name") != each.get("name"):
            raise RKMError(
                f"A new split would merge {' and '.join(names)}, but the category {each['id']!r} "
                f"is {known.get('name')!r} in one and {each.get('name')!r} in the other. Number "
                "their categories alike."
            )
    return list(merged.values())
