"""The Isomap guide and the rotation to independent axes."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ortho_group, spearmanr
from sklearn.preprocessing import KernelCenterer
from torch import nn

from rkm.genrkm.models import axes
from rkm.genrkm.models.axes import independent_rotation
from rkm.genrkm.models.building import build_for, build_on
from rkm.genrkm.models.inference import encode, reconstruct
from rkm.genrkm.models.isomap import isomap_embedding, kernel_alignment
from rkm.genrkm.trained import load_trained, train
from rkm.training.loop import Schedule

SEEDS = st.integers(0, 2**32 - 1)


def matches(codes, factors):
    """For each factor, its largest absolute correlation with a code."""
    count = factors.shape[1]
    return np.abs(np.corrcoef(factors.T, codes.T)[:count, count:]).max(1)


@pytest.fixture(scope="module")
def bars():
    """A bar at 12×12 positions, of which most have no pixel in common, and those positions."""
    places = np.array(list(product(range(12), repeat=2)))
    images = torch.zeros(len(places), 16, 16, 1, dtype=torch.uint8)
    for image, (row, column) in zip(images, places, strict=True):
        image[row : row + 3, column : column + 5] = 255
    return images, places


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([(32, 2), (10, 3)]))
def test_a_rotated_grid_is_turned_back(seed, shape):
    side, count = shape
    grid = np.array(list(product(np.linspace(-1, 1, side), repeat=count)))
    codes = grid @ ortho_group.rvs(count, random_state=seed)
    rotation = independent_rotation(codes)
    assert_allclose(rotation.T @ rotation, np.eye(count), atol=1e-12)
    assert matches(codes @ rotation, grid).min() > 0.999


def test_axes_past_the_limit_stay_as_they_are(monkeypatch):
    monkeypatch.setattr(axes, "MAX_AXES", 2)
    rotation = independent_rotation(np.random.default_rng(0).standard_normal((100, 4)))
    assert_allclose(rotation[2:], np.eye(4)[2:])
    assert rotation[0, 1] != 0


@given(SEEDS)
def test_whole_weights_align_as_repeated_rows_do(seed):
    rng = np.random.default_rng(seed)
    features, embedding, counts = rng.random((9, 5)), rng.random((9, 2)), rng.integers(1, 4, 9)
    repeated = (rows.repeat(counts, axis=0) for rows in (features, embedding))
    first, second = (KernelCenterer().fit_transform(rows @ rows.T) for rows in repeated)
    expected = (first * second).sum() / np.linalg.norm(first) / np.linalg.norm(second)
    found = kernel_alignment(*map(torch.from_numpy, (features, embedding, counts.astype(float))))
    assert found.item() == pytest.approx(expected)


def test_images_beyond_the_sample_are_embedded_in_their_places(monkeypatch):
    monkeypatch.setattr(axes, "MAX_IMAGES", 60)
    starts = np.random.default_rng(0).permutation(120)
    offsets = np.arange(160) - starts[:, None]
    images = torch.from_numpy((offsets >= 0) & (offsets < 40)).byte()[:, None, :, None] * 255
    assert abs(spearmanr(isomap_embedding(images, 1)[:, 0], starts).statistic) > 0.999


def test_the_guide_unfolds_a_grid_of_positions_and_is_saved(bars, tmp_path):
    images, places = bars

    def trained(kind="gen_rkm", **options):
        model = build_for(images, kind, [8], 2, 0, restore_mean=True, rotate=True, **options)
        return train(model, images, Schedule(8, 2e-3, 12, 0))

    guided = trained("gen_rkm_isomap", isomap=0.3)
    assert matches(guided.codes.numpy(), places).min() > 0.95
    assert matches(trained().codes.numpy(), places).min() < 0.9
    guided.save(tmp_path / "model")
    reopened = load_trained(tmp_path / "model")[0].model
    assert reopened.options["isomap"] == 0.3
    assert torch.equal(encode(reopened, images), guided.codes)


def test_the_rotation_follows_the_inliers_and_changes_no_reconstruction():
    """The networks do nothing, and each of two factors lights both of an image's pixels."""
    factors = np.array(list(product(range(32), repeat=2)))
    outliers = np.array(list(product(range(0, 250, 4), repeat=2)))
    pixels = np.concatenate([factors @ [[4, 2], [2, 4]], outliers])
    images = torch.from_numpy(pixels).byte().view(-1, 1, 2, 1)
    weights = torch.where(torch.arange(len(images)) < len(factors), 1, 1e-6)

    def solved(**options):
        networks = nn.Sequential(nn.Flatten(), nn.PReLU(init=1)), nn.Unflatten(1, (1, 1, 2))
        model = build_on(networks, "gen_rkm", (1, 2, 1), 2, options)
        model.finalize(images, weights)
        return model

    principal, rotated, inliers = solved(), solved(rotate=True), images[: len(factors)]
    assert matches(encode(principal, inliers).numpy(), factors).max() < 0.8
    assert matches(encode(rotated, inliers).numpy(), factors).min() > 0.999
    assert_allclose(reconstruct(rotated, images), reconstruct(principal, images), atol=1e-5)
