"""Whether an image has damage that the network can mend."""

from rkm.detection.checks.damaged import UNKNOWN
from rkm.images.damage import DAMAGES

MENDABLE = {DAMAGES[name].reason for name in ("noise", "dithered", "speckles", "jpeg")}
SOUND = "sound"
UNNAMED = "noise or blocks that the scan did not name"
LEAST_CHANGE = 1.0  # levels of 255; less is not worth a new file


def can_help(finding: str) -> bool:
    """`finding` is the scan's reason, and empty if it passed the image."""
    return finding in {"", UNKNOWN, *MENDABLE}


def verdict(finding: str, change: float, plain_change: float) -> tuple[bool, str]:
    """Whether to mend, and why. `change` is what the network would do to the image.

    The scan misses some noise and blocks, which the network then shows by changing much.
    """
    if not can_help(finding):
        return False, f"{finding}, which repair cannot mend"
    if finding in MENDABLE and change >= LEAST_CHANGE:
        return True, finding
    if change >= plain_change:
        return True, UNNAMED
    return False, f"{finding}, but repair would change little" if finding else SOUND
