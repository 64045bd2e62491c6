"""Between stored images, uint8 (N, H, W, C), and the networks' floats, (N, C, H, W) in [0, 1]."""

import hashlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

CHUNK_PIXELS = 250 * 32 * 32


def to_float(images: Tensor) -> Tensor:
    """The permuted view is channels-last in memory, the fast layout for convolutions."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_bytes(images: Tensor) -> Tensor:
    """From floats in [0, 1], in the same layout."""
    return (images * 255).round().to(torch.uint8)


def chunk_size(height: int, width: int) -> int:
    """How many images to pass through a network at once, so that memory does not follow N."""
    return max(1, CHUNK_PIXELS // (height * width))


def float_chunks(images: Tensor, device: torch.device) -> Iterator[Tensor]:
    for chunk in images.split(chunk_size(images.shape[1], images.shape[2])):
        yield to_float(chunk.to(device))


def fingerprints(images: Tensor | np.ndarray) -> np.ndarray:
    """A 64-bit hash of each image's pixels.

    Sorted by it, images stand in a random order that does not depend on the order they came in,
    so renaming files does not change the model.
    """
    rows = images.cpu().numpy() if isinstance(images, Tensor) else images
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def distinct_rows(images: Tensor | np.ndarray) -> np.ndarray:
    """One row for each different image, in the order of their fingerprints."""
    return np.unique(fingerprints(images), return_index=True)[1]
