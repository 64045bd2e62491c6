"""Samples with detail, beside controls and real images.

\b
python -m benchmarks.detail FOLDER [--arm no_code] [--minutes 60]

FOLDER holds the IDX files of MNIST or Fashion-MNIST, or image folders named train and test. Of
any other folder, every third image is held out. Needs `pip install -e '.[pipeline]'`.

A published set gives 3,000 training images, a fifth of them with the paper's noise, and the model
is not told that share. The published CIFAR-10 had 500 images a class, recoded as JPEG. Each
published run had one core, and the one on 200 images had `--images 200 --steps 10000 --width 32`.

`nearest` is the median distance to the nearest training image, and `copies` the share that the
scan's search for copies groups with one. For real images, both are those of the test images.
`samples_by_pixels` is the share of 200 samples that the model withholds as copies. The U-Net
without codes gets 15% more steps, the images' weights, and its best guidance on the test images.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.base import clone

from rkm import RobustGenRKM
from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets import published
from rkm.experiments.metrics.errors import nearest_distance
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import (
    Manifold,
    Moments,
    frechet_distance,
    precision_and_recall,
)
from rkm.genrkm.detail import flow
from rkm.genrkm.detail.codes import CodeSpace, thumbnails_of
from rkm.genrkm.detail.training import train_flow
from rkm.genrkm.models.inference import draw
from rkm.io.image_set import ImageSet
from rkm.io.mosaics import mosaic
from rkm.io.resizing import read_images
from rkm.scan.duplicates.pairs import BY_SKETCH
from rkm.scan.duplicates.search import among_images
from rkm.utils.devices import resolve_device
from rkm.utils.precision import PRECISIONS, precision_on, preferring
from rkm.utils.progress import showing

TRAINED, COMPARED, CORRUPTED_SHARE = 3000, 2000, 0.2
DEVELOPMENT = 5000  # This many images at the end of an IDX file are kept for choosing settings.
CONTROLS = ("no_code", "no_weights")
# The U-Net alone gets the further steps that the Gen-RKM's time would pay for. It also gets
# whichever of these guidances scores best on the test images: a strength, and its last time.
MORE_STEPS = 1.15
NO_CODE_GUIDANCES = (0.4, 0.6), (0.8, 0.6), (1.3, 0.6), (2.5, 0.6), (4.0, 0.6), (1.3, 1.0)

Row = tuple[dict[str, Any], np.ndarray]  # the figures, and the images that they describe


@dataclass(frozen=True)
class Task:
    images: np.ndarray  # to train on, some of them corrupted
    is_corrupted: np.ndarray
    held_out: np.ndarray
    originals: ImageSet | None = None


def read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and test images of a published set."""
    if (folder / "train").is_dir():
        return read_images(folder / "train").images, read_images(folder / "test").images
    train, test = (
        published.read_idx_images(folder / f"{p}-images-idx3-ubyte.gz") for p in ("train", "t10k")
    )
    return train[:-DEVELOPMENT], test


