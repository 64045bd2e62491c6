"""YOLO: a text file for each image, in `labels/` or beside it, and often a `data.yaml`.

A line has a class's number and then shares of the image's sides: a box's centre and size, with any
key points after them, or the corners of an outline.
"""

import math
import re
from collections.abc import Collection
from functools import cached_property
from posixpath import dirname, join

from rkm.io.layouts.base import UNPARSABLE, Annotation, Layout, Shape
from rkm.io.layouts.placement import Placement
from rkm.io.layouts.tree import Counterparts, shared_depth, spread_sample
from rkm.io.layouts.yolo_settings import (
    USUAL_NAMES,
    Settings,
    darknet_files,
    find_settings,
    with_new_splits,
)

SAMPLE = 20  # This many files of a folder show whether it is in this layout.
CLASS_NUMBER = re.compile(r"^\s*(\d{1,5})[.\s]", re.MULTILINE)
ROBOFLOW_NAME = re.compile(r"\.rf\.[0-9a-f]{32}\.")


class Yolo(Layout):
    TITLE = "YOLO"
    HAS_BOXES = True
    EXPECTED = "label file"

    def find(self, is_chosen: bool) -> None:
        self._settings = find_settings(self.tree)
        lists = {name for each in self._settings for name in each.lists}
        texts = [name for name in self.tree.ending_in(".txt") if name not in lists]
        for group in self.tree.counterparts(texts):
            if self._are_labels(group, is_chosen):
                is_apart = bool(group.folder)
                orphans = [name for name in group.orphans if is_apart or self._is_label_file(name)]
                self.add_files(group._replace(orphans=orphans))
        for each in reversed(self._settings):
            self.settings.append(each.name)
            self.documents |= {name: file.images for name, file in each.lists.items()}
            self.splits |= each.splits
            self.image_folders |= each.folders
            self.notes += each.notes
        if self.files:
            darknet = self.tree.ending_in(".data")
            self.settings += [x for x in darknet if "classes" in self.tree.start_of(x)]
            self.caches = self.tree.ending_in(".cache", ".cache3")

    @cached_property
    def annotated(self) -> Collection[str]:
        return self.files.keys()  # A name in a list is no annotation.

    def lacks(self, image: str, min_share: float) -> bool:
        # YOLO reads no file as no objects, so that is a fault only where empty files say so.
        return super().lacks(image, min_share) and self._has_empty_files

    @cached_property
    def _has_empty_files(self) -> bool:
        """Whether an image without objects gets an empty file, as it always does from Roboflow."""
        names = (name for files in self.files.values() for name in files)
        return any(ROBOFLOW_NAME.search(x) or not self.tree.start_of(x, 8).strip() for x in names)

    def read(self, image: str, annotation: Annotation) -> None:
        settings = self._settings_of(image)
        classes = settings.classes if settings else self._class_list
        for name in self.files.get(image, ()):
            try:
                lines = self.tree.read_text(name, "replace").splitlines()
            except OSError as error:
                annotation.add_fault(UNPARSABLE, f"{name}: {error.strerror}")
                continue
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                place = f"{name}, line {number}"
                shape = _shape(line, settings.n_pose_values if settings else None)
                if not shape:
                    annotation.add_fault(UNPARSABLE, f"{place} is no class and coordinates")
                    continue
                is_known = shape.label in classes if classes else shape.label.isdecimal()
                label = classes.get(shape.label, shape.label)
                annotation.add_shape(shape._replace(label=label), place, is_known)

    def export(self, placement: Placement) -> dict[str, bytes]:
        contents: dict[str, bytes] = {}
        for each in self._settings:
            contents |= each.export(placement, len(self._settings) == 1)
        if placement.is_list:
            return contents
        if placement.splits and not self._settings:
            names = dict(enumerate(self._class_list.values() or map(str, range(self._n_classes()))))
            name = join(placement.home, USUAL_NAMES[0])
            contents |= with_new_splits(name, {"names": names}, placement, placement.splits)
        for name in self.settings:
            if name.endswith(".data"):
                contents |= darknet_files(self.tree, name, placement)
        return contents

    def _n_classes(self) -> int:
        """Return one more than the highest class's number in any file."""
        texts = (self.tree.start_of(x, -1) for files in self.files.values() for x in files)
        numbers = (int(number) for text in texts for number in CLASS_NUMBER.findall(text))
        return 1 + max(numbers, default=0)

    def _are_labels(self, group: Counterparts, is_chosen: bool) -> bool:
        is_named = group.folder.lower() == "labels"
        if (is_chosen or self._settings) and is_named:
            return True
        sample = spread_sample(list(group.images), SAMPLE)
        filled = [name for name in sample if self.tree.start_of(name).strip()]
        if not filled:
            return is_named or is_chosen or bool(self._settings)
        return 2 * sum(map(self._is_label_file, filled)) >= len(filled) or (
            is_chosen and not group.folder
        )

    def _is_label_file(self, name: str) -> bool:
        """Return whether the file is empty, or starts with a class and four shares."""
        start = self.tree.start_of(name).strip()
        numbers = _numbers(start.partition("\n")[0].rstrip("e-"))  # The line may be cut short.
        return not start or (
            len(numbers) > 4 and numbers[0].is_integer() and min(numbers[1:5]) <= 1
        )

    def _settings_of(self, image: str) -> Settings | None:
        return max(self._settings, key=lambda x: shared_depth(dirname(x.name), image), default=None)

    @cached_property
    def _class_list(self) -> dict[str, str]:
        near = next(iter(self.files.values()), [""])[0]
        return {str(at): name for at, name in enumerate(self.tree.class_list(near) or ())}


def _numbers(line: str) -> list[float]:
    try:
        numbers = list(map(float, line.split()))
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _shape(line: str, n_pose_values: int | None) -> Shape | None:
    """Return a line's object, with its class's number for a label.

    `n_pose_values` is how many numbers the key points take, or None if no `data.yaml` says so.
    """
    category, *values = _numbers(line) or [0]
    label, extra = f"{category:g}", len(values) - 4
    is_outline = extra >= 2 and extra % 2 == 0 and not n_pose_values
    # A key point has three numbers, of which the last is 2 if it can be seen.
    may_be_pose = n_pose_values is None and extra > 0 and extra % 3 == 0
    if is_outline and not (may_be_pose and set(values[6::3]) <= {0, 1, 2}):
        xs, ys = values[::2], values[1::2]
        return Shape(label, (min(xs), min(ys), max(xs), max(ys)), [values])
    # A detector's confidence may follow its box.
    if not (may_be_pose or extra in ((n_pose_values,) if n_pose_values else (0, 1))):
        return None
    x, y, width, height = values[:4]
    return Shape(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
