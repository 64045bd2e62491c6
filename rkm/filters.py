"""Filters on float images, (..., H, W)."""

import torch
from torch import Tensor


def blur(batch: Tensor, sigma: float) -> Tensor:
    """Gaussian blur, renormalised at the borders so that a flat image stays flat.

    At these sizes, two small matrix products are much faster than a grouped convolution.
    """
    rows, columns = (_smoother(size, sigma, batch) for size in batch.shape[-2:])
    return rows @ batch @ columns.T


def _smoother(size: int, sigma: float, like: Tensor) -> Tensor:
    positions = torch.arange(size, dtype=like.dtype, device=like.device)
    distances = (positions[:, None] - positions) / sigma
    # The far tail is cut because denormal floats are slow.
    kernel = (-distances.square() / 2).exp() * (distances.abs() < 5)
    return kernel / kernel.sum(1, keepdim=True)
