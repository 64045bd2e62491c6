"""The charts of a model's report, each as the address of a PNG."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from rkm.io import pages

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ["#0072b2", "#d55e00"]  # Colour-blind readers can tell these apart too.
# A legend stands above its chart, where it hides nothing.
ABOVE: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "ncols": 2,
    "frameon": False,
}


def score_histogram(scores: np.ndarray, threshold: float) -> str:
    """Draw the counts on a log scale, so that a single bad image shows."""
    axes = _new_chart("outlier score", "images")
    bins = np.histogram_bin_edges(np.append(scores, threshold), 60).tolist()
    sides = [scores[scores <= threshold], scores[scores > threshold]]
    axes.hist(sides, bins, stacked=True, color=COLOURS)
    axes.set_yscale("log")
    axes.set_ylim(bottom=0.7)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")
    axes.axvline(threshold, color="black", linestyle="--", label=f"threshold: {threshold:.1f}")
    axes.legend(**ABOVE)
    return _chart_url(axes)


def latent_map(codes: np.ndarray, flagged: np.ndarray) -> str:
    """Draw the two leading axes or, with only one, that axis against the image's number."""
    has_one_axis = codes.shape[1] == 1
    axes = _new_chart("latent axis 1", "image" if has_one_axis else "latent axis 2")
    x = codes[:, 0]
    y = np.arange(len(codes)) if has_one_axis else codes[:, 1]
    size = np.clip(10_000 / len(codes), 1, 20)
    names = "not flagged", "flagged"
    for rows, colour, name in zip((~flagged, flagged), COLOURS, names, strict=True):
        axes.scatter(x[rows], y[rows], size, colour, label=name, alpha=0.7, linewidths=0)
    axes.locator_params(nbins=6)
    axes.legend(markerscale=(30 / size) ** 0.5, **ABOVE)
    return _chart_url(axes)


def _new_chart(xlabel: str, ylabel: str) -> "Axes":
    from matplotlib.figure import Figure  # It is slow to import, and only a report needs it.

    figure = Figure(figsize=(4.6, 3.0), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _chart_url(axes: "Axes") -> str:
    file = io.BytesIO()
    axes.figure.figure.savefig(file, format="png", dpi=180)
    return pages.data_url(file)
