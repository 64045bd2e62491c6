"""What every corruption promises, whatever its family."""

import numpy as np
import pytest
from PIL import Image

from rkm.corruptions import CORRUPTIONS, HARMLESS
from tests.photos import crops

PIXELS = crops(2, 120)
INPUTS = {
    "arrays": [PIXELS / 255, PIXELS[..., :1] / 255],
    "photos": [Image.fromarray(PIXELS[0])],
    "drifts": [Image.fromarray(PIXELS[0])],
    "crops": [PIXELS[0], PIXELS[0, ..., :1]],
}
NAMES = [(family, name) for family in INPUTS for name in getattr(CORRUPTIONS, family)]


def corrupt(corruption, pixels, seed):
    return np.asarray(corruption(pixels, np.random.default_rng(seed)))


@pytest.mark.parametrize(("family", "name"), NAMES)
def test_a_corruption_changes_a_copy_repeatably(family, name):
    corruption = getattr(CORRUPTIONS, family)[name]
    for pixels in INPUTS[family]:
        before = np.array(pixels)
        once, again, other = (corrupt(corruption, pixels, seed) for seed in (0, 0, 5))
        assert np.array_equal(pixels, before)
        assert (once.shape, once.dtype) == (before.shape, before.dtype)
        assert np.array_equal(once, again)
        if corruption.reason != HARMLESS:
            grey_level = 1 / 255 if family == "arrays" else 1
            assert abs(np.array([once, other], float) - before).max() > 20 * grey_level


def test_a_drift_adds_the_levels_in_its_name():
    grey = Image.new("RGB", (4, 4), (100, 100, 100))
    for name, drift in CORRUPTIONS.drifts.items():
        assert (corrupt(drift, grey, 0) == 100 + int(name.removeprefix("drift"))).all()
