import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rkm import RobustGenRKM, Scanner
from rkm.io.resizing import read_images
from rkm.scan.backbone import NoBackbone
from rkm.utils.errors import RKMError
from tests.photos import PLANTED, spoiled

FIXTURES = Path(__file__).parents[1] / "fixtures"


def estimator(backbone, **more):
    settings = {"evidence": "scan", "backbone": backbone, "epochs": 2, "random_state": 0}
    return RobustGenRKM(3, **settings | more)


@pytest.fixture(scope="module")
def small(album):
    return read_images(album[0], 8)


@pytest.fixture(scope="module")
def model(small, tiny_backbone):
    return estimator(tiny_backbone).fit(small.images, originals=small.originals())


def test_whatever_the_scan_flags_loses_its_weight(model, small, album, tiny_backbone):
    scanner = Scanner("damaged,off_topic", backbone=tiny_backbone).fit(album[0])
    assert scanner.outlier_mask_[: len(PLANTED)].all()
    assert (model.weights_[scanner.outlier_mask_] < 1).all()
    assert (model.outlier_scores_ / -model.offset_ >= scanner.outlier_scores_ - 1e-9).all()
    reasons = model.explain(small.images, originals=small.originals())
    assert reasons[:4] == scanner.table_["reason"][:4]


def test_a_saved_model_scores_as_it_did_in_training(model, small, tmp_path):
    model.save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model")
    assert (loaded.evidence, loaded.evidence_) == ("scan", "scan")
    scores = loaded.score_samples(small.images, originals=small.originals())
    assert_allclose(-scores, model.outlier_scores_, atol=1e-4)


def test_resized_images_are_not_taken_for_the_originals(model, small):
    with pytest.raises(RKMError, match="Give `originals`"):
        model.predict(small.images)
    with pytest.raises(RKMError, match="60 images but 3 originals"):
        model.predict(small.images, originals=small.originals()[:3])


def test_another_backbone_is_refused(model, small, tiny_backbone, tmp_path):
    model.save(tmp_path / "model")
    moved = shutil.copytree(tiny_backbone, tmp_path / "moved")
    loaded = RobustGenRKM.load(tmp_path / "model").set_params(backbone=moved)
    flags = loaded.predict(small.images, originals=small.originals()) == -1
    assert_array_equal(flags, model.outlier_mask_)
    (moved / "preprocessor_config.json").write_text("{}")
    with pytest.raises(RKMError, match="differ"):
        loaded.predict(small.images, originals=small.originals())


def test_a_known_share_holds_through_a_warm_start(small, tiny_backbone):
    model = estimator(tiny_backbone, contamination=0.2, warm_start=True)
    for evidence in ("model", "scan", "scan", "model"):
        model.set_params(evidence=evidence).fit(small.images, originals=small.originals())
        assert (model.outlier_mask_.sum(), model.evidence_) == (12, evidence)


@pytest.mark.parametrize("evidence", ["model", "auto"])
def test_without_a_scan_no_network_is_sought(digits, tmp_path, evidence):
    model = estimator(tmp_path / "absent", evidence=evidence).fit(digits[:40])
    model.save(tmp_path / "model")
    assert model.evidence_ == RobustGenRKM.load(tmp_path / "model").evidence_ == "model"


def test_the_default_scans_colour_images_and_a_model_without_the_scan_stays_so(
    digits, tiny_backbone, few_lessons, tmp_path
):
    images = tinted(digits[:40])
    model = RobustGenRKM(3, epochs=2, backbone=tiny_backbone)
    assert model.fit(images).evidence_ == "scan"
    model.set_params(evidence="model").fit(images).save(tmp_path / "model")
    assert RobustGenRKM.load(tmp_path / "model").evidence == "model"


@pytest.mark.parametrize("evidence", ["auto", "scan"])
def test_without_the_network_a_fit_stops_before_it_trains(small, monkeypatch, evidence):
    def offline(*_):
        raise NoBackbone("Could not download the network.")

    monkeypatch.setattr("rkm.genrkm.outliers.scan_detector.Backbone", offline)
    monkeypatch.setattr("rkm.training.loop.Trainer.run_until", lambda *_: pytest.fail("trained"))
    with pytest.raises(RKMError, match=r"Could not download.*evidence='model' needs no network"):
        estimator(None, evidence=evidence).fit(small.images, originals=small.originals())


def tinted(digits):
    return (digits.numpy() * [1, 0.7, 0.4]).astype(np.uint8).repeat(4, 1).repeat(4, 2)


def probes(digits):
    images = tinted(digits[100:102])
    large = Image.fromarray(images[0]).resize((1000, 700), Image.Resampling.NEAREST)
    return np.array([*images, *(spoiled(images[0], kind) for kind in PLANTED)]), np.array([large])


def test_the_stored_model_of_format_2_gives_its_recorded_results(digits):
    """Never regenerate these files. They also pin the scan's views and measures."""
    backbone = FIXTURES / "format2_backbone"
    model = RobustGenRKM.load(FIXTURES / "format2.safetensors").set_params(backbone=backbone)
    recorded = json.loads((FIXTURES / "format2.json").read_text())
    originals, large = probes(digits)
    images = originals[:, ::4, ::4]
    scores = [
        *model.score_samples(images, originals=originals),
        *model.score_samples(images[:1], originals=large),
    ]
    assert_allclose(scores, recorded["score_samples"], rtol=0.01, atol=0.1)
    assert model.explain(images, originals=originals)[2:] == recorded["explain"]
