"""The scan's checks, a file each. `rkm.detection.names` gives their order."""

from rkm.scan.checks.base import Check
from rkm.scan.checks.damaged import Damaged
from rkm.scan.checks.defect import Defect
from rkm.scan.checks.odd_size import OddSize
from rkm.scan.checks.off_topic import OffTopic
from rkm.scan.checks.wrong_label import WrongLabel

# Those that learn a norm. `duplicate` learns none: it compares the judged images with each other.
CHECKS: dict[str, type[Check]] = {
    "damaged": Damaged,
    "off_topic": OffTopic,
    "wrong_label": WrongLabel,
    "odd_size": OddSize,
    "defect": Defect,
}
