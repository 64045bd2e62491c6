"""Many small images as one."""

import math

import numpy as np


def mosaic(images: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return the first images, row by row, as one RGB image with white gaps."""
    _, height, width, _ = images.shape
    gap = 1 + width // 40  # It stays visible when large images are shown small.
    tiles = np.full((rows * columns, height + gap, width + gap, 3), 255, np.uint8)
    tiles[: len(images), :height, :width] = images[: len(tiles)]
    grid = tiles.reshape(rows, columns, *tiles.shape[1:]).swapaxes(1, 2)
    return grid.reshape(rows * (height + gap), columns * (width + gap), 3)[:-gap, :-gap]


def square_mosaic(images: np.ndarray) -> np.ndarray:
    """Return all the images as one, in about as many rows as columns."""
    columns = math.ceil(math.sqrt(len(images)))
    return mosaic(images, math.ceil(len(images) / columns), columns)
