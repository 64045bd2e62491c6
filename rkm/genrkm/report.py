"""Arrays to one HTML page that needs no script and no network. Images are floats in [0, 1]."""

import io
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from rkm.genrkm.figures import latent_map, score_histogram
from rkm.io import pages

MAX_FLAGGED, NEAR_MISSES = 200, 12  # cards, so that the page's size does not follow the set's
SAMPLES = 48
TRAVERSALS = 10, 12  # axes, steps
LARGEST_PICTURE = 96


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
