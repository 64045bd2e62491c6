"""Reconstruction errors of each image in a float batch."""

from functools import cache

import torch
from torch import Tensor


def blur(batch: Tensor, sigma: float) -> Tensor:
    """Gaussian blur, renormalised at the borders so that a flat image stays flat.

    At these sizes, two small matrix products are much faster than a grouped convolution.
    """
    rows, columns = (_smoother(size, sigma, batch.dtype, batch.device) for size in batch.shape[-2:])
    return rows @ batch @ columns.T


@cache
@torch.inference_mode(False)  # or a matrix first made for inference could not serve in training
def _smoother(size: int, sigma: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    positions = torch.arange(size, dtype=dtype, device=device)
    distances = (positions[:, None] - positions) / sigma
    # The far tail is cut because denormal floats are slow.
    kernel = (-distances.square() / 2).exp() * (distances.abs() < 5)
    return kernel / kernel.sum(1, keepdim=True)


# Wang, Bovik, Sheikh & Simoncelli (2004), for pixels in [0, 1].
WINDOW_SIGMA, LIGHT_FLOOR, CONTRAST_FLOOR = 1.5, 0.01**2, 0.03**2
SSIM = 0.1  # the default weight of `structure_errors` beside the squared error


def squared_errors(batch: Tensor, reconstruction: Tensor) -> Tensor:
    return (batch - reconstruction).square().mean((1, 2, 3))


def similarity_map(x: Tensor, y: Tensor) -> Tensor:
    """Structural similarity (SSIM) around each pixel: 1 where the images are equal."""
    x, y = x.contiguous(), y.contiguous()  # once, or each blur and product would reorder colours
    mean_x, square_x = blur(torch.stack([x, x * x]), WINDOW_SIGMA)
    mean_y, square_y, product = blur(torch.stack([y, y * y, x * y]), WINDOW_SIGMA)
    cross, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    light = (2 * cross + LIGHT_FLOOR) / (squares + LIGHT_FLOOR)
    variances = square_x + square_y - squares
    return light * (2 * (product - cross) + CONTRAST_FLOOR) / (variances + CONTRAST_FLOOR)


def structure_errors(batch: Tensor, reconstruction: Tensor, weight: float) -> Tensor | float:
    """`weight` × (1 − SSIM). Squared error alone barely minds blur, or haze on a flat area."""
    return weight * (1 - similarity_map(batch, reconstruction).mean((1, 2, 3))) if weight else 0.0
