"""What a report says of each finding, and how it shows an image that has it."""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from rkm.scan.table import LEAK, LIKE_REJECTED, OUTLIER, UNREADABLE


class View(Enum):
    """What makes a finding visible."""

    NAME = auto()  # There is no image to show.
    WHOLE = auto()
    CLOSE_UP = auto()
    HEAT_MAP = auto()
    ANNOTATION = auto()
    GROUP = auto()


class Finding(NamedTuple):
    title: str
    meaning: str
    view: View = View.WHOLE


KNOWN = {
    UNREADABLE: Finding("Unreadable", "These files cannot be opened as images.", View.NAME),
    "damaged": Finding(
        "Damaged",
        "Their texture or tones differ from the set's, as through noise, blur or a bad exposure.",
        View.CLOSE_UP,
    ),
    "low_quality": Finding("Low quality", "People would call these photos poor.", View.CLOSE_UP),
    "off_topic": Finding("Off topic", "These do not show what the rest of the set does."),
    "duplicate": Finding("Duplicate", "These are copies of other images.", View.GROUP),
    LEAK: Finding(
        "Leak",
        "These have a copy or a look-alike in another split or in the reference set, which "
        "flatters a model's test score.",
        View.GROUP,
    ),
    "conflict": Finding("Conflict", "These have a copy in another class.", View.GROUP),
    "wrong_label": Finding("Wrong label", "These look like another class than their own."),
    "odd_size": Finding("Odd size", "These are far smaller than the rest, or of another shape."),
    "defect": Finding("Defect", "These have a small local fault.", View.HEAT_MAP),
    "bad_annotation": Finding(
        "Bad annotation", "Their annotations are missing, broken or do not fit.", View.ANNOTATION
    ),
    LIKE_REJECTED: Finding(
        "Like rejected",
        "These resemble images that were rejected in the review. That alone does not flag them.",
    ),
    OUTLIER: Finding("Outlier", "These differ from the set's ordinary images.", View.CLOSE_UP),
}


def described(name: str) -> Finding:
    """Return a finding by its name, which a user may have made up in a spreadsheet."""
    title = name.replace("_", " ").capitalize()
    return KNOWN.get(name) or Finding(title, "The table gives the reason for each image.")


def in_order(names: Collection[str]) -> list[str]:
    """Return the known findings in the order above, and then the others."""
    return [name for name in dict.fromkeys([*KNOWN, *names]) if name in names]
