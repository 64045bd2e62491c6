"""Converting and hashing batches of images.

A set is held as uint8 of shape (N, H, W, C). The networks take floats from 0 to 1 of shape (N, C,
H, W).
"""

import hashlib

import numpy as np
import torch
from torch import Tensor

CHUNK_PIXELS = 250 * 32 * 32  # More is little quicker on a CPU, and takes more memory.


def to_float(images: Tensor) -> Tensor:
    """Return a network's input. It is channels-last in memory, which makes convolutions fast."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_bytes(images: Tensor) -> Tensor:
    """Round floats from 0 to 1 to uint8, in the same layout."""
    return (images * 255).round().to(torch.uint8)


def chunk_size(height: int, width: int) -> int:
    """Return how many images to pass through a network at once, so that memory stays flat."""
    return max(1, CHUNK_PIXELS // (height * width))


def image_hashes(images: Tensor | np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each image's pixels.

    Sorted by it, images stand in a random order that does not depend on the order they came in, so
    renaming files does not change the model.
    """
    rows = np.asarray(images)
    return np.fromiter((short_hash(row.tobytes()) for row in rows), "<u8", len(rows))


def distinct_rows(hashes: np.ndarray) -> np.ndarray:
    """Return one row for each different value of `image_hashes`, in the order of those values."""
    return np.unique(hashes, return_index=True)[1]


def count_distinct(images: Tensor, enough: int) -> int:
    """Count the different images, but no further than `enough`."""
    seen = set()
    for row in images.numpy():
        seen.add(short_hash(row.tobytes()))
        if len(seen) == enough:
            break
    return len(seen)


def short_hash(content: bytes) -> int:
    """Return a 64-bit hash of some bytes."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")
