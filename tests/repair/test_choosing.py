import pytest

from rkm.corruptions import CORRUPTIONS
from rkm.repair.fitting import CLEAN, UNNAMED, should_repair

NOISE, BLUR, DARK = (CORRUPTIONS.photos[name].reason for name in ("noise", "defocus", "dark"))


@pytest.mark.parametrize(
    ("scan_reason", "change", "expected"),
    [
        ("", 2, (False, CLEAN)),
        ("", 9, (True, UNNAMED)),
        (NOISE, 2, (True, NOISE)),
        ("noisy or dithered", 9, (True, "noisy or dithered")),
        (NOISE, 0.3, (False, f"{NOISE}, but repair would change little")),
        (BLUR, 9, (False, f"{BLUR}, which repair cannot undo")),
        (DARK, 9, (False, f"{DARK}, which repair cannot undo")),
    ],
)
def test_the_scan_and_the_network_decide_together(scan_reason, change, expected):
    assert should_repair(scan_reason, change, plain_change=3) == expected
