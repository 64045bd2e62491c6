"""The experiments' figures: charts of codes, and labelled grids of uint8 (N, H, W, C) images.

A figure has labels but no title, which a paper gives in its caption.
"""

import math
from collections.abc import Mapping
from itertools import combinations, cycle
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from rkm.io.mosaics import mosaic
from rkm.utils.atomic import atomic_path

DPI = 110
TILE = 0.42  # Each image takes this many inches.
COLOURS = ["#0072b2", "#d55e00"]  # Colour-blind readers can tell these apart too.
LINES = [("#777777", "o"), ("#e69f00", "s"), ("#009e73", "^"), ("#0072b2", "D")]  # colour, marker
CREATOR = "rkm"  # A PDF names this as the program that made it.
TRUTHS = ("clean", "true outlier")

Strips = Mapping[str, np.ndarray]  # For each label, images of shape (rows, columns, H, W, C).


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PNG or a PDF. Without a version or a date in it, a figure gives the same bytes."""
    metadata: dict[str, str | None] = {"Software": None}
    if path.suffix == ".pdf":
        metadata = {"Creator": CREATOR, "Producer": None, "CreationDate": None}
    _fix_layout(figure)
    # Many publishers refuse matplotlib's default, the Type 3 font.
    with atomic_path(path) as scratch, rc_context({"pdf.fonttype": 42}):
        figure.savefig(scratch, dpi=DPI, metadata=metadata)


def _fix_layout(figure: Figure) -> None:
    """Solve the layout, and round it. The solver's last digits vary, and a PDF would show them."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for part in figure.subfigs:
        part.bbox_relative.set_points(part.bbox_relative.get_points().round(5))
    for axes in figure.axes:
        axes.set_position(Bbox(axes.get_position(original=True).get_points().round(5)))


def comparison(
    samples: dict[str, np.ndarray],
    denoised: dict[str, np.ndarray],
    clean: np.ndarray,
    noisy: np.ndarray,
) -> Figure:
    """Draw each method's first samples beside its denoising of the first test images."""
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(1, 1.1))[0]
    left.suptitle("Random samples")
    for axes, (name, images) in zip(left.subplots(len(samples)), samples.items(), strict=True):
        _show(axes, mosaic(images, rows=3, columns=12), name)
    right.suptitle("Denoising of test images")
    strips = {"clean": clean, "noisy": noisy, **denoised}
    for axes, (name, images) in zip(right.subplots(len(strips)), strips.items(), strict=True):
        _show(axes, mosaic(images, rows=1, columns=7), name)
    return figure


def image_panels(panels: Mapping[str, Strips], across: int = 3) -> Figure:
    """Draw titled panels, `across` to a row. Each is a stack of labelled strips of images."""
    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    stacks = [[strip.shape[:2] for strip in strips.values()] for strips in panels.values()]
    width = TILE * max(columns for stack in stacks for _, columns in stack) + 1.2
    height = max(sum(TILE * rows + 0.08 for rows, _ in stack) for stack in stacks) + 0.35
    figure = Figure(figsize=(across * width, down * height + 0.1), layout="constrained")
    places = figure.subfigures(down, across, squeeze=False).flat
    for place, (name, strips) in zip(places, panels.items(), strict=False):
        ratios = [len(strip) for strip in strips.values()]
        column = place.subplots(len(strips), squeeze=False, height_ratios=ratios)[:, 0]
        column[0].set_title(name)
        for axes, (label, strip) in zip(column, strips.items(), strict=True):
            _show(axes, mosaic(np.concatenate(strip), *strip.shape[:2]), label)
            axes.set_anchor("W")
    return figure


