import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rkm import RobustGenRKM, Scanner
from rkm.scan.backbone import NoBackbone
from rkm.utils.errors import RKMError
from tests.photos import PLANTED, corrupted

FIXTURES = Path(__file__).parents[1] / "fixtures"


def estimator(backbone, **more):
    settings = {"evidence": "scan", "backbone": backbone, "epochs": 2, "random_state": 0}
    return RobustGenRKM(3, **settings | more)


@pytest.fixture(scope="module")
def folder(album):
    return album[0]


@pytest.fixture(scope="module")
def model(folder, tiny_backbone):
    return estimator(tiny_backbone, size=8).fit(folder)


def test_whatever_the_scan_flags_loses_its_weight(model, folder, tiny_backbone):
    scanner = Scanner("damaged,off_topic", backbone=tiny_backbone).fit(folder)
    assert scanner.outlier_mask_[: len(PLANTED)].all()
    assert (model.weights_[scanner.outlier_mask_] < 1).all()
    assert (model.outlier_scores_ / -model.offset_ >= scanner.outlier_scores_ - 1e-9).all()
    assert model.explain(folder)[:4] == scanner.table_["reason"][:4]


def test_a_saved_model_scores_any_source_as_it_did_in_training(model, folder, tmp_path):
    model.save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model")
    assert (loaded.evidence, loaded.evidence_) == ("scan", "scan")
    pixels = np.array([Image.open(path) for path in sorted(folder.iterdir())])
    for source in (folder, pixels):
        assert_allclose(-loaded.score_samples(source), model.outlier_scores_, atol=1e-4)


def test_a_resized_array_is_scored_only_with_its_originals(model, folder):
    paths = sorted(folder.iterdir())
    small = np.array([Image.open(path).resize((8, 8)) for path in paths])
    assert_allclose(-model.score_samples(small, originals=paths), model.outlier_scores_, atol=1e-4)
    with pytest.raises(RKMError, match="at their own sizes"):
        model.predict(small)
    with pytest.raises(RKMError, match="60 images but 3 originals"):
        model.predict(small, originals=paths[:3])


def test_another_backbone_is_refused(model, folder, tiny_backbone, tmp_path):
    model.save(tmp_path / "model")
    moved = shutil.copytree(tiny_backbone, tmp_path / "moved")
    loaded = RobustGenRKM.load(tmp_path / "model").set_params(backbone=moved)
    assert_array_equal(loaded.predict(folder) == -1, model.outlier_mask_)
    (moved / "preprocessor_config.json").write_text("{}")
    with pytest.raises(RKMError, match="differ"):
        loaded.predict(folder)


@pytest.mark.usefixtures("few_corruptions")
def test_a_known_share_holds_through_a_warm_start(folder, tiny_backbone):
    model = estimator(tiny_backbone, size=8, contamination=0.2, warm_start=True)
    for evidence in ("model", "scan", "scan", "model"):
        model.set_params(evidence=evidence).fit(folder)
        assert (model.outlier_mask_.sum(), model.evidence_) == (12, evidence)


@pytest.mark.parametrize("evidence", ["model", "auto"])
def test_without_a_scan_no_network_is_sought(digits, tmp_path, evidence):
    model = estimator(tmp_path / "absent", evidence=evidence).fit(digits[:40])
    model.save(tmp_path / "model")
    assert model.evidence_ == RobustGenRKM.load(tmp_path / "model").evidence_ == "model"


def test_the_default_scans_colour_images_and_a_model_without_the_scan_stays_so(
    digits, tiny_backbone, few_corruptions, tmp_path
):
    images = tinted(digits[:40])
    model = RobustGenRKM(3, epochs=2, backbone=tiny_backbone)
    assert model.fit(images).evidence_ == "scan"
    model.set_params(evidence="model").fit(images).save(tmp_path / "model")
    assert RobustGenRKM.load(tmp_path / "model").evidence == "model"


@pytest.mark.parametrize("evidence", ["auto", "scan"])
def test_without_the_network_a_fit_stops_before_it_trains(folder, monkeypatch, evidence):
    def offline(*_):
        raise NoBackbone("Could not download the network.")

    monkeypatch.setattr("rkm.genrkm.outliers.scan_detector.Backbone", offline)
    monkeypatch.setattr("rkm.training.loop.Trainer.run_until", lambda *_: pytest.fail("trained"))
    with pytest.raises(RKMError, match=r"Could not download.*evidence='model' needs no network"):
        estimator(None, evidence=evidence).fit(folder)


def tinted(digits):
    return (digits.numpy() * [1, 0.7, 0.4]).astype(np.uint8).repeat(4, 1).repeat(4, 2)


def probes(digits):
    images = tinted(digits[100:102])
    large = Image.fromarray(images[0]).resize((1000, 700), Image.Resampling.NEAREST)
    return np.array([*images, *(corrupted(images[0], kind) for kind in PLANTED)]), np.array([large])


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
