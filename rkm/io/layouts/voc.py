"""Pascal VOC: an XML file for each image. The lists in `ImageSets/` are read by `lists`."""

import math
import re
from functools import cached_property
from posixpath import basename, dirname, join
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from rkm.io.layouts.base import UNPARSABLE, Annotation, Layout, Shape
from rkm.io.layouts.placement import Placement
from rkm.io.layouts.references import is_local, relative
from rkm.io.layouts.tree import spread_sample, stem_of
from rkm.io.layouts.words import TRAIN, TRAINVAL, UNASSIGNED, VAL

SAMPLE = 20  # This many files of a folder show whether it is in this layout.
IMAGE_FOLDER = re.compile(r"(|.*/)JPEGImages(?=/)", re.IGNORECASE)
CLASS_LIST = re.compile(r"ImageSets/Main/(.+)_(train|val|trainval|test)\.txt$")
OBJECT_NAME = re.compile(r"<object>\s*<name>([^<]*)")
CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Editors write the image's absolute path into the first two of these.
NAME_ELEMENT = re.compile(rb"<(path|folder|filename)>([^<]*)</\1>")


class Voc(Layout):
    TITLE = "Pascal VOC"
    HAS_BOXES = True
    EXPECTED = "XML file"

    def find(self, is_chosen: bool) -> None:
        for group in self.tree.counterparts(self.tree.ending_in(".xml")):
            starts = map(self.tree.start_of, spread_sample(list(group.images), SAMPLE))
            if is_chosen or any(re.search(r"<annotation[\s>]", start) for start in starts):
                self.add_files(group)
        self.image_folders = {found[0] for found in map(IMAGE_FOLDER.match, self.files) if found}
        self.splits_by_lists = bool(self.image_folders)

    def read(self, image: str, annotation: Annotation) -> None:
        for name in self.files.get(image, ()):
            try:
                self._add_objects(fromstring(self.tree.read_bytes(name)), name, annotation)
            except DefusedXmlException:
                annotation.add_fault(UNPARSABLE, f"{name} declares entities, which are not read")
            except OSError as error:
                annotation.add_fault(UNPARSABLE, f"{name}: {error.strerror}")
            except (ParseError, ValueError, LookupError) as error:
                annotation.add_fault(UNPARSABLE, f"{name}: {error}")

    def export(self, placement: Placement) -> dict[str, bytes]:
        contents = self._split_lists(placement) if placement.splits else {}
        own = self.claimed()
        for name, image in placement.images.items():
            if name in own:
                content = self.tree.read_bytes(name)
                rewritten = _with_paths(content, image, placement.names[image])
                if rewritten != content:
                    contents[placement.names[name]] = rewritten
        return contents

    def _add_objects(self, root: Element, name: str, annotation: Annotation) -> None:
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, and not <annotation>")
        width, height = annotation.size
        size = root.find("size")
        if size is not None:
            recorded = [_number(size, side, "<size>") for side in ("width", "height")]
            width, height = annotation.check_size(recorded, name)
        for number, element in enumerate(root.iterfind("object"), 1):
            label = (element.findtext("name") or "").strip()
            box = element.find("bndbox")
            if box is None:
                continue  # Some editors write an outline or a turned box in its place.
            left, top, right, bottom = (_number(box, x, f"object {number}") for x in CORNERS)
            shape = Shape(label, (left / width, top / height, right / width, bottom / height))
            is_known = label != "" and (not self._classes or label in self._classes)
            annotation.add_shape(shape, f"{name}, object {number}", is_known)

    @cached_property
    def _classes(self) -> set[str]:
        """The classes of a class list, or those with lists of their own. It is empty if unknown."""
        lines = self.tree.class_list(next(iter(self.files))) or []
        with_lists = {found[1] for found in map(CLASS_LIST.search, self.tree.files) if found}
        # CVAT writes `name:colour::`.
        names = {name for line in lines for name in (line, line.partition(":")[0])}
        sample = spread_sample([files[0] for files in self.files.values()], SAMPLE)
        used = [x.strip() for name in sample for x in OBJECT_NAME.findall(self.tree.start_of(name))]
        # A file of such a name may list something else, as `fold1_train.txt` does.
        return next(
            (x for x in (names, with_lists) if 2 * sum(map(x.__contains__, used)) > len(used)),
            set(),
        )

    def _split_lists(self, placement: Placement) -> dict[str, bytes]:
        """Return the lists in `ImageSets/Main`, which a set may not have had."""
        lists: dict[str, list[str]] = {}
        for image, split in placement.splits.items():
            found = IMAGE_FOLDER.match(image)
            if found and split != UNASSIGNED and image not in placement.old_splits:
                line = stem_of(relative(placement.names[image], found[0])) + "\n"
                for name in (split, TRAINVAL) if split in (TRAIN, VAL) else (split,):
                    path = join(dirname(found[0]), "ImageSets/Main", f"{placement.word(name)}.txt")
                    lists.setdefault(path, []).append(line)
        return {
            path: "".join(lines).encode(errors="surrogateescape") for path, lines in lists.items()
        }


def _number(parent: Element, tag: str, place: str) -> float:
    text = (parent.findtext(tag) or "").strip()
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"<{tag}> of {place} is {text[:20]!r}, and no number")


def _with_paths(content: bytes, old: str, new: str) -> bytes:
    """Return an XML file whose paths are those of its image in the clean set."""

    def replaced(found: re.Match[bytes]) -> bytes:
        has_folders = re.search(rb"[/\\]", found[2])
        is_folder = found[1] == b"folder"
        if not has_folders and (is_folder or basename(old) == basename(new)):
            return found[0]
        if is_local(found[2].decode(errors="replace")) and found[1] != b"path" and old == new:
            return found[0]
        path = {b"path": new if has_folders else basename(new), b"folder": dirname(new)}.get(
            found[1], basename(new)
        )
        return b"<%s>%s</%s>" % (
            found[1],
            escape(path).encode("ascii", "xmlcharrefreplace"),
            found[1],
        )

    return NAME_ELEMENT.sub(replaced, content)
