"""Rejected images take no part in a fit."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.torch import load_file

from rkm import RobustGenRKM
from tests.photos import crops

COUNT = 48
REJECTED = np.arange(COUNT) % 6 == 1
DECISIONS = np.where(REJECTED, "reject", "")


def assert_same_fit(first, second, folder):
    """Compare all that the two files hold, but for the entries of the rejected images."""
    first.save(folder / "first")
    second.save(folder / "second")
    ours, theirs = load_file(folder / "first"), load_file(folder / "second")
    assert ours.keys() == theirs.keys()
    for name in ours:
        pair = [
            tensor[~REJECTED] if name.startswith("images") and len(tensor) == COUNT else tensor
            for tensor in (ours[name], theirs[name])
        ]
        assert torch.equal(*pair), name
    assert_array_equal(first.sample(3, 0), second.sample(3, 0))


def test_a_fit_is_that_of_the_other_images_alone_in_every_phase(digits, tmp_path):
    images = digits[:COUNT].numpy()
    settings = {"epochs": 3, "detail": True, "detail_steps": 4, "warm_start": True}
    decided, alone = (RobustGenRKM(3, random_state=0, **settings) for _ in range(2))
    for _ in range(2):
        decided.fit(images, decisions=DECISIONS)
        alone.fit(images[~REJECTED])
        assert_same_fit(decided, alone, tmp_path)
    assert_array_equal(decided.weights_ == 0, REJECTED)
    assert_allclose(decided.outlier_scores_, -alone.score_samples(images), atol=1e-3)
    assert_allclose(decided.codes_, alone.transform(images), atol=1e-5)


@pytest.mark.usefixtures("few_corruptions")
def test_the_pixels_of_rejected_files_change_nothing_in_the_scan(tiny_backbone, tmp_path):
    originals, models = crops(COUNT, 32), []
    paths = [tmp_path / f"{row:02}.png" for row in range(COUNT)]
    for _ in range(2):
        for path, pixels in zip(paths, originals, strict=True):
            Image.fromarray(pixels).save(path)
        images = originals[:, ::4, ::4]
        model = RobustGenRKM(3, evidence="scan", backbone=tiny_backbone, epochs=2, random_state=0)
        flags = model.fit_predict(images, originals=paths, decisions=DECISIONS)
        scores = -model.score_samples(images, originals=paths)
        assert_allclose(model.outlier_scores_, scores, atol=1e-3)
        models.append(model)
        originals[REJECTED] = np.random.default_rng(0).integers(0, 256, originals[REJECTED].shape)
    assert_same_fit(*models, tmp_path)
    assert (flags[REJECTED] == -1).all()


@pytest.mark.parametrize(("contamination", "others_flagged"), [(0.25, 4), (0.1, 0)])
def test_rejected_images_count_towards_a_known_share(digits, contamination, others_flagged):
    model = RobustGenRKM(3, contamination=contamination, epochs=2, random_state=0)
    model.fit(digits[:COUNT].numpy(), decisions=DECISIONS)
    assert model.outlier_mask_[~REJECTED].sum() == others_flagged
