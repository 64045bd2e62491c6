"""Rebuild the model behind the column `quality`, from photos with people's opinion scores.

\b
python -m benchmarks.fit_quality SET

SET holds `images/` and a `truth.csv` whose `score` runs from 0 to 100. The shipped model comes from
800 photos of LIVE in the Wild (Ghadiyaram & Bovik 2015). The held-out third is never opened.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps
from safetensors.numpy import save_file
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks.real_sets import read_truth
from rkm.corruptions import CORRUPTIONS
from rkm.corruptions.operations import squared_distances
from rkm.scan.backbone import Backbone
from rkm.scan.features import quality_inputs
from rkm.scan.quality import CAUSES, MODEL_FILE, QualityModel
from rkm.scan.scales import Scales

Change = Callable[[Image.Image, Generator], Image.Image]

# These were chosen by leaving out one scene at a time.
RIDGE = 0.4
MEASURES_SHARE = 0.25  # of the inputs' variance, which the backbone's features have the rest of
SMALL_WEIGHT, HARMLESS_WEIGHT = 0.3, 0.2  # beside a photo's own weight of 1
N_AXES = 32

GOOD, FAIR = 60, 45  # From these scores on, a photo gets a harmless change or a synthetic fault.
# Blur and shake are the commonest faults of real photos, so they win a close call.
CAUSE_ODDS = (3, 2, 1.5, 1, 1)
N_CHANNELS, N_BLOCKS = 384, 12


def small(image: Image.Image, rng: Generator) -> Image.Image:
    """Mirror the photo, and shrink it to 300 pixels in some usual shape."""
    sides = rng.permutation([300, int(rng.integers(169, 301))]).tolist()
    return ImageOps.mirror(image).resize(sides, Image.Resampling.LANCZOS)


def shallow_focus(image: Image.Image, rng: Generator) -> Image.Image:
    away = np.sqrt(squared_distances(image.height, image.width, *rng.uniform(0.35, 0.65, 2)))
    outside = (30 * (away.squeeze() - rng.uniform(0.2, 0.35))).clip(0, 1)
    blurred = image.filter(ImageFilter.GaussianBlur(rng.uniform(4, 14)))
    return Image.composite(blurred, image, Image.fromarray((255 * outside).astype(np.uint8)))


def grey(image: Image.Image, rng: Generator) -> Image.Image:
    return image.convert("L").convert("RGB")


def mild_blur(image: Image.Image, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1, 3)))


def mild_shake(image: Image.Image, rng: Generator) -> Image.Image:
    angle = rng.uniform(0, np.pi)
    steps = np.linspace(-0.5, 0.5, 13) * rng.uniform(5, 13)
    shifts = np.rint(np.outer(steps, [np.sin(angle), np.cos(angle)])).astype(int)
    moved = [np.roll(np.asarray(image), shift, (0, 1)) for shift in shifts]
    return Image.fromarray(np.mean(moved, 0).round().astype(np.uint8))


def night(image: Image.Image, rng: Generator) -> Image.Image:
    """Darken all but the brightest parts, as lamps stay bright at night."""
    values = np.asarray(image) / 255
    lights = (values.mean(2, keepdims=True) / np.quantile(values.mean(2), 0.995)).clip(0, 1) ** 30
    gain = rng.uniform(0.08, 0.3)
    return Image.fromarray((255 * values * (gain + (1 - gain) * lights)).astype(np.uint8))


def milder(name: str) -> Change:
    def change(image: Image.Image, rng: Generator) -> Image.Image:
        return Image.blend(image, CORRUPTIONS.photos[name](image, rng), rng.uniform(0.45, 0.8))

    return change


PHOTOS = CORRUPTIONS.photos
BACKDROP = PHOTOS["plain_background"]
HARMLESS: list[Change] = [BACKDROP, shallow_focus, BACKDROP, grey, BACKDROP]
SEVERE: list[tuple[str, Change]] = [
    ("blur", PHOTOS["defocus"]),
    ("shake", PHOTOS["shake"]),
    ("darkness", PHOTOS["dark"]),
    ("glare", PHOTOS["blown"]),
    ("noise", PHOTOS["noise"]),
    ("noise", PHOTOS["grain"]),
]
MILD: list[tuple[str, Change]] = [
    ("blur", mild_blur),
    ("shake", mild_shake),
    ("darkness", night),
    ("glare", milder("blown")),
    ("noise", milder("noise")),
    ("blur", mild_blur),
    ("noise", milder("grain")),
]


class Examples(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def __or__(self, other: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self, other, strict=True)))


def fit(paths: list[Path], scores: np.ndarray, rng: Generator) -> QualityModel:
    """Fit to the photos and to changed versions of them. Only the photos have people's scores."""
    backbone = Backbone(None, torch.device("cpu"), quantised=True)

    def inputs(rows: np.ndarray, changes: list[Change]) -> np.ndarray:
        """Return the inputs for these photos, which take the changes in turn."""
        found = []
        for number, row in enumerate(rows):
            image = Image.open(paths[row]).convert("RGB")
            if changes:
                image = _saved(changes[number % len(changes)](image, rng))
            found.append(quality_inputs(Scales.of(image), backbone))
        return np.array(found, float)

    def with_faults(faults: list[tuple[str, Change]], count: int) -> Examples:
        rows = rng.permutation(np.flatnonzero(scores >= FAIR))[:count]
        causes = np.resize([CAUSES.index(cause) for cause, _ in faults], len(rows))
        found = inputs(rows, [change for _, change in faults])
        return Examples(found, np.eye(len(CAUSES))[causes], np.ones(len(rows)))

    def rated(rows: np.ndarray, changes: list[Change], weight: float) -> Examples:
        return Examples(inputs(rows, changes), scores[rows], np.full(len(rows), weight))

    every = np.arange(len(paths))
    photos = rated(every, [], 1 - SMALL_WEIGHT) | rated(every, [small], SMALL_WEIGHT)
    good = rng.permutation(np.flatnonzero(scores >= GOOD))[:150]
    opinions = photos | rated(good, HARMLESS, HARMLESS_WEIGHT)
    severe, mild = with_faults(SEVERE, 300), with_faults(MILD, 210)
    fair = opinions.inputs[opinions.targets >= FAIR]
    faultless = Examples(fair, np.zeros((len(fair), len(CAUSES))), np.full(len(fair), 0.5))

    mean, scales = photos.inputs.mean(0), _scales(photos.inputs)

    def folded(model: Ridge | LogisticRegression) -> np.ndarray:
        """Return the weights and the bias for inputs that have not been standardised."""
        weights = (model.coef_ / scales).T
        return np.concatenate([weights, [model.intercept_ - mean @ weights]])

    def regression(examples: Examples) -> np.ndarray:
        rows = (examples.inputs - mean) / scales
        return folded(Ridge(RIDGE).fit(rows, examples.targets, examples.weights))

    faults = severe | mild
    classifier = LogisticRegression(C=10, max_iter=1000)
    causes = folded(classifier.fit((faults.inputs - mean) / scales, faults.targets.argmax(1)))
    causes[-1] += np.log(CAUSE_ODDS)
    parts = regression(opinions), regression(faultless | severe), causes
    field = _field(photos.inputs, severe.inputs)
    return QualityModel(*(np.ascontiguousarray(part, np.float32) for part in (*parts, *field)))


