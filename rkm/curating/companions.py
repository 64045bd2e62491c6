"""The files that belong to an image by their name, such as its caption."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from rkm.curating.audit import Audit
from rkm.curating.verdicts import Chosen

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

    def __init__(self, audit: Audit) -> None:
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
