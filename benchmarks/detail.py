"""Samples with detail, beside two controls and real images.

\b
python -m benchmarks.detail FOLDER [--no-controls]

FOLDER holds the IDX files of MNIST or Fashion-MNIST, or image folders named train and test.
Needs `pip install -e '.[pipeline]'`.
"""

import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.base import clone
from torch import Tensor, nn

from rkm import RobustGenRKM
from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets import published
from rkm.experiments.figures import mosaic
from rkm.experiments.metrics.errors import nearest_distance
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import (
    Manifold,
    Moments,
    frechet_distance,
    precision_and_recall,
)
from rkm.genrkm.detail import STEPS, with_detail
from rkm.genrkm.models.base import Model
from rkm.io.resizing import read_images
from rkm.utils.devices import resolve_device
from rkm.utils.progress import showing

TRAINED, COMPARED, CORRUPTED_SHARE = 3000, 2000, 0.2
DEVELOPMENT = 5000  # The settings were chosen on this many images at the end of an IDX file.
MORE_STEPS = 1.4  # The control `no_code` gets the steps that the Gen-RKM's time would pay for.


class MeanImage(Model):
    """A stand-in for the Gen-RKM that decodes every code to one image, which tells nothing."""

    def __init__(self, like: Model, image: Tensor) -> None:
        super().__init__(like.architecture, nn.Identity(), nn.Identity())
        self.image = nn.Parameter(image.permute(2, 0, 1).to(like.device), requires_grad=False)

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        raise TypeError("There is nothing to train.")

    def encode(self, batch: Tensor) -> Tensor:
        return batch.new_zeros(len(batch), self.architecture.n_components)

    def decode(self, codes: Tensor) -> Tensor:
        return self.image.expand(len(codes), -1, -1, -1)


def read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    if (folder / "train").is_dir():
        return read_images(folder / "train").images, read_images(folder / "test").images
    train, test = (
        published.read_idx_images(folder / f"{p}-images-idx3-ubyte.gz") for p in ("train", "t10k")
    )
    return train[:-DEVELOPMENT], test


def without_code(model: RobustGenRKM, images: np.ndarray, steps: int, seed: int) -> RobustGenRKM:
    """Train the U-Net alone. It is given the model's weights of the images at no cost."""
    trained, data, control = model._trained, torch.from_numpy(images), copy(model)
    mean = torch.tensordot(trained.weights, data / 255, 1) / trained.weights.sum()
    blind = replace(trained, model=MeanImage(trained.model, mean))
    control._trained = with_detail(blind, data, round(steps * MORE_STEPS), seed)
    return control


def rows(
    train: np.ndarray, test: np.ndarray, controls: bool, seed: int, steps: int
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Yield each row of figures, with the images that it describes."""
    rng = np.random.default_rng(seed)
    images, mask = contaminate(rng.permutation(train)[:TRAINED], "noise", CORRUPTED_SHARE, rng)
    held_out = rng.permutation(test)[:COMPARED]
    network = FeatureNetwork("resnet18", resolve_device("auto"))
    real = network(held_out)

    def row(name: str, drawn: np.ndarray, **more: float) -> tuple[dict[str, Any], np.ndarray]:
        drawn = drawn if drawn.dtype == np.uint8 else np.rint(drawn * 255).astype(np.uint8)
        features = network(drawn)
        precision, recall = precision_and_recall(Manifold.of(real), Manifold.of(features))
        figures = {
            "fd": frechet_distance(Moments.of(real), Moments.of(features)),
            "precision": precision,
            "recall": recall,
            "nearest": nearest_distance(held_out if name == "real" else drawn, images),
        }
        return {"arm": name, "seed": seed} | figures | more, drawn

    yield row("real", images[~mask][:COMPARED])
    ours = RobustGenRKM(evidence="model", detail=True, detail_steps=steps, random_state=seed)
    arms: dict[str, Callable[[], RobustGenRKM]] = {"ours": lambda: ours.fit(images)}
    if controls:
        arms["no_code"] = lambda: without_code(ours, images, steps, seed)
        arms["no_weights"] = lambda: clone(ours).set_params(contamination=0.0).fit(images)
    for arm, fit in arms.items():
        start = time.process_time()
        model, seconds = fit(), time.process_time() - start
        yield row(arm, model.sample(COMPARED, seed), seconds=seconds)
    ours._trained = replace(ours._trained, detail=None)
    yield row("no_detail", ours.sample(COMPARED, seed))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--controls/--no-controls", default=True, show_default=True)
@click.option("--seed", default=1, show_default=True, help="Settings were chosen on others.")
@click.option("--steps", default=STEPS, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV, and a PNG beside it.")
def main(folder: Path, controls: bool, seed: int, steps: int, output: Path | None) -> None:
    table, shown = [], []
    with showing(False):
        for figures, images in rows(*read(folder), controls, seed, steps):
            click.echo(figures)
            table.append(figures)
            shown.append(images[:48])
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).round(4).to_csv(output, index=False)
        sheet = mosaic(np.concatenate(shown), 2 * len(shown), 24)
        Image.fromarray(sheet).save(output.with_suffix(".png"))


if __name__ == "__main__":
    main()
