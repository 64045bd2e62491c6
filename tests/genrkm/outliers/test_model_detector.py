import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import MinCovDet
from sklearn.datasets import load_sample_images
from sklearn.metrics import f1_score, roc_auc_score

from rkm.experiments.contamination import contaminate, corrupt, mix
from rkm.experiments.datasets import SOURCES
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.detectors import Detectors
from rkm.genrkm.outliers.fitting import Criteria
from rkm.io.pixels import distinct_rows, image_hashes
from tests.genrkm.outliers.detecting import detect, explain, score
from tests.photos import plates


@pytest.mark.parametrize(
    ("kind", "fraction", "reason"),
    [
        ("noise", 0.35, "more grain or noise"),
        ("mild", 0.05, "more grain or noise"),
        ("blur", 0.2, "blurred"),
        ("invert", 0.2, "fewer dark areas"),
        ("placeholder", 0.3, "fewer dark areas"),
    ],
)
def test_finds_corrupted_digits_at_its_own_threshold_and_says_why(mnist, kind, fraction, reason):
    images, mask = contaminate(mnist[0][:500], kind, fraction, np.random.default_rng(0))
    model, found = detect(images)
    assert f1_score(mask, found.flagged) > 0.9
    reasons = explain(found.detectors, model, images[mask])
    assert np.mean([reason in text for text in reasons]) > 0.8


@pytest.mark.parametrize("count", [30, 100, 500])
def test_clean_sets_are_left_alone_and_new_images_scored_alike(mnist, count):
    model, found = detect(mnist[0][:count])
    new = mnist[0][-300:]
    noisy = corrupt(new, "mild", np.random.default_rng(0))
    assert found.flagged.mean() <= 0.04
    assert (score(found.detectors, model, new) > found.detectors.threshold).mean() <= 0.04
    assert (score(found.detectors, model, noisy) > found.detectors.threshold).mean() > 0.95


KNOWN_MISS = pytest.mark.xfail(
    reason="sky and ground lie nearly as far apart as the cast does",
    strict=True,
    raises=AssertionError,
)


@pytest.mark.parametrize(("count", "step"), [(500, 3), pytest.param(300, 4, marks=KNOWN_MISS)])
def test_finds_a_colour_cast_in_crops_of_a_photograph(count, step):
    photo, side = load_sample_images().images[0][::step, ::step], 96 // step
    corners = np.random.default_rng(0).integers(0, np.array(photo.shape[:2]) - side, (count, 2))
    crops = np.array([photo[y : y + side, x : x + side] for y, x in corners])
    cast = np.arange(count) < count // 10
    crops[cast, :, :, 1] //= 2
    assert roc_auc_score(cast, detect(crops)[1].scores) > 0.98


@pytest.fixture(scope="module")
def rooms():
    return SOURCES["rooms"]()


@pytest.mark.parametrize("fraction", [0, 0.2])
def test_finds_another_shape_among_images_of_every_hue(rooms, fraction):
    images, mask = mix(rooms.train, rooms.outliers, 600, fraction, np.random.default_rng(0))
    images = images[:, ::2, ::2].copy()
    model, found = detect(images)
    assert np.mean(found.flagged == mask) > 0.98
    if fraction:
        reasons = explain(found.detectors, model, images[mask][:5])
        assert all("outlines in unusual places" in reason for reason in reasons)


@pytest.mark.parametrize("rate", [0, 0.01, 0.2, 0.5])
def test_a_known_rate_is_met_exactly(dirty_digits, rate):
    _, found = detect(dirty_digits[0][:200].numpy(), Criteria(contamination=rate))
    assert found.flagged.sum() == 200 * rate


