"""Sets that barely vary or fall into halves, and the truth of the reasons."""

import re
import warnings

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from rkm.experiments.contamination import contaminate, corrupt
from rkm.genrkm.outliers.model_detector import Criteria
from tests.genrkm.test_detector import detect
from tests.photos import plates


@pytest.mark.parametrize(
    ("plate", "disc"), [(162, 60), (96, 200), (191, 33), (6, 130), (250, 90), (224, 126)]
)
def test_plates_at_the_border_of_two_levels_are_sound_and_scratches_are_not(plate, disc):
    _, detector, scores = detect(plates(plate, disc, side=64)[..., None])
    assert (scores[:3] > detector.cut).all()
    assert (scores[3:] > detector.cut).mean() <= 0.02


@pytest.mark.parametrize(("kind", "found"), [("noise", 1), ("invert", 0)])
def test_two_large_groups_are_named_and_noise_is_flagged(mnist, kind, found):
    images, mask = contaminate(mnist[0][:600], kind, 0.45, np.random.default_rng(0))
    with pytest.warns(UserWarning, match="two large groups: 55% like .* and 45% like") as caught:
        _, detector, scores = detect(images)
    rows = np.array(re.findall(r"row (\d+)", str(caught[0].message)), int)
    assert mask[rows].tolist() == [False] * 3 + [True] * 3
    assert f1_score(mask, scores > detector.cut) == pytest.approx(found, abs=0.03)
    with warnings.catch_warnings(action="error", category=UserWarning):
        _, detector, scores = detect(images, Criteria(contamination=0.45))
    assert f1_score(mask, scores > detector.cut) > 0.97


def test_a_lone_image_is_no_group_and_a_dark_one_is_called_dark(mnist):
    rng = np.random.default_rng(0)
    images, mask = contaminate(mnist[0][:600], "placeholder", 0.1, rng)
    images[mask] = corrupt(images[mask], "streaks", rng)
    noise, dark = np.flatnonzero(~mask)[:2]
    images[noise], images[dark] = rng.integers(0, 256, (28, 28, 1)), images[dark] // 4
    model, detector, scores = detect(images)
    reasons = np.array(detector.reasons(model, torch.from_numpy(images)))
    assert min(scores[[noise, dark]]) > detector.cut
    assert "noise" in reasons[noise]
    assert reasons[dark] == "darker than the rest"
    assert ["group" in reason for reason in reasons] == list(mask)
    blurred = torch.from_numpy(corrupt(mnist[0][:100], "blur", rng))
    assert sum("darker than" in reason for reason in detector.reasons(model, blurred)) <= 5
