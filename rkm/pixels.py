"""Between stored images, uint8 (N, H, W, C), and the networks' floats, (N, C, H, W) in [0, 1]."""

from collections.abc import Iterator

import torch
from torch import Tensor

CHUNK_PIXELS = 250 * 32 * 32


def to_float(images: Tensor) -> Tensor:
    """The permuted view is channels-last in memory, the fast layout for convolutions."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_bytes(batch: Tensor) -> Tensor:
    return (batch.permute(0, 2, 3, 1) * 255).round().to(torch.uint8).contiguous()


def chunk_size(height: int, width: int) -> int:
    """How many images to pass through a network at once, so that memory does not follow N."""
    return max(1, CHUNK_PIXELS // (height * width))


def float_chunks(images: Tensor, device: torch.device) -> Iterator[Tensor]:
    for chunk in images.split(chunk_size(images.shape[1], images.shape[2])):
        yield to_float(chunk.to(device))
