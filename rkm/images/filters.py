"""Filters on float images, (..., H, W)."""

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
