import numpy as np
import pytest
import torch

from rkm.data.contamination import contaminate
from rkm.data.sources import mnist_5k
from rkm.inference import decode, encode
from rkm.latent import Gaussian
from rkm.models import build_for
from rkm.reweighting import reweight
from rkm.robust import Weighting
from rkm.training import Schedule, train

WEIGHTING = Weighting("multistart", 0.975, 0.75)


def share_of_bright_samples(trained, images):
    """Clean digits are mostly black; noisy ones average above 0.5."""
    sampler = Gaussian.fit(encode(trained.model, images), trained.weights)
    samples = decode(trained.model, sampler.sample(500, torch.Generator().manual_seed(0)))
    return (samples.float().mean((1, 2, 3)) > 0.3 * 255).float().mean()


def test_finds_noisy_mnist_and_stops_generating_it():
    images, mask = contaminate(mnist_5k().train[:1000], "noise", 0.2, np.random.default_rng(0))
    images = torch.from_numpy(images)
    base = train(build_for(images, "gen_rkm", [8, 16], 6, 0), images, Schedule(5, 1e-3, 50, 0))
    assert share_of_bright_samples(base, images) > 0.1
    robust = reweight(base, images, WEIGHTING, Schedule(4, 1e-3, 50, 0), rounds=2)
    flagged = robust.weights.numpy() < 1
    assert flagged[mask].mean() >= 0.98
    assert flagged[~mask].mean() <= 0.08
    assert share_of_bright_samples(robust, images) < 0.01


@pytest.mark.parametrize(("epochs", "rounds"), [(0, 3), (2, 3), (5, 1), (5, 2), (5, 3)])
def test_rounds_share_one_budget(dirty_digits, epochs, rounds):
    images, _ = dirty_digits
    base = train(build_for(images, "gen_rkm", [4], 3, 0), images, Schedule(1, 1e-3, 200, 0))
    robust = reweight(base, images, WEIGHTING, Schedule(epochs, 1e-3, 200, 0), rounds)
    assert len(robust.history) == 1 + epochs
    assert (robust.weights < 1).any()
