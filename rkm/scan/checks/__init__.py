"""The register of the scan's checks.

To add a check, write a module in this folder with a class that follows `base.Check`, and list it in
`CHECK_CLASSES`. A check is imported on first use, so that `rkm scan --help` and the review can read
the names without waiting for torch.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from rkm.utils.errors import RKMError, setting

if TYPE_CHECKING:
    from rkm.scan.checks.base import Check

# Each check's name, which is that of its module too, and its class. The table's columns and an
# image's reasons come in this order.
CHECK_CLASSES = {
    "damaged": "Damaged",
    "low_quality": "LowQuality",
    "off_topic": "OffTopic",
    "duplicate": "Duplicate",
    "wrong_label": "WrongLabel",
    "odd_size": "OddSize",
    "bad_annotation": "BadAnnotation",
    "defect": "Defect",
}
ON_REQUEST = ("defect",)  # These are too slow to run by default.
OF_ANNOTATIONS = "bad_annotation"  # By default this runs only on a set that has annotations.
# A scan of only these neither fetches the backbone nor runs it.
WITHOUT_NETWORK = ("odd_size", OF_ANNOTATIONS)
CHECK_NAMES = tuple(CHECK_CLASSES)


def check_class(name: str) -> "type[Check]":
    """Import and return the class of the check with this name."""
    return getattr(import_module(f"{__name__}.{name}"), CHECK_CLASSES[name])


def chosen_checks(names: str | Sequence[str] | None, is_annotated: bool = False) -> list[str]:
    """Return the checks that a list or a comma-separated string names, in the register's order.

    None stands for the default checks of a set with or without annotations.
    """
    if names is None:
        unwanted = ON_REQUEST if is_annotated else (*ON_REQUEST, OF_ANNOTATIONS)
        return [name for name in CHECK_NAMES if name not in unwanted]
    given = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    if not given or not set(given) <= set(CHECK_NAMES):
        raise RKMError(
            f"{setting('checks', names)} is not valid. Choose from {', '.join(CHECK_NAMES)}."
        )
    return [name for name in CHECK_NAMES if name in given]
