"""What a fitted model finds in a set of images: the table of outliers, and the HTML report."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from rkm.genrkm.generation import traversals
from rkm.genrkm.reading import ModelImages
from rkm.io import pages, tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from rkm.genrkm.estimator import RobustGenRKM

# The page shows at most this many images, so that its size does not grow with the set's.
MAX_FLAGGED, NEAR_MISSES = 200, 12
SAMPLES = 48
TRAVERSED_AXES, TRAVERSAL_STEPS = 10, 12
THUMBNAIL_SIDE = 96
COLOURS = ["#0072b2", "#d55e00"]  # Colour-blind readers can tell these apart too.


@dataclass(frozen=True)
class ScoredImages:
    """The readable images of a set, with their outlier scores."""

    images: ModelImages
    scores: np.ndarray
    threshold: float  # An image is flagged if its score is above this.
    explain: Callable[[ModelImages], list[str]]  # gives the reason for each of some images

    @property
    def flagged(self) -> np.ndarray:
        return self.scores > self.threshold


class OutlierTable(dict[str, list[Any]]):
    """The columns of `rkm outliers`, as a dict of lists with one entry for each image given.

    They are `path`, `score`, `flagged`, `reason` and `hash`, and `bit_depth` for a set of 16-bit
    files. An unreadable image is flagged, and has the score None.
    """

    def save(self, path: str | PathLike[str]) -> None:
        """Write the CSV table that `rkm review` opens, with the worst images first."""
        scores = [np.inf if score is None else score for score in self["score"]]
        worst_first = np.argsort(np.negative(scores), kind="stable")
        rounded = [None if score is None else round(score, 3) for score in self["score"]]
        rows = list(zip(*(self | {"score": rounded}).values(), strict=True))
        tables.write_table(Path(path), list(self), (rows[row] for row in worst_first))


@dataclass(frozen=True)
class Report:
    """The page of `rkm report` as `html`, and for each image given whether it is `flagged`."""

    html: str = field(repr=False)
    flagged: np.ndarray

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page. It is one file, and needs no script and no network."""
        pages.write(Path(path), self.html)


class Card(NamedTuple):
    """One image on the page. Its pixels are floats from 0 to 1."""

    name: str
    score: float
    reason: str
    image: np.ndarray
    reconstruction: np.ndarray


def outlier_table(scored: ScoredImages) -> OutlierTable:
    """Return the table of a set. Only the flagged images are given a reason."""
    images, image_set = scored.images, scored.images.image_set
    flagged = images.take(np.flatnonzero(scored.flagged))
    reasons = scored.explain(flagged) if len(flagged) else []
    table = OutlierTable(
        path=list(image_set.names),
        score=images.per_image(scored.scores.astype(object), None).tolist(),
        flagged=images.per_image(scored.flagged, True).tolist(),
        reason=flagged.per_image_reasons(reasons),
    )
    if image_set.deep and image_set.bit_depth:  # A review must show the files as they were read.
        table["bit_depth"] = [image_set.bit_depth] * len(image_set)
    table["hash"] = list(image_set.hashes)
    return table


def html_report(scored: ScoredImages, model: "RobustGenRKM") -> Report:
    """Return the page on what the model flags in a set, and on what it has learnt."""
    images, threshold = scored.images, scored.threshold
    codes = model.transform(images.pixels.numpy())
    cards = _cards(scored, model, codes)
    paths = traversals(model.codes_[~model.outlier_mask_], TRAVERSED_AXES, TRAVERSAL_STEPS)
    source = images.image_set.source
    html = pages.template("rkm.genrkm", "report.html", image_url=_image_url).render(
        title=source.resolve().name if source else "Images",
        notes=[f"Read {images.description}.", *images.notes],
        unreadable=images.unreadable(),
        total=len(images),
        flagged=int(scored.flagged.sum()),
        threshold=threshold,
        histogram=_score_histogram(scored.scores, threshold),
        latent_map=_latent_map(codes, scored.flagged),
        outliers=[card for card in cards if card.score > threshold],
        near_misses=[card for card in cards if card.score <= threshold],
        samples=model.sample(SAMPLES, random_state=0),
        traversals=[model.draw(path) for path in paths],
    )
    return Report(html, images.per_image(scored.flagged, True))


def rows_to_show(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return the flagged rows, evenly thinned if they are many, and the next few, worst first."""
    worst_first = np.argsort(-scores, kind="stable")
    flagged = int((scores > threshold).sum())
    ranks = np.linspace(0, flagged - 1, min(flagged, MAX_FLAGGED)).round().astype(int)
    return np.concatenate([worst_first[ranks], worst_first[flagged : flagged + NEAR_MISSES]])


def thumbnail(levels: np.ndarray) -> Image.Image:
    """Return a uint8 image as the page shows it."""
    image = Image.fromarray(levels.squeeze())
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return image


def _cards(scored: ScoredImages, model: "RobustGenRKM", codes: np.ndarray) -> list[Card]:
    indices = rows_to_show(scored.scores, scored.threshold)
    shown = scored.images.take(indices)
    columns = (
        [shown.image_set.names[row] for row in shown.rows],
        scored.scores[indices],
        scored.explain(shown),
        shown.pixels.numpy() / 255,
        model.inverse_transform(codes[indices]),
    )
    return [Card(*values) for values in zip(*columns, strict=True)]


def _image_url(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    thumbnail(np.rint(pixels * 255).astype(np.uint8)).save(file, "PNG")
    return pages.data_url(file)


def _score_histogram(scores: np.ndarray, threshold: float) -> str:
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
    axes.legend(loc="upper right")
    return _chart_url(axes)


def _latent_map(codes: np.ndarray, flagged: np.ndarray) -> str:
    """Draw the two leading axes or, with only one, that axis against the image's number."""
    has_one_axis = codes.shape[1] == 1
    axes = _new_chart("latent axis 1", "image" if has_one_axis else "latent axis 2")
    x = codes[:, 0]
    y = np.arange(len(codes)) if has_one_axis else codes[:, 1]
    size = np.clip(10_000 / len(codes), 1, 20)
    for rows, colour, name in zip((~flagged, flagged), COLOURS, ("kept", "flagged"), strict=True):
        axes.scatter(x[rows], y[rows], size, colour, label=name, alpha=0.7, linewidths=0)
    axes.locator_params(nbins=6)
    axes.legend(loc="upper right", markerscale=(30 / size) ** 0.5)
    return _chart_url(axes)


def _new_chart(xlabel: str, ylabel: str) -> "Axes":
    from matplotlib.figure import Figure  # It is slow to import, and only a report needs it.

    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _chart_url(axes: "Axes") -> str:
    file = io.BytesIO()
    axes.figure.figure.savefig(file, format="png", dpi=150)
    return pages.data_url(file)
