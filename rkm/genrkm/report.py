"""The report of a model: one page on what it flags in a set, and on what it has learnt."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from PIL import Image

from rkm.genrkm import charts, doubts, generation
from rkm.genrkm.latent import Generator, OnlyCopies
from rkm.genrkm.reading import ModelImages
from rkm.genrkm.scored import ScoredImages
from rkm.io import decoding, pages, panels
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.pages import Commands, Report, Step
from rkm.io.panels import Card, Panel

if TYPE_CHECKING:
    from rkm.genrkm.estimator import RobustGenRKM

# The page shows at most this many images, so that its size does not grow with the set's.
MAX_FLAGGED, MAX_FLAGGED_PHOTOS, NEAR_MISSES = 200, 48, 12
MAX_UNREADABLE = 50
SAMPLES = 48
TRAVERSED_AXES, TRAVERSAL_STEPS = 10, 12


class Training(NamedTuple):
    """What a report repeats of a model's fit."""

    doubts: list[str]  # the lasting forms of its warnings
    detail_kept: float | None  # None if the model's file does not say
    file: Path | None = None  # that the model was loaded from


def html_report(
    scored: ScoredImages, estimator: "RobustGenRKM", generator: Generator, training: Training
) -> Report:
    """Return the page on what the estimator flags in a set, and on what it has learnt."""
    images, threshold = scored.images, scored.threshold
    model, codes = generator.trained.model, estimator.transform(images.pixels.numpy())
    detail_kept = training.detail_kept
    if detail_kept is None:
        counted = torch.from_numpy(~scored.flagged)
        detail_kept = generation.detail_kept(model, images.pixels, torch.from_numpy(codes), counted)
    blurs = doubts.of_blurs(detail_kept, estimator.n_components, bool(generator.trained.detail))

    are_photos = images.originals and np.median(images.originals.sizes.max(1)) > panels.TINY_SIDE
    most = MAX_FLAGGED_PHOTOS if are_photos else MAX_FLAGGED
    rows = rows_to_show(scored.scores, threshold, most)
    cards = _cards(scored, rows, estimator, codes)
    flagged_cards = int(scored.flagged[rows].sum())
    samples, walks = [], []
    with suppress(OnlyCopies):  # The warnings of the fit, which the page repeats, say why.
        samples = _drawn(estimator.sample(SAMPLES, random_state=0))
        walks = generator.walks(TRAVERSED_AXES, TRAVERSAL_STEPS, 0)
    unreadable = [Card(name, [], cause) for name, cause in images.unreadable().items()]
    source = images.image_set.source
    commands = Commands()
    values = {
        "title": source.resolve().name if source else "Images",
        "set_sample": pages.set_sample(images.image_set.hashes),
        "description": images.description,
        "notes": images.notes,
        "doubts": training.doubts + blurs,
        "unreadable": unreadable[:MAX_UNREADABLE],
        "unreadable_count": len(unreadable),
        "total": len(images),
        "flagged": int(scored.flagged.sum()),
        "threshold": threshold,
        "detail_kept": None if np.isnan(detail_kept) else detail_kept,
        "enough_detail": generation.ENOUGH_DETAIL,
        "detectors": estimator.detectors_,
        "histogram": charts.score_histogram(scored.scores, threshold),
        "latent_map": charts.latent_map(codes, scored.flagged),
        "samples": samples,
        "traversals": [_drawn(walk.numpy()) for walk in walks],
        "steps": list(_steps(scored, estimator, training.file, bool(blurs), commands)),
        "shortened": commands.shortened,
    }
    template = pages.template("rkm.genrkm", "report.html")

    def render(count: int) -> str:
        outliers = pages.spread(cards[:flagged_cards], count)
        return template.render(values, outliers=outliers, near_misses=cards[flagged_cards:][:count])

    html = pages.small_enough(render, most)
    return Report(html, images.per_image(scored.flagged, True), images.image_set.hashes)


def rows_to_show(scores: np.ndarray, threshold: float, most: int = MAX_FLAGGED) -> np.ndarray:
    """Return the flagged rows, evenly thinned if they are many, and the next few, worst first."""
    worst_first = np.argsort(-scores, kind="stable").tolist()
    flagged = int((scores > threshold).sum())
    near_misses = worst_first[flagged : flagged + NEAR_MISSES]
    return np.array(pages.spread(worst_first[:flagged], most) + near_misses)


def _cards(
    scored: ScoredImages, rows: np.ndarray, estimator: "RobustGenRKM", codes: np.ndarray
) -> list[Card]:
    """Return each row's original and, if the generator has a say in the score, its redrawing."""
    shown = scored.images.take(rows)
    redrawn = estimator.inverse_transform(codes[rows]) if "model" in estimator.detectors_ else None
    cards = []
    for index, reason in enumerate(scored.explain(shown)):
        original = _original(shown, index)
        views = panels.with_close_up(original)
        if redrawn is not None:
            views[0] = views[0]._replace(caption=views[0].caption or "Original")
            views.append(panels.whole(_as_image(redrawn[index]), "Reconstruction"))
        facts = [f"Score {scored.scores[rows[index]]:.1f}", "{}×{}".format(*original.size)]
        cards.append(Card(shown.image_set.names[shown.rows[index]], views, reason, facts))
    return cards


def _original(images: ModelImages, index: int) -> Image.Image:
    """Return an image at its own size, or at the model's if it has no other or is gone by now."""
    if images.originals:
        try:
            with decoding.own_limits(), images.originals.open(index) as opened:
                return opened.image.copy()
        except (Unreadable, NotAnImage):
            pass
    return _as_image(images.pixels[index].numpy() / 255)


def _as_image(pixels: np.ndarray) -> Image.Image:
    """Convert floats from 0 to 1, with or without an axis for the channels."""
    levels = np.rint(np.atleast_3d(pixels) * 255).astype(np.uint8)
    return decoding.as_shown(decoding.from_pixels(levels))


def _drawn(images: np.ndarray) -> list[Panel]:
    return [panels.tile(_as_image(pixels)) for pixels in images]


def _steps(
    scored: ScoredImages,
    estimator: "RobustGenRKM",
    file: Path | None,
    blurs: bool,
    commands: Commands,
) -> Iterator[Step]:
    model: str | Path = file or commands.unknown("model.safetensors")
    images: str | Path = scored.images.image_set.source or commands.unknown("IMAGES")
    if not scored.images.image_set.source:
        yield Step("The commands read files, so save the images in a folder or as a .npy file.")
    if scored.flagged.any():
        cut = [] if scored.threshold == -estimator.offset_ else [f"--cut={float(scored.threshold)}"]
        yield Step(
            "List all the images with their scores, worst first.",
            commands.line("outliers", model, images, *cut, "-o", "outliers.csv"),
        )
        yield Step(
            "Look at the flagged images before you delete any, and keep or reject them. A later "
            "fit follows your decisions.",
            commands.line("review", images, "outliers.csv"),
        )
        clean = commands.folder_apart("clean", images)
        yield Step(
            "Write the clean set to a new folder. The originals are not changed.",
            commands.line("export", images, "outliers.csv", "-o", clean),
        )
    if blurs:
        yield Step(
            "For sharper samples, train a model that adds detail. That takes minutes longer.",
            commands.line("fit", images, "--detail", "-o", "detailed.safetensors"),
        )
    else:
        yield Step("Draw new images.", commands.line("generate", model, "-o", "samples"))