def _scales(inputs: np.ndarray) -> np.ndarray:
    """Return the divisors that give the inputs a total variance of 1, shared as planned."""
    n_features = N_BLOCKS * N_CHANNELS
    n_measures = inputs.shape[1] - n_features
    shares = [(1 - MEASURES_SHARE) / n_features, MEASURES_SHARE / n_measures]
    return inputs.std(0) / np.sqrt(np.repeat(shares, [n_features, n_measures]))


def _field(photos: np.ndarray, severe: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Describe the middle block's features. Faults are included, so that they are no novelty."""
    middle = slice((N_BLOCKS // 2 - 1) * N_CHANNELS, N_BLOCKS // 2 * N_CHANNELS)
    centre, scales = photos[:, middle].mean(0), photos[:, middle].std(0)
    rows = (np.vstack([photos, severe])[:, middle] - centre) / scales
    axes = PCA(N_AXES, svd_solver="full").fit(rows).components_
    residuals = (rows - rows @ axes.T @ axes)[: len(photos)]
    return centre, scales * np.sqrt(np.square(residuals).sum(1).mean()), axes


def _saved(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return Image.open(file)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), default=MODEL_FILE)
def main(folder: Path, output: Path) -> None:
    truth = read_truth(folder).query("not held_out")
    paths = [folder / "images" / path for path in truth.path]
    model = fit(paths, truth.score.to_numpy(), np.random.default_rng(0))
    save_file(vars(model), output)
    click.echo(f"Fitted {len(paths)} photos, and wrote {output}.")


if __name__ == "__main__":
    main()
