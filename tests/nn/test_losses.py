import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

from rkm.nn.losses import similarity_map, structure_errors


def test_similarity_is_the_published_formula_on_scipys_filter():
    x, y = np.random.default_rng(0).random((2, 24, 30))

    def mean(image):
        return gaussian_filter(image, 1.5, radius=7)

    mx, my = mean(x), mean(y)
    vx, vy, cov = mean(x * x) - mx**2, mean(y * y) - my**2, mean(x * y) - mx * my
    ssim = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx**2 + my**2 + 1e-4) * (vx + vy + 9e-4))
    ours = similarity_map(torch.from_numpy(x), torch.from_numpy(y))
    assert_allclose(ours[7:-7, 7:-7], ssim[7:-7, 7:-7], atol=1e-9)


def test_equal_images_have_no_structure_error():
    batch = torch.rand(3, 2, 9, 8, generator=torch.Generator().manual_seed(0))
    assert_allclose(structure_errors(batch, batch, 1.0), 0, atol=1e-5)
    assert (structure_errors(batch, 1 - batch, 1.0) > 1).all()
