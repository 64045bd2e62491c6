"""Between stored images, uint8 (N, H, W, C), and the networks' floats, (N, C, H, W) in [0, 1]."""

import hashlib

import numpy as np
import torch
from torch import Tensor

CHUNK_PIXELS = 250 * 32 * 32  # more is little quicker on a CPU, and takes more memory


def to_float(images: Tensor) -> Tensor:
    """The permuted view is channels-last in memory, the fast layout for convolutions."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_bytes(images: Tensor) -> Tensor:
    """From floats in [0, 1], in the same layout."""
    return (images * 255).round().to(torch.uint8)


def chunk_size(height: int, width: int) -> int:
    """How many images to pass through a network at once, so that memory does not follow N."""
    return max(1, CHUNK_PIXELS // (height * width))


def image_hashes(images: Tensor | np.ndarray) -> np.ndarray:
    """A 64-bit hash of each image's pixels.

    Sorted by it, images stand in a random order that does not depend on the order they came in,
    so renaming files does not change the model.
    """
    rows = np.asarray(images)
    return np.fromiter((short_hash(row.tobytes()) for row in rows), "<u8", len(rows))


def distinct_rows(hashes: np.ndarray) -> np.ndarray:
    """From the images' image_hashes, one row for each different image, in their sorted order."""
    return np.unique(hashes, return_index=True)[1]


def count_distinct(images: Tensor, enough: int) -> int:
    """How many different images there are, counted no further than `enough`."""
    seen = set()
    for row in images.numpy():
        seen.add(short_hash(row.tobytes()))
        if len(seen) == enough:
            break
    return len(seen)


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")
