import numpy as np
import torch
from numpy.testing import assert_allclose

from rkm.latent import Gaussian


def test_samples_follow_the_retained_codes_however_far_the_rest():
    rng = np.random.default_rng(0)
    kept = rng.multivariate_normal([1, -2], [[2, 1], [1, 1]], 500)
    codes = torch.from_numpy(np.vstack([kept, np.full((100, 2), 1e4)]))
    weights = torch.tensor([1.0] * 500 + [1e-4] * 100)
    samples = Gaussian.fit(codes, weights).sample(200_000, torch.Generator().manual_seed(0))
    assert_allclose(samples.mean(0), kept.mean(0), atol=0.02)
    assert_allclose(np.cov(samples.T), np.cov(kept.T), atol=0.03)
