"""Clean parts under a fixed camera, whose light drifts by a few grey levels."""

import numpy as np
import pytest
import torch

from rkm.corruptions import CORRUPTIONS
from rkm.corruptions.exposure import exposure_tolerance
from rkm.experiments.contamination import contaminate
from tests.genrkm.outliers.detecting import detect
from tests.photos import crops

COUNT, SIDE = 120, 32
STEP = np.where(np.arange(COUNT) % 3 == 1, 6, -1)  # a third are taken in a brighter light
RAMP = np.random.default_rng(0).permutation(np.linspace(-5, 5, COUNT))


def washers(level, drift, play=0.2, noise=1.0, ground=None, side=SIDE):
    """A ring of this grey level, whose centre moves by up to `play` pixels."""
    rng = np.random.default_rng(level)
    ground = (30 if level > 80 else 200) if ground is None else ground
    y, x = np.mgrid[:side, :side] - side / 2
    down, across = rng.uniform(-play, play, (2, len(drift), 1, 1))
    radius = np.hypot(y - down, x - across)
    ring = (np.minimum(radius - side / 8, side / 3 - radius) + 0.5).clip(0, 1)
    return (
        ground + ring * (level - ground) + drift[:, None, None] + rng.normal(0, noise, ring.shape)
    )


def stored(images):
    return images.clip(0, 255).round().astype(np.uint8)[..., None]


def scratched(images, count):
    images[:count, 3:5, 6:26] += np.where(images[:count, 3:5, 6:26] < 128, 80, -80)
    return stored(images)


@pytest.mark.parametrize("level", [2, 31, 95, 160, 224, 248, 253])
@pytest.mark.parametrize(("drift", "play"), [(STEP, 0.2), (RAMP, 0.8)], ids=["step", "ramp"])
def test_a_drift_is_no_defect_at_any_exposure_and_a_scratch_is(level, drift, play):
    _, found = detect(scratched(washers(level, drift, play), 3))
    assert found.flagged[:3].all()
    assert found.flagged[3:].mean() <= 0.04


def test_a_backlight_that_dims_out_of_white_is_no_defect():
    images = washers(0, -1.5 * STEP, 0.8, ground=257)
    _, found = detect(stored(images))
    assert found.flagged.mean() <= 0.05


@pytest.mark.parametrize("fault", ["scratch", "lamp"])
def test_a_fault_that_a_fifth_of_the_parts_share_is_still_found(fault):
    images = washers(160, RAMP)
    images[:24] -= 50 * (fault == "lamp")
    _, found = detect(scratched(images, 24 * (fault == "scratch")))
    assert found.flagged[:24].all()
    assert found.flagged[24:].mean() <= 0.04


def test_digits_and_photographs_are_not_taken_for_a_fixed_camera(mnist):
    rng = np.random.default_rng(0)
    sets = [
        crops(100, 32),
        *(contaminate(mnist[0][:200], kind, 0.3, rng)[0] for kind in CORRUPTIONS.arrays),
    ]
    assert [exposure_tolerance(torch.from_numpy(images)) for images in sets] == [0] * len(sets)