def in_rows(images: np.ndarray, columns: int) -> np.ndarray:
    """Arrange the images in as many full rows as they fill, or else in one short row."""
    columns = min(columns, len(images))
    return images[: len(images) // columns * columns].reshape(-1, columns, *images.shape[1:])


def by_axis(traversals: np.ndarray) -> Strips:
    """Return a strip for each latent axis's row of images."""
    return {f"axis {axis}": path[None] for axis, path in enumerate(traversals, 1)}


def _show(axes: Axes, image: np.ndarray, label: str) -> None:
    axes.imshow(image, interpolation="none")  # A PDF then holds the very pixels.
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_ylabel(label, rotation=0, ha="right", va="center")


def code_maps(codes: Mapping[str, np.ndarray], outlier: np.ndarray) -> Figure:
    """Draw the two leading axes of each named set of codes, with a histogram along each."""
    figure = Figure(figsize=(3.7 * len(codes), 4.1), layout="constrained")
    places = figure.subfigures(1, len(codes), squeeze=False)[0]
    for place, (name, points) in zip(places, codes.items(), strict=True):
        grid = place.add_gridspec(2, 2, width_ratios=(5, 1), height_ratios=(1, 5))
        axes = place.add_subplot(grid[1, 0])
        x, y = _scatter(axes, points, outlier, 0, 1)
        top = place.add_subplot(grid[0, 0], sharex=axes, title=name)
        side = place.add_subplot(grid[1, 1], sharey=axes)
        for values, edge in ((x, top), (y, side)):
            bins = np.histogram_bin_edges(values, 40).tolist()
            for rows, colour in zip((~outlier, outlier), COLOURS, strict=True):
                counts = np.histogram(values[rows], bins)[0]
                edge.stairs(
                    counts,
                    bins,
                    orientation="vertical" if edge is top else "horizontal",
                    fill=True,
                    color=colour,
                    alpha=0.6,
                )
            edge.set_axis_off()
    _add_legend(figure, axes)
    return figure


def code_pairs(codes: Mapping[str, np.ndarray], outlier: np.ndarray) -> Figure:
    """Draw a row for each named set of codes, with every pair of its three leading axes."""
    count = min(points.shape[1] for points in codes.values())
    pairs = list(combinations(range(np.clip(count, 2, 3)), 2))
    figure = Figure(figsize=(3.4 * len(pairs) + 0.4, 3.1 * len(codes) + 0.5), layout="constrained")
    places = figure.subfigures(len(codes), squeeze=False)[:, 0]
    for place, (name, points) in zip(places, codes.items(), strict=True):
        place.suptitle(name)
        for axes, pair in zip(place.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
            _scatter(axes, points, outlier, *pair)
    _add_legend(figure, axes)
    return figure


def _scatter(
    axes: Axes, codes: np.ndarray, outlier: np.ndarray, first: int, second: int
) -> tuple[np.ndarray, np.ndarray]:
    """Plot two axes and return the points. A single axis is set against the image's number."""
    flat = codes.shape[1] == 1
    x, y = codes[:, first], np.arange(len(codes)) if flat else codes[:, second]
    for rows, colour, name in zip((~outlier, outlier), COLOURS, TRUTHS, strict=True):
        axes.scatter(x[rows], y[rows], 7, colour, label=name, alpha=0.7, linewidths=0)
    axes.set(xlabel=f"axis {first + 1}", ylabel="image" if flat else f"axis {second + 1}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=4)
    return x, y


def _add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(axes.collections, TRUTHS, loc="outside lower center", ncols=2, markerscale=2.5)


def learning_curves(
    training: Mapping[str, np.ndarray], held_out: Mapping[str, np.ndarray]
) -> Figure:
    """Draw each method's two curves, which have a row of epoch and error for each point."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for name, (colour, marker) in zip(training, cycle(LINES)):
        left.plot(*training[name].T, color=colour, marker=marker, markersize=2)
        right.plot(*held_out[name].T, color=colour, marker=marker, markersize=5, label=name)
    left.set(title="Training images, as logged", ylabel="Mean squared error")
    right.set(title="Clean held-out images")
    for axes in (left, right):
        axes.set_xlabel("Epoch")
        axes.locator_params("x", integer=True)
        axes.tick_params(labelleft=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(training), frameon=False)
    return figure
