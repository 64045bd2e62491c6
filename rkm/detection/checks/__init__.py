"""The scan's checks, a file each."""

from rkm.detection.checks.base import Check
from rkm.detection.checks.damaged import Damaged
from rkm.detection.checks.defect import Defect
from rkm.detection.checks.odd_size import OddSize
from rkm.detection.checks.off_topic import OffTopic
from rkm.detection.checks.wrong_label import WrongLabel

# Those that learn a norm. `duplicate` learns none: it compares the judged images with each other.
CHECKS: dict[str, type[Check]] = {
    "damaged": Damaged,
    "off_topic": OffTopic,
    "wrong_label": WrongLabel,
    "odd_size": OddSize,
    "defect": Defect,
}
# Where an image has several findings, the first here gives the first reason.
NAMES = ("damaged", "off_topic", "duplicate", "wrong_label", "odd_size", "defect")
DEFAULT = tuple(name for name in NAMES if name != "defect")
