import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import MinCovDet
from sklearn.datasets import load_sample_images
from sklearn.metrics import f1_score, roc_auc_score

from rkm.experiments.contamination import contaminate, corrupt, mix
from rkm.experiments.datasets.sources import SOURCES
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.model_detector import Criteria, Detector, DetectorFitter
from rkm.genrkm.trained import train
from rkm.io.pixels import distinct_rows, image_hashes
from rkm.numerics.robust import hard_weights
from rkm.training.loop import Schedule


def detect(images, criteria=Criteria()):  # noqa: B008
    images = torch.from_numpy(images)
    model = train(
        build_for(images, "gen_rkm", [8, 8], 10, 0), images, Schedule(2, 2e-3, 50, 0)
    ).model
    return model, *DetectorFitter(images, criteria, 0).fit(model)[:2]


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
def test_finds_spoiled_digits_at_its_own_cut_and_says_why(mnist, kind, fraction, reason):
    images, mask = contaminate(mnist[0][:500], kind, fraction, np.random.default_rng(0))
    model, detector, scores = detect(images)
    assert f1_score(mask, scores > detector.cut) > 0.9
    reasons = detector.reasons(model, torch.from_numpy(images[mask]))
    assert np.mean([reason in text for text in reasons]) > 0.8


@pytest.mark.parametrize("count", [30, 100, 500])
def test_clean_sets_are_left_alone_and_new_images_judged_alike(mnist, count):
    model, detector, scores = detect(mnist[0][:count])
    new = mnist[0][-300:]
    noisy = corrupt(new, "mild", np.random.default_rng(0))
    assert (scores > detector.cut).mean() <= 0.04
    assert (detector.score(model, torch.from_numpy(new)) > detector.cut).mean() <= 0.04
    assert (detector.score(model, torch.from_numpy(noisy)) > detector.cut).mean() > 0.95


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
    assert roc_auc_score(cast, detect(crops)[2]) > 0.98


@pytest.mark.parametrize("fraction", [0, 0.2])
def test_finds_another_shape_among_images_of_every_hue(fraction):
    split = SOURCES["rooms"]()
    images, mask = mix(split.train, split.outliers, 600, fraction, np.random.default_rng(0))
    images = images[:, ::2, ::2].copy()
    model, detector, scores = detect(images)
    assert np.mean((scores > detector.cut) == mask) > 0.98
    for reason in detector.reasons(model, torch.from_numpy(images[mask][:5])) if fraction else []:
        assert "outlines in unusual places" in reason


@pytest.mark.parametrize("rate", [0, 0.01, 0.2, 0.5])
def test_a_known_rate_is_met_exactly(dirty_digits, rate):
    _, detector, scores = detect(dirty_digits[0][:200].numpy(), Criteria(contamination=rate))
    assert (scores > detector.cut).sum() == 200 * rate


@pytest.mark.parametrize(("alpha", "tabled_quantile"), [(None, 20.483), (0.9, 15.987)])
def test_paper_scheme_is_equations_9_and_10(digits, alpha, tabled_quantile):
    model, detector, scores = detect(digits[:300].numpy(), Criteria("paper", alpha))
    codes = encode(model, digits[:300]).double().numpy()
    rows = distinct_rows(image_hashes(digits[:300]))
    peer = MinCovDet(support_fraction=0.75, random_state=0).fit(codes[rows])
    assert_allclose(scores, peer.mahalanobis(codes))
    assert_array_equal(
        hard_weights(scores, detector.cut), np.where(scores <= tabled_quantile, 1, 1e-4)
    )


@pytest.mark.parametrize("scheme", ["profile", "paper"])
def test_a_detector_survives_packing(dirty_digits, scheme):
    images = dirty_digits[0][:200]
    model, detector, scores = detect(images.numpy(), Criteria(scheme))
    unpacked = Detector.from_tensors(detector.to_tensors())
    assert_array_equal(unpacked.score(model, images), scores)
    assert unpacked.cut == detector.cut
    assert all(unpacked.reasons(model, images))


def test_past_the_fitted_number_all_images_are_scored_in_blocks(dirty_digits, monkeypatch):
    images, mask = dirty_digits
    monkeypatch.setattr("rkm.genrkm.outliers.model_detector.MAX_FITTED", 250)
    model = detect(images.numpy())[0]
    detector, scores, codes = DetectorFitter(images, Criteria(), 0).fit(model)
    reasons = detector.reasons(model, images)
    assert f1_score(mask, scores > detector.cut) > 0.95
    monkeypatch.undo()
    assert_allclose(scores, detector.score(model, images), atol=1e-3)
    assert_allclose(codes, encode(model, images), atol=1e-6)
    assert reasons == detector.reasons(model, images)
