"""The restored mean and nested dropout, seen through networks that do nothing."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.decomposition import PCA
from torch import nn

from rkm.genrkm.models.building import VARIANTS, build_for, build_on, resolve_variant
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.trained import load_trained, train
from rkm.io.pixels import to_float
from rkm.training.loop import Schedule


def on_pixels(kind, axes, **options):
    """A model, and the list of what its decoder is given."""
    networks = nn.Sequential(nn.Flatten(), nn.PReLU(init=1)), nn.Unflatten(1, (1, 8, 8))
    model, seen = build_on(networks, kind, (8, 8, 1), axes, options), []
    model.decoder.register_forward_pre_hook(lambda _, given: seen.append(given[0].detach()))
    return model, seen


def through_pca(rows, axes):
    pca = PCA(axes, svd_solver="full").fit(rows)
    return pca.inverse_transform(pca.transform(rows))


@pytest.mark.parametrize("kind", ["gen_rkm", "stiefel"])
def test_with_its_mean_restored_the_model_of_pixels_is_pca(digits, kind):
    (model, _), batch = on_pixels(kind, 5, restore_mean=True), to_float(digits)
    model.finalize(digits, torch.ones(len(digits)))
    drawn = model.decode(model.encode(batch)).flatten(1).detach()
    assert_allclose(drawn, through_pca(batch.flatten(1).numpy(), 5), atol=1e-4)


@pytest.mark.parametrize("tracks", [False, True])
def test_a_cut_row_is_decoded_from_the_leading_components(digits, monkeypatch, tracks):
    monkeypatch.setattr(GenRKM, "tracks", tracks)
    model, seen = on_pixels("gen_rkm", 3, restore_mean=True, nested_dropout=0.4)
    batch, weights = to_float(digits[:60]), torch.ones(60)
    noise = torch.tensor(norm.ppf([0.1, 0.3, 0.5] * 20)).float()[:, None]
    model.begin_epoch(digits[:60], weights)
    model.loss(batch, weights, noise)
    for kept in (1, 2, 3):
        expected = through_pca(batch.flatten(1).numpy(), kept)
        assert_allclose(seen[-1][kept - 1 :: 3], expected[kept - 1 :: 3], atol=1e-4)


@given(st.floats(0.01, 0.99), st.integers(1, 8))
def test_the_share_that_is_cut_is_spread_evenly_over_the_lengths(share, axes):
    model, _ = on_pixels("gen_rkm", axes, nested_dropout=share)
    noise = torch.tensor(norm.ppf((np.arange(1000) + 0.5) / 1000)).float()[:, None]
    lengths = model._drop_trailing_axes(torch.ones(1000, axes), noise).sum(1).long()
    expected = [0, *[share / (axes - 1)] * (axes - 1), 1 - share] if axes > 1 else [0, 1]
    assert_allclose(np.bincount(lengths, minlength=axes + 1) / 1000, expected, atol=2e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_trains_with_both_and_reopens(digits, tmp_path, variant):
    kind, options = resolve_variant(variant, 0.1)
    model = build_for(digits, kind, [8], 3, 0, 1, restore_mean=True, nested_dropout=0.3, **options)
    trained = train(model, digits, Schedule(10, 5e-3, 50, 0))
    trained.save(tmp_path / "model")
    with torch.no_grad():
        drawn = load_trained(tmp_path / "model")[0].model.decode(trained.codes)
        assert torch.equal(drawn, model.decode(trained.codes))
    assert (drawn - to_float(digits)).square().mean() < 0.85 * to_float(digits).var(0).mean()
