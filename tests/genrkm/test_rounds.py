import numpy as np
import pytest
import torch

from rkm.experiments.contamination import contaminate
from rkm.genrkm.fitting import reweight
from rkm.genrkm.generation import fit_sampler
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.inference import decode
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.trained import train
from rkm.training.loop import Schedule


def share_of_bright_samples(trained):
    """Clean digits are mostly black; noisy ones average above 0.5."""
    codes = fit_sampler(trained.retained_codes.numpy()).sample(500, np.random.default_rng(0))
    return (decode(trained.model, torch.from_numpy(codes)).mean((1, 2, 3)) > 0.3).float().mean()


def test_finds_noisy_mnist_and_stops_generating_it(mnist):
    images, mask = contaminate(mnist[0][:1000], "noise", 0.2, np.random.default_rng(0))
    images = torch.from_numpy(images)
    base = train(build_for(images, "gen_rkm", [8, 16], 6, 0), images, Schedule(5, 1e-3, 50, 0))
    assert share_of_bright_samples(base) > 0.1
    robust = reweight(base, images, Criteria(), Schedule(4, 1e-3, 50, 0), rounds=2)
    flagged = robust.weights.numpy() < 1
    assert flagged[mask].mean() >= 0.98
    assert flagged[~mask].mean() <= 0.08
    assert share_of_bright_samples(robust) < 0.01


@pytest.mark.parametrize(("epochs", "rounds"), [(0, 3), (2, 3), (5, 1), (5, 2), (5, 3)])
def test_rounds_share_one_budget(dirty_digits, epochs, rounds):
    images = dirty_digits[0][:200]
    base = train(build_for(images, "gen_rkm", [4], 3, 0), images, Schedule(1, 1e-3, 200, 0))
    robust = reweight(base, images, Criteria(), Schedule(epochs, 1e-3, 200, 0), rounds)
    assert len(robust.history) == 1 + epochs
    assert (robust.weights < 1).any()


def test_scoring_stops_once_the_flags_settle(dirty_digits, monkeypatch):
    images, fits, fit = dirty_digits[0][:200], [], DetectorFitter.fit
    monkeypatch.setattr(DetectorFitter, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    base = train(build_for(images, "gen_rkm", [4], 3, 0), images, Schedule(1, 1e-9, 200, 0))
    robust = reweight(base, images, Criteria(contamination=0), Schedule(8, 1e-9, 200, 0), rounds=8)
    assert (len(fits), len(robust.history)) == (2 + 1, 1 + 8)


def test_a_large_set_is_solved_whole_at_the_end(dirty_digits, monkeypatch):
    images, mask = dirty_digits
    monkeypatch.setattr("rkm.genrkm.outliers.fitting.MAX_FITTED", 250)
    base = train(build_for(images, "gen_rkm", [8], 3, 0), images, Schedule(2, 2e-3, 50, 0))
    robust = reweight(base, images, Criteria(), Schedule(2, 2e-3, 50, 0))
    assert np.array_equal(robust.weights < 1, mask)
    gram = robust.codes.T @ robust.weights.diag() @ robust.codes
    torch.testing.assert_close(gram, torch.eye(3), atol=0.02, rtol=0)
