"""Where the model's detector is skipped, and how the two detectors share one scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rkm import RobustGenRKM, Scanner
from rkm.experiments.contamination import contaminate
from rkm.extend import ProfileScheme
from rkm.genrkm.outliers.scan_detector import are_photographs
from tests.photos import crops

SIDE = 16  # the model's


def scenes(count, side):
    """Return crops of both sample photographs, turned and recoloured so that no two are alike."""
    rng = np.random.default_rng(0)
    images = np.concatenate([crops(count // 2, 96), crops(count // 2, 96, "flower.jpg")])
    varied = [np.rot90(image, rng.integers(4))[..., rng.permutation(3)] for image in images]
    return np.array([Image.fromarray(image).resize((side, side)) for image in varied])


def sizes(images, factor):
    return np.tile(factor * np.array(images.shape[2:0:-1]), (len(images), 1))


def test_only_varied_colour_images_that_were_much_shrunk_are_photographs():
    images = scenes(100, SIDE)
    assert are_photographs(images, sizes(images, 4))
    assert not are_photographs(images, sizes(images, 2))
    assert not are_photographs(images[..., :1], sizes(images, 4))


@pytest.mark.parametrize("kind", ["noise", "invert", "truncated", "placeholder"])
def test_outliers_do_not_make_one_scene_seem_varied(kind):
    rng = np.random.default_rng(0)
    shots = (crops(1, SIDE) + rng.normal(0, 10, (100, SIDE, SIDE, 3))).clip(0, 255)
    images, _ = contaminate(shots.astype(np.uint8), kind, 0.45, rng)
    assert not are_photographs(images, sizes(images, 4))


@pytest.fixture(scope="module")
def photographs():
    images, _ = contaminate(scenes(60, 4 * SIDE), "noise", 0.1, np.random.default_rng(0))
    return [Image.fromarray(image) for image in images]


@pytest.fixture
def estimator(tiny_backbone, few_corruptions):
    return RobustGenRKM(3, size=SIDE, backbone=tiny_backbone, epochs=2, random_state=0)


def test_on_photographs_the_scan_alone_scores_and_the_scale_stays(
    estimator, photographs, tiny_backbone, monkeypatch, tmp_path
):
    monkeypatch.setattr(ProfileScheme, "__init__", lambda *_: pytest.fail("It was fitted."))
    estimator.fit(photographs)
    scanner = Scanner("damaged,off_topic", backbone=tiny_backbone).fit(photographs)
    assert scanner.outlier_mask_.any()
    assert_array_equal(estimator.outlier_mask_, scanner.outlier_mask_)
    assert_allclose(estimator.outlier_scores_, np.log2(50) * scanner.outlier_scores_, atol=1e-6)
    assert (estimator.weights_[scanner.outlier_mask_] < 1).all()
    assert_allclose(estimator.codes_, estimator.transform(photographs), atol=1e-5)

    estimator.save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model")
    assert_allclose(-loaded.score_samples(photographs), estimator.outlier_scores_, atol=1e-4)
    worst = scanner.outlier_scores_.argmax()
    assert loaded.explain(photographs)[worst] == scanner.table_["reason"][worst]


def test_a_known_share_holds_through_a_warm_start_to_and_from_the_scan_alone(
    estimator, photographs
):
    estimator.set_params(contamination=0.2, warm_start=True)
    for evidence in ("scan", "scan", "model", "scan"):
        estimator.set_params(evidence=evidence).fit(photographs)
        assert estimator.outlier_mask_.sum() == 12


def test_a_scheme_of_the_users_is_fitted_to_photographs_too(estimator, photographs):
    class Halved(ProfileScheme):
        def weigh(self, scores, threshold):
            return super().weigh(scores, threshold) / 2

    assert estimator.set_params(scheme=Halved).fit(photographs).weights_.max() == 0.5
