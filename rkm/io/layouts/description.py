"""Telling the user which layouts were recognised, and what does not fit them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from posixpath import dirname

from rkm.io.labels import CONTAINER
from rkm.io.layouts.base import Layout
from rkm.io.layouts.splits import Splits
from rkm.utils.progress import plural

SIBLINGS = ("labels", "annotations", "Annotations", "masks")  # of a folder of images


def sentences(
    layouts: Sequence[Layout], images: Sequence[str], without_image: Sequence[str], splits: Splits
) -> Iterator[str]:
    """Yield the names of the layouts, and then the details."""
    *others, last = map(_title, layouts)
    yield f"Recognised {', '.join(others)} and {last}." if others else f"Recognised {last}."
    for layout in layouts:
        bare = [image for image in images if image not in layout.annotated]
        if bare and layout.EXPECTED:
            yield _lack(bare, "image", layout.EXPECTED)
        yield from layout.notes
    if without_image:
        yield _lack(without_image, "annotation", "image")
    if splits.by_image:
        counts = Counter(splits.by_image.values()).most_common()
        yield f"Its splits are {', '.join(f'{split} {count:,}' for split, count in counts)}."
    yield from splits.notes


def annotations_outside(root: Path) -> str:
    """Return a sentence if the folder is only the `images/` or `images/train/` of a set."""
    folder = root.absolute()
    for up, container in {"..": folder, "../..": folder.parent}.items():
        for name in SIBLINGS if CONTAINER.fullmatch(container.name) else ():
            if os.path.isdir(container.with_name(name)):  # noqa: PTH112, since it never raises
                return (
                    f"The annotations in {up}/{name} lie outside these images' folder. To check "
                    "and export them too, give the folder that holds both."
                )
    return ""


def _lack(names: Sequence[str], noun: str, what: str) -> str:
    verb = "has" if len(names) == 1 else "have"
    return f"{plural(len(names), noun)} {verb} no {what}, such as {names[0]!r}."


def _title(layout: Layout) -> str:
    """Return a layout's name with its files, as in "YOLO (data.yaml; 106 files in labels)"."""
    own = {file for files in layout.files.values() for file in files}
    parts = [_first_two([*layout.settings, *layout.documents])]
    if own:
        folders = sorted({dirname(file) or "." for file in own})
        parts.append(f"{plural(len(own), 'file')} in {_first_two(folders)}")
    return f"{layout.TITLE} ({'; '.join(filter(None, parts))})"


def _first_two(names: Sequence[str]) -> str:
    return ", ".join([*names[:2], *["…"] * (len(names) > 2)])