def task_of(folder: Path, count: int, size: int | None, seed: int) -> Task:
    """A published set gets the paper's noise. Any other folder is taken as it comes."""
    rng = np.random.default_rng(seed)
    if (folder / "train").is_dir() or any(folder.glob("*-ubyte.gz")):
        train, test = read(folder)
        images, mask = contaminate(rng.permutation(train)[:count], "noise", CORRUPTED_SHARE, rng)
        return Task(images, mask, rng.permutation(test)[:COMPARED])
    resized = read_images(folder, size)
    order = rng.permutation(len(resized.images))
    held_out, rows = order[: len(order) // 3], order[len(order) // 3 :][:count]
    originals = resized.originals().take(rows)
    images = resized.images
    return Task(images[rows], np.zeros(len(rows), bool), images[held_out], originals)


def without_code(model: RobustGenRKM, images: np.ndarray, seed: int) -> flow.Flow:
    """Train the U-Net alone. It is given the model's weights of the images at no cost."""
    trained, detail, data = model._trained, model._generator.detail, torch.from_numpy(images)
    assert detail
    mean = trained.weights @ thumbnails_of(data).flatten(1) / trained.weights.sum()
    nothing = CodeSpace(mean, torch.zeros(len(mean), 1), torch.zeros(1, len(mean)))
    plan = detail.plan._replace(steps=round(MORE_STEPS * detail.plan.steps))
    alone = flow.Flow(detail.flow.shape, nothing, plan, seed).to(trained.model.device)
    alone.mirrors = detail.flow.mirrors
    codes = torch.zeros(len(data), 2, 1)
    alone.measure_scales(data[trained.retained], codes[trained.retained, 0])
    with preferring(model.precision):
        train_flow(alone, data, codes, trained.weights, seed)
    return alone


def copies_among(drawn: np.ndarray, images: np.ndarray) -> float:
    """Return the share of the drawn images that the search for copies groups with a given one."""
    groups = among_images(np.concatenate([images, drawn]), reach=BY_SKETCH)
    return float(np.isin(groups[len(images) :], groups[: len(images)]).mean())


def rows(
    task: Task, ours: RobustGenRKM, controls: Sequence[str], keep: Path | None
) -> Iterator[Row]:
    seed, images = ours.random_state, task.images
    assert isinstance(seed, int)
    network = FeatureNetwork("resnet18", resolve_device("auto"))
    real = network(task.held_out)

    def row(arm: str, drawn: np.ndarray, **more: Any) -> Row:
        drawn = drawn if drawn.dtype == np.uint8 else np.rint(drawn * 255).astype(np.uint8)
        features = network(drawn)
        precision, recall = precision_and_recall(Manifold.of(real), Manifold.of(features))
        new = task.held_out if arm == "real" else drawn
        figures = {
            "fd": frechet_distance(Moments.of(real), Moments.of(features)),
            "precision": precision,
            "recall": recall,
            "nearest": nearest_distance(new, images),
            "copies": copies_among(new, images),
        }
        return {"arm": arm, "seed": seed} | figures | more, drawn

    def fitted(arm: str, model: RobustGenRKM) -> tuple[RobustGenRKM, dict[str, Any]]:
        """Fit the model, or open the one that an earlier run has kept."""
        path = keep and keep / f"{arm}.safetensors"
        if path and path.exists():
            return RobustGenRKM.load(path), pd.read_json(
                path.with_suffix(".json"), typ="series"
            ).to_dict()
        start = time.perf_counter()
        model.fit(images, originals=task.originals)
        costs = _costs(model, start)
        if path:
            model.save(path)
            pd.Series(costs).to_json(path.with_suffix(".json"))
        return model, costs

    def with_detail(arm: str, model: RobustGenRKM, costs: dict[str, Any]) -> Row:
        assert model.copies_
        assert model.detail_plan_
        unfiltered = {
            f"{name}_{key}": value
            for name, figures in model.copies_.items()
            for key, value in figures.items()
        }
        return row(arm, model.sample(COMPARED, seed), **costs, **model.detail_plan_, **unfiltered)

    yield row("real", images[~task.is_corrupted][:COMPARED])
    # This fit also leaves the scan's features in the cache, so that no other arm is timed with it.
    plain, _ = fitted("no_detail", clone(ours).set_params(detail=False, minutes=None))
    yield row("no_detail", plain.sample(COMPARED, seed))
    model, costs = fitted("ours", clone(ours))
    yield with_detail("ours", model, costs)
    if "no_weights" in controls:
        assert model.detail_plan_
        unweighted = clone(ours).set_params(contamination=0.0, minutes=None, **model.detail_plan_)
        yield with_detail("no_weights", *fitted("no_weights", unweighted))
    if "no_code" in controls:
        start = time.perf_counter()
        alone = without_code(model.set_params(precision=ours.precision), images, seed)
        costs = _costs(ours, start)
        tried = []
        for guidance in NO_CODE_GUIDANCES:
            alone.guidance.copy_(torch.tensor(guidance))
            drawn = draw(model._model(), alone.draw, torch.zeros(COMPARED, 1), np.arange(COMPARED))
            tried.append(row("no_code", drawn.numpy(), **costs, guidance=guidance[0]))
            click.echo(f"With the guidance {guidance}: {tried[-1][0]['fd']:.1f}", err=True)
        yield min(tried, key=lambda each: each[0]["fd"])


def _costs(model: RobustGenRKM, start: float) -> dict[str, Any]:
    with preferring(model.precision):
        arithmetic = precision_on(resolve_device("auto"))
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "threads": torch.get_num_threads(), "arithmetic": arithmetic}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--arm", "controls", multiple=True, type=click.Choice(CONTROLS), help="A control.")
@click.option("--images", "count", default=TRAINED, show_default=True, help="To train on, at most.")
@click.option("--size", type=int, help="The longer side, for a folder of your own.")
@click.option("--minutes", type=float, help="As for `rkm fit`.")
@click.option("--steps", type=int, help="Those of the detail network.")
@click.option("--width", type=int, help="That of the detail network.")
@click.option("--precision", default="auto", type=click.Choice(PRECISIONS))
@click.option("--seed", default=1, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="A folder to keep the models in.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV, and a PNG beside it.")
def main(
    folder: Path,
    controls: Sequence[str],
    count: int,
    size: int | None,
    minutes: float | None,
    steps: int | None,
    width: int | None,
    precision: str,
    seed: int,
    keep: Path | None,
    output: Path | None,
) -> None:
    ours = RobustGenRKM(
        detail=True,
        minutes=minutes,
        detail_steps=steps,
        detail_width=width,
        precision=precision,
        random_state=seed,
    )
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    table, shown = [], np.empty(0)
    with showing(False):
        for figures, images in rows(task_of(folder, count, size, seed), ours, controls, keep):
            click.echo(figures)
            table.append(figures)
            if figures["arm"] == "ours":
                shown = images[:96]
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).round(4).to_csv(output, index=False)
        Image.fromarray(mosaic(shown, 6, 16)).save(output.with_suffix(".png"))


if __name__ == "__main__":
    main()
