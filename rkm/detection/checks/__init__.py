"""The scan's checks, a file each."""

from rkm.detection.checks.base import Check
from rkm.detection.checks.damaged import Damaged
from rkm.detection.checks.off_topic import OffTopic

# Where an image has several findings, the first here gives the first reason.
CHECKS: dict[str, type[Check]] = {"damaged": Damaged, "off_topic": OffTopic}
