import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score
from torch import nn

from rkm import RobustGenRKM
from rkm.genrkm.models.building import VARIANTS, build_for, build_on
from rkm.genrkm.models.inference import encode, reconstruct
from rkm.io.pixels import to_float
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError

stiefels = pytest.mark.parametrize("variant", VARIANTS[1:])


def test_on_pixels_without_a_decoder_it_converges_to_pca(digits):
    networks = nn.Flatten(), nn.Unflatten(1, (1, 8, 8))
    model = build_on(networks, "stiefel", (8, 8, 1), 5, {"accuracy": 0.0})
    trainer = Trainer(model, digits, Schedule(500, 0.01, len(digits), 0), [], None)
    trainer.run_until(500, "")
    pca, learnt = PCA().fit(digits.flatten(1).numpy() / 255), model.learnt.weight.detach()
    assert_allclose(learnt @ learnt.T, pca.components_[:5].T @ pca.components_[:5], atol=2e-3)
    discarded = pca.explained_variance_[5:].sum() * (1 - 1 / len(digits))
    assert trainer.history[-1]["loss"] == pytest.approx(discarded, rel=1e-4)
    assert_allclose(learnt.T @ learnt, np.eye(5), atol=1e-5)
    codes = encode(trainer.finalize(), digits)
    assert_allclose(abs(codes), abs(pca.transform(digits.flatten(1) / 255)[:, :5]), atol=1e-4)


@pytest.mark.parametrize(("sigma", "split"), [(0.0, False), (0.5, False), (0.5, True)])
@torch.no_grad()
def test_each_loss_is_its_formula_on_rows_repeated_by_their_weights(digits, sigma, split):
    model = build_for(digits, "stiefel", [8], 3, 0, sigma=sigma, split=split, accuracy=2.0)
    counts, noise = torch.arange(30) % 3 + 1, torch.randn(30, 3, generator=torch.Generator())
    loss = model.loss(to_float(digits[:30]), counts.float(), noise)["loss"]

    x, noise = (rows.repeat_interleave(counts, 0) for rows in (to_float(digits[:30]), noise))
    features, u = model.encoder(x), model.learnt.weight
    c, kept = features.T.cov(correction=0), (features - features.mean(0)) @ u @ u.T
    clean, noisy = model.decoder(kept), model.decoder(kept + sigma * noise @ u.T)
    error = (x - clean) ** 2 + (clean - noisy) ** 2 if split else (x - noisy) ** 2
    expected = c.trace() - (u.T @ c @ u).trace() + 2 * error.sum() / len(x)
    assert loss.item() == pytest.approx(expected.item() * len(x) / 30, rel=1e-5)


@stiefels
def test_the_estimator_finds_outliers_stays_orthonormal_and_reopens(
    dirty_digits, digits, tmp_path, variant
):
    images, mask = dirty_digits[0].numpy(), dirty_digits[1]
    estimator = RobustGenRKM(6, model=variant, epochs=8, random_state=0).fit(images)
    model = estimator._trained.model
    assert f1_score(mask, estimator.outlier_mask_) > 0.95
    for basis in (model.learnt.weight.detach(), model.basis):
        assert_allclose(basis.T @ basis, np.eye(6), atol=1e-5)
    error = (reconstruct(model, digits) - digits / 255).square().mean()
    assert error < 0.6 * (digits / 255).var(0).mean()

    estimator.save(tmp_path / "model")
    loaded = RobustGenRKM.load(tmp_path / "model")
    assert loaded.get_params() == estimator.get_params()
    assert np.array_equal(loaded.sample(5, 0), estimator.sample(5, 0))
    loaded.set_params(warm_start=True, epochs=1).fit(images)
    for other in set(VARIANTS) - {variant}:
        with pytest.raises(RKMError, match="cannot change in a warm start"):
            loaded.set_params(model=other).fit(images)


def test_on_mps_the_cayley_map_runs_on_the_cpu_and_its_result_goes_back(digits, monkeypatch):
    """Moves between devices are only recorded, so that this runs without a GPU."""
    model = build_for(digits, "stiefel", [4], 3, 0)
    solved_on, solve = [], torch.linalg.solve

    def recording(matrix, right):
        solved_on.append(matrix.device.type)
        return solve(matrix, right)

    moved_to, move = [], torch.Tensor.to

    def staying(tensor, device):
        moved_to.append(device.type)
        return move(tensor, "cpu")

    expected = model.learnt.weight
    monkeypatch.setattr(torch.linalg, "solve", recording)
    monkeypatch.setattr(torch.Tensor, "to", staying)
    monkeypatch.setattr(type(model), "device", torch.device("mps"))
    basis = model._learnt_basis()
    assert (solved_on, moved_to) == (["cpu"], ["cpu", "cpu", "mps"])
    original = model.learnt.parametrizations.weight.original
    gradients = [torch.autograd.grad(u.sum(), original)[0] for u in (basis, expected)]
    assert_allclose(*gradients)
