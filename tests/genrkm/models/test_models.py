import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from torch.distributions import Bernoulli, Normal, kl_divergence

from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import encode, reconstruct
from rkm.genrkm.trained import load_trained, train
from rkm.io import checkpoint
from rkm.io.pixels import to_float
from rkm.training.loop import Schedule
from rkm.utils.errors import RKMError


def small(images, kind, seed=0, **options):
    return build_for(images, kind, [8, 16], 4, seed, **options)


def test_every_method_starts_from_the_same_networks(digits):
    state = torch.get_rng_state()
    rkm, vae, other = small(digits, "gen_rkm"), small(digits, "vae"), small(digits, "vae", seed=1)
    torch.testing.assert_close(rkm.encoder.state_dict(), vae.encoder.state_dict())
    torch.testing.assert_close(rkm.decoder.state_dict(), vae.decoder.state_dict())
    assert not torch.equal(vae.encoder[0].weight, other.encoder[0].weight)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", ["gen_rkm", "stiefel", "vae"])
def test_a_bias_spread_changes_the_decoders_first_biases_alone(digits, kind):
    plain, spread = (build_for(digits, kind, [64], 4, 0, value).decoder for value in (0, 3))
    changed = [n for n, p in spread.named_parameters() if not p.equal(plain.get_parameter(n))]
    assert changed == ["0.bias"]
    assert spread[0].bias.std().item() == pytest.approx(3, rel=0.1)


def test_gen_rkm_loss_is_the_weighted_error_through_pca(digits):
    model, batch = small(digits, "gen_rkm"), to_float(digits[:50])
    counts = torch.arange(50) % 3 + 1
    with torch.no_grad():
        terms = model.loss(batch, counts.float(), torch.empty(50, 0))
        features = model.encoder(batch).double()
        pca = PCA(4, svd_solver="full").fit(features.repeat_interleave(counts, dim=0).numpy())
        lifted = torch.from_numpy(pca.transform(features.numpy()) @ pca.components_).float()
        errors = (model.decoder(lifted) - batch).square().mean((1, 2, 3))
    assert_allclose(terms["loss"], (counts * errors).sum() / 50, rtol=1e-6)
    assert abs(model.begin_epoch(digits[:50], counts.float())["J"]) < 1e-10


def test_gradients_stay_finite_when_eigenvalues_tie(digits):
    model = small(digits, "gen_rkm")
    batch = to_float(digits[:2].repeat(10, 1, 1, 1))
    model.loss(batch, torch.ones(20), torch.empty(20, 0))["loss"].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_final_solve_makes_codes_orthonormal_under_the_weights(digits):
    model, weights = small(digits, "gen_rkm"), torch.linspace(0.1, 1, len(digits))
    model.finalize(digits, weights)
    codes = encode(model, digits)
    assert_allclose(codes.T @ weights.diag() @ codes, torch.eye(4), atol=1e-4)
    assert_allclose(encode(model, digits[7:8]), codes[7:8], atol=1e-5)


def test_images_too_alike_are_refused(digits):
    images = digits[:3].repeat(10, 1, 1, 1)
    with pytest.raises(RKMError, match="only 2 directions"):
        small(images, "gen_rkm").finalize(images, torch.ones(30))


def test_vae_loss_is_the_evidence_bound_of_torch_distributions(digits):
    model, batch = small(digits, "vae", beta=3.0), to_float(digits[:20])
    with torch.no_grad():
        noise = torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
        loss = model.loss(batch, torch.ones(20), noise)["loss"]
        mean, log_variance = model.posterior(model.encoder(batch)).chunk(2, dim=1)
        posterior = Normal(mean, log_variance.exp().sqrt())
        pixels = Bernoulli(model.decode(mean + posterior.scale * noise), validate_args=False)
        bound = pixels.log_prob(batch).sum() - 3 * kl_divergence(posterior, Normal(0, 1)).sum()
    assert_allclose(loss, -bound / 20, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gen_rkm", {"ssim": 0.1}),
        ("gen_rkm", {"ssim": 0, "restore_mean": True}),
        ("vae", {"beta": 3.0, "ssim": 0}),
    ],
)
def test_a_saved_model_opens_whole(digits, tmp_path, kind, options):
    colour = digits[:, :, :7].repeat(1, 1, 1, 3)
    trained = train(small(colour, kind, **options), colour, Schedule(1, 1e-3, 100, 0))
    trained.save(tmp_path / "model")
    loaded = load_trained(tmp_path / "model")[0]
    assert torch.equal(reconstruct(loaded.model, colour), reconstruct(trained.model, colour))
    assert (loaded.history, loaded.model.options) == (trained.history, options)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_an_option_of_a_later_release_is_named(digits, tmp_path):
    trained = train(small(digits, "gen_rkm"), digits, Schedule(0, 1e-3, 100, 0))
    trained.save(tmp_path / "model")
    groups, settings = checkpoint.read(tmp_path / "model")
    settings["options"]["novelty"] = 1
    checkpoint.write(tmp_path / "model", groups, settings)
    with pytest.raises(RKMError, match=r"uses novelty.*Upgrade"):
        load_trained(tmp_path / "model")
