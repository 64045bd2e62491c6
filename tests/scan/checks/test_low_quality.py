"""The shipped model, on scikit-learn's two photographs, with the benchmark's own faults."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.photos.planted import COMMON
from rkm import Scanner
from rkm.genrkm.outliers.scan_detector import ScanDetector, scan_training_images
from rkm.io.sources import as_image_set
from rkm.scan.quality import CAUSES, MODEL_FILE, shipped_model
from rkm.utils.precision import preferring
from tests.photos import plates

FAULTS = dict(zip(("defocus", "shake", "dark", "blown", "noise"), CAUSES, strict=True))
TEMPLE, FLOWER = (Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg"))


def with_fault(photo, kind, seed=0):
    return COMMON[kind](photo, np.random.default_rng(seed))


def table(images, **parameters):
    return Scanner("low_quality", **parameters).fit(images).table_


def test_poor_photos_are_flagged_with_their_cause_even_as_the_majority():
    found = table([TEMPLE, FLOWER, *(with_fault(TEMPLE, kind) for kind in FAULTS)])
    # The flower has a shallow focus and a plain, dark backdrop.
    assert found["findings"] == ["", ""] + ["low_quality"] * 5
    assert found["reason"][2:] == [f"low quality, likely from {cause}" for cause in CAUSES]
    assert min(found["quality"][:2]) > 60 > 45 > max(found["quality"][2:])
    assert table([TEMPLE])["quality"] == found["quality"][:1]
    assert found["quality"][0] == pytest.approx(78.6, abs=3)  # Stored models depend on it.


def test_quality_holds_from_300_pixels_to_12_megapixels_and_in_float32():
    for photo, is_poor in ((TEMPLE, False), (with_fault(TEMPLE, "defocus"), True)):
        found = table([photo.resize(size) for size in ((640, 427), (300, 200), (4240, 2830))])
        assert found["flagged"] == [is_poor] * 3
        qualities = found["quality"] + table([photo], precision="float32")["quality"]
        assert np.ptp(qualities) < 10


def test_a_thumbnail_among_photos_is_left_unrated():
    scanner = Scanner("low_quality").fit([TEMPLE, TEMPLE.reduce(8)])
    assert scanner.table_["quality"][1] is None
    assert not scanner.outlier_mask_.any()
    assert "left 1 image under 224×224 pixels unrated" in scanner.summary()


def test_it_abstains_and_says_why(digits, tiny_backbone):
    for images, backbone, why in (
        (digits[:3].numpy(), None, "only images of 224×224 pixels or more"),
        (plates(128, 220, 256, 20), None, "unlike the everyday photographs"),
        ([TEMPLE], tiny_backbone, "only the features of the default backbone"),
    ):
        with pytest.warns(UserWarning, match=why):
            scanner = Scanner("low_quality", backbone=backbone).fit(images)
        assert set(scanner.table_["quality"]) == {None}
        assert not scanner.outlier_mask_.any()
        assert why in scanner.summary()


def test_a_model_weighs_poor_photos_down_unless_too_few_would_be_left(few_corruptions, monkeypatch):
    def scan(photos):
        small = np.array([photo.resize((32, 32)) for photo in photos])
        with preferring("auto"):
            return scan_training_images(small, as_image_set(photos), None, torch.device("cpu"))

    photos = [TEMPLE, FLOWER, with_fault(TEMPLE, "defocus")]
    mostly_poor = [*photos[1:], with_fault(FLOWER, "defocus")]
    with pytest.warns(UserWarning, match="Only 1 of 3 images pass the check low_quality"):
        assert (scan(mostly_poor).scores <= 1).all()
    with warnings.catch_warnings(action="error"):
        found = scan(photos)
        monkeypatch.setattr("rkm.genrkm.outliers.scan_detector.MIN_PASSING", 1)
        assert (scan(mostly_poor).scores > 1).tolist() == [False, True, True]
    assert (found.scores > 1).tolist() == [False, False, True]
    stored = ScanDetector.from_tensors(found.detector.to_tensors(), 1).checks
    again = stored.scan(as_image_set(photos), None, torch.device("cpu"))
    assert np.array_equal(again.scores(), found.scores)


@given(st.integers(0, 1000), st.floats(0, 100))
def test_any_input_gets_a_quality_from_0_to_100_and_a_cause(seed, spread):
    model = shipped_model()
    inputs = np.random.default_rng(seed).normal(0, spread, len(model.opinion) - 1)
    quality, cause = model.rate(inputs)
    assert 0 <= quality <= 100
    assert cause in range(len(CAUSES))


def test_the_notice_lies_beside_the_weights():
    notice = Path(MODEL_FILE).with_name("NOTICE.txt").read_text()
    assert "Copyright (c) 2015 The University of Texas at Austin" in notice