@pytest.mark.parametrize(("alpha", "tabled_quantile"), [(None, 20.483), (0.9, 15.987)])
def test_paper_scheme_is_equations_9_and_10(digits, alpha, tabled_quantile):
    model, found = detect(digits[:300].numpy(), Criteria("paper", alpha))
    codes = encode(model, digits[:300]).double().numpy()
    rows = distinct_rows(image_hashes(digits[:300]))
    peer = MinCovDet(support_fraction=0.75, random_state=0).fit(codes[rows])
    assert_allclose(found.scores, peer.mahalanobis(codes))
    assert_allclose(found.weights, np.where(found.scores <= tabled_quantile, 1, 1e-4), rtol=1e-6)


@pytest.mark.parametrize("scheme", ["profile", "paper"])
def test_a_detector_survives_packing(dirty_digits, scheme):
    images = dirty_digits[0][:200]
    model, found = detect(images.numpy(), Criteria(scheme))
    unpacked = Detectors.from_tensors(*found.detectors.to_tensors())
    assert_allclose(score(unpacked, model, images), found.scores, rtol=1e-9)
    assert unpacked.threshold == found.detectors.threshold
    assert all(explain(unpacked, model, images))


def test_past_the_fitted_number_all_images_are_scored_in_blocks(dirty_digits, monkeypatch):
    images, mask = dirty_digits
    monkeypatch.setattr("rkm.genrkm.outliers.fitting.MAX_FITTED", 250)
    monkeypatch.setattr("rkm.genrkm.outliers.model_detector.BLOCK", 250)
    model, found = detect(images.numpy())
    reasons = explain(found.detectors, model, images)
    assert f1_score(mask, found.flagged) > 0.95
    monkeypatch.undo()
    assert_allclose(found.scores, score(found.detectors, model, images), atol=1e-3)
    assert_allclose(found.codes, encode(model, images), atol=1e-6)
    assert reasons == explain(found.detectors, model, images)


@pytest.mark.parametrize(
    ("plate", "disc"), [(162, 60), (96, 200), (191, 33), (6, 130), (250, 90), (224, 126)]
)
def test_plates_at_the_border_of_two_levels_are_clean_and_scratches_are_not(plate, disc):
    _, found = detect(plates(plate, disc, side=64)[..., None])
    assert found.flagged[:3].all()
    assert found.flagged[3:].mean() <= 0.02


@pytest.mark.parametrize(("kind", "f1"), [("noise", 1), ("invert", 0)])
def test_two_large_groups_are_named_and_noise_is_flagged(mnist, kind, f1):
    images, mask = contaminate(mnist[0][:600], kind, 0.45, np.random.default_rng(0))
    with pytest.warns(UserWarning, match="two large groups: 55% like .* and 45% like") as caught:
        _, found = detect(images)
    rows = np.array(re.findall(r"row (\d+)", str(caught[0].message)), int)
    assert mask[rows].tolist() == [False] * 3 + [True] * 3
    assert f1_score(mask, found.flagged) == pytest.approx(f1, abs=0.03)
    with warnings.catch_warnings(action="error", category=UserWarning):
        _, found = detect(images, Criteria(contamination=0.45))
    assert f1_score(mask, found.flagged) > 0.97


def test_a_lone_image_is_no_group_and_a_dark_one_is_called_dark(mnist):
    rng = np.random.default_rng(0)
    images, mask = contaminate(mnist[0][:600], "placeholder", 0.1, rng)
    images[mask] = corrupt(images[mask], "streaks", rng)
    noise, dark = np.flatnonzero(~mask)[:2]
    images[noise], images[dark] = rng.integers(0, 256, (28, 28, 1)), images[dark] // 4
    model, found = detect(images)
    reasons = np.array(explain(found.detectors, model, images))
    assert found.flagged[[noise, dark]].all()
    assert "noise" in reasons[noise]
    assert reasons[dark] == "darker than the rest"
    assert ["group" in reason for reason in reasons] == list(mask)
    blurred = corrupt(mnist[0][:100], "blur", rng)
    assert sum("darker than" in reason for reason in explain(found.detectors, model, blurred)) <= 5
