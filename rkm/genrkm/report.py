"""Arrays to one HTML page that needs no script and no network. Images are floats in [0, 1]."""

import io
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from rkm.io import pages

MAX_FLAGGED, NEAR_MISSES = 200, 12  # cards, so that the page's size does not follow the set's
SAMPLES = 48
TRAVERSALS = 10, 12  # axes, steps
LARGEST_PICTURE = 96
COLOURS = ["#0072b2", "#d55e00"]


class Card(NamedTuple):
    name: str
    score: float
    reason: str
    image: np.ndarray
    reconstruction: np.ndarray


def rows_to_show(scores: np.ndarray, cut: float) -> np.ndarray:
    """Worst first: the flagged images, evenly thinned if many, then the next few under the cut."""
    worst, flagged = np.argsort(-scores, kind="stable"), int((scores > cut).sum())
    ranks = np.linspace(0, flagged - 1, min(flagged, MAX_FLAGGED)).round().astype(int)
    return np.concatenate([worst[ranks], worst[flagged : flagged + NEAR_MISSES]])


def render(
    *,
    title: str,
    notes: list[str],
    unreadable: dict[str, str],
    scores: np.ndarray,
    cut: float,
    codes: np.ndarray,
    cards: list[Card],
    samples: np.ndarray,
    traversals: list[np.ndarray],
) -> str:
    return pages.template("rkm.genrkm", "report.html", picture=_picture).render(
        title=title,
        notes=notes,
        unreadable=unreadable,
        total=len(scores),
        flagged=int((scores > cut).sum()),
        cut=cut,
        histogram=_chart(score_histogram(scores, cut)),
        latent_map=_chart(latent_map(codes, scores > cut)),
        bad=[card for card in cards if card.score > cut],
        near=[card for card in cards if card.score <= cut],
        samples=samples,
        traversals=traversals,
    )


def thumbnail(levels: np.ndarray) -> Image.Image:
    """Return a uint8 image as the page shows it."""
    image = Image.fromarray(levels.squeeze())
    image.thumbnail((LARGEST_PICTURE, LARGEST_PICTURE))
    return image


def _picture(pixels: np.ndarray) -> str:
    image = thumbnail(np.rint(pixels * 255).astype(np.uint8))
    image.save(file := io.BytesIO(), "PNG")
    return pages.data_url(file)


def _chart(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return pages.data_url(file)


def score_histogram(scores: np.ndarray, cut: float) -> Figure:
    """Counts are on a log scale, so that a single bad image shows."""
    figure, axes = _new_chart("outlier score", "images")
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
    figure, axes = _new_chart("latent axis 1", "image" if flat else "latent axis 2")
    x, y = codes[:, 0], np.arange(len(codes)) if flat else codes[:, 1]
    size = np.clip(10_000 / len(codes), 1, 20)
    for rows, colour, name in zip((~flagged, flagged), COLOURS, ("kept", "flagged"), strict=True):
        axes.scatter(x[rows], y[rows], size, colour, label=name, alpha=0.7, linewidths=0)
    axes.locator_params(nbins=6)
    axes.legend(loc="upper right", markerscale=(30 / size) ** 0.5)
    return figure


def _new_chart(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
