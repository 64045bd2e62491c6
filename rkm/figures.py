"""Arrays to figures. Images are uint8 (N, H, W, C)."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rkm.atomic import atomic_path

COLUMNS = 10
GAP = 1
COLOURS = ["#0072b2", "#d55e00"]  # kept and flagged, distinct to colour-blind eyes too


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


def score_histogram(scores: np.ndarray, cut: float) -> Figure:
    """Counts are on a log scale, so that a single bad image shows."""
    figure, axes = _chart("outlier score", "images")
    bins = np.histogram_bin_edges(np.append(scores, cut), 60).tolist()
    axes.hist([scores[scores <= cut], scores[scores > cut]], bins, stacked=True, color=COLOURS)
    axes.set_yscale("log")
    axes.set_ylim(bottom=0.7)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")
    axes.axvline(cut, color="black", linestyle="--", label=f"cut: {cut:.1f}")
    axes.legend(loc="upper right")
    return figure


def latent_map(codes: np.ndarray, flagged: np.ndarray) -> Figure:
    """The two leading axes or, with only one, that axis against the image's number."""
    flat = codes.shape[1] == 1
    figure, axes = _chart("latent axis 1", "image" if flat else "latent axis 2")
    x, y = codes[:, 0], np.arange(len(codes)) if flat else codes[:, 1]
    size = np.clip(10_000 / len(codes), 1, 20)
    for rows, colour, name in zip((~flagged, flagged), COLOURS, ("kept", "flagged"), strict=True):
        axes.scatter(x[rows], y[rows], size, colour, label=name, alpha=0.7, linewidths=0)
    axes.locator_params(nbins=6)
    axes.legend(loc="upper right", markerscale=(30 / size) ** 0.5)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        # Without the version stamp, the same pixels give the same bytes.
        figure.savefig(scratch, dpi=110, metadata={"Software": None})


def _chart(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _show(axes: Axes, image: np.ndarray, label: str) -> None:
    axes.imshow(image, interpolation="nearest")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_ylabel(label, rotation=0, ha="right", va="center")
