"""The reconstruction error of each image in a float batch of shape (N, C, H, W)."""

from functools import cache

import torch
from torch import Tensor

SSIM = 0.1  # the default weight of `structure_errors` beside the squared error
# These are the constants of SSIM (Wang, Bovik, Sheikh & Simoncelli 2004), for pixels in [0, 1].
WINDOW_SIGMA = 1.5
LUMINANCE_FLOOR = 0.01**2
CONTRAST_FLOOR = 0.03**2


def blur(batch: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian blur, renormalised at the borders so that a flat image stays flat.

    At these sizes, two small matrix products are much faster than a grouped convolution.
    """
    height, width = batch.shape[-2:]
    vertical = _blur_matrix(height, sigma, batch.dtype, batch.device)
    horizontal = _blur_matrix(width, sigma, batch.dtype, batch.device)
    return vertical @ batch @ horizontal.T


@cache
@torch.inference_mode(False)  # A matrix that was made in inference mode could not serve training.
def _blur_matrix(size: int, sigma: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    positions = torch.arange(size, dtype=dtype, device=device)
    distances = (positions[:, None] - positions) / sigma
    # The far tail is cut because denormal floats are slow.
    kernel = (-distances.square() / 2).exp() * (distances.abs() < 5)
    return kernel / kernel.sum(1, keepdim=True)


def squared_errors(batch: Tensor, reconstruction: Tensor) -> Tensor:
    """Return each image's mean squared error."""
    return (batch - reconstruction).square().mean((1, 2, 3))


def similarity_map(x: Tensor, y: Tensor) -> Tensor:
    """Return the structural similarity (SSIM) around each pixel, which is 1 for equal images."""
    # Otherwise each blur and product would reorder the channels of a channels-last batch.
    x, y = x.contiguous(), y.contiguous()
    mean_x, square_x = blur(torch.stack([x, x * x]), WINDOW_SIGMA)
    mean_y, square_y, product = blur(torch.stack([y, y * y, x * y]), WINDOW_SIGMA)
    cross = mean_x * mean_y
    squares = mean_x.square() + mean_y.square()
    luminance = (2 * cross + LUMINANCE_FLOOR) / (squares + LUMINANCE_FLOOR)
    variances = square_x + square_y - squares
    return luminance * (2 * (product - cross) + CONTRAST_FLOOR) / (variances + CONTRAST_FLOOR)


def structure_errors(batch: Tensor, reconstruction: Tensor, weight: float) -> Tensor | float:
    """Return `weight` × (1 − SSIM). Squared error barely minds blur, or haze on a flat area."""
    if not weight:
        return 0.0
    return weight * (1 - similarity_map(batch, reconstruction).mean((1, 2, 3)))
