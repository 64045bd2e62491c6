"""Arrays to figures. Images are uint8 (N, H, W, C)."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rkm.atomic import atomic_path

COLUMNS = 10
GAP = 1


def mosaic(images: np.ndarray, rows: int, columns: int = COLUMNS) -> np.ndarray:
    """The first images, row by row, as one RGB image with white gaps."""
    _, height, width, _ = images.shape
    tiles = np.full((rows * columns, height + GAP, width + GAP, 3), 255, np.uint8)
    tiles[: len(images), :height, :width] = images[: len(tiles)]
    grid = tiles.reshape(rows, columns, *tiles.shape[1:]).swapaxes(1, 2)
    return grid.reshape(rows * (height + GAP), columns * (width + GAP), 3)[:-GAP, :-GAP]


def comparison(
    samples: dict[str, np.ndarray],
    denoised: dict[str, np.ndarray],
    clean: np.ndarray,
    noisy: np.ndarray,
) -> Figure:
    """Each method's first samples, beside its denoising of the first test images."""
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(1, 1.1))[0]
    left.suptitle("Random samples")
    for axes, (name, images) in zip(left.subplots(len(samples)), samples.items(), strict=True):
        _show(axes, mosaic(images, rows=3, columns=12), name)
    right.suptitle("Denoising of held-out images")
    strips = {"clean": clean, "noisy": noisy, **denoised}
    for axes, (name, images) in zip(right.subplots(len(strips)), strips.items(), strict=True):
        _show(axes, mosaic(images, rows=1, columns=7), name)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        # Without the version stamp, the same pixels give the same bytes.
        figure.savefig(scratch, dpi=110, metadata={"Software": None})


def _show(axes: Axes, image: np.ndarray, label: str) -> None:
    axes.imshow(image, interpolation="nearest")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_ylabel(label, rotation=0, ha="right", va="center")
