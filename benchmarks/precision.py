"""What bfloat16 costs in the quality of training: the same jobs and seeds in both precisions.

\b
python -m benchmarks.precision model FOLDER      as for benchmarks.detail
python -m benchmarks.precision repair PHOTOS
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from benchmarks import detail
from benchmarks.photos.__main__ import FOLDER, cases
from rkm import RobustGenRKM
from rkm.experiments.contamination import MIXED as MIXED_KINDS
from rkm.experiments.contamination import contaminate
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.io.sources import as_image_set
from rkm.repair import fitting
from rkm.repair.network import RestorationNetwork
from rkm.scan.scales import read_scales
from rkm.training.loop import Schedule, Trainer
from rkm.utils.devices import resolve_device
from rkm.utils.precision import FULL, MIXED, preferring
from rkm.utils.progress import showing

PRECISIONS = FULL, MIXED
SAMPLES = 1000
STEPS = 400  # Each U-Net trains for this many steps.

Figures = Iterator[tuple[str, str, float]]  # what is measured, the precision, and the value


def model(train: np.ndarray, test: np.ndarray, seed: int) -> Figures:
    rng, network = np.random.default_rng(seed), FeatureNetwork("resnet18", resolve_device("auto"))
    chosen = rng.permutation(train)[: detail.TRAINED]
    images, bad = contaminate(chosen, MIXED_KINDS, detail.CORRUPTED_SHARE, rng)
    real = Moments.of(network(rng.permutation(test)[:SAMPLES]))
    for precision in PRECISIONS:
        fitted = RobustGenRKM(
            evidence="model", detail=True, detail_steps=STEPS, precision=precision
        )
        fitted.set_params(random_state=seed).fit(images)
        yield "model: AUC", precision, roc_auc_score(bad, fitted.outlier_scores_)
        for name in ("model with detail: FD", "model: FD"):
            drawn = np.rint(fitted.sample(SAMPLES, seed) * 255).astype(np.uint8)
            yield name, precision, frechet_distance(real, Moments.of(network(drawn)))
            fitted._trained = replace(fitted._trained, detail=None)


def repair(photos: list[Path], seed: int) -> Figures:
    rng, device = np.random.default_rng(seed), resolve_device("auto")
    images = as_image_set([photos[row] for row in rng.permutation(len(photos))[:400]])
    crops = [
        fitting.training_pairs(read_scales(images, row)[0], 16, rng) for row in range(len(images))
    ]
    train, test = (torch.from_numpy(np.concatenate(x)) for x in (crops[1::2], crops[::2]))
    schedule = Schedule.of_steps(STEPS, fitting.LEARNING_RATE, fitting.BATCH_SIZE, seed)
    for precision in PRECISIONS:
        network = RestorationNetwork(seed).to(device)
        with preferring(precision):
            Trainer(network, train, schedule, [], None).run_until(schedule.epochs, "")
        with torch.no_grad():
            batches = (network.prepare(rows.to(device)) for rows in test.split(64))
            errors = [(network(x[:, :3]) - x[:, 3:]).square().mean().item() for x in batches]
        yield "repair: PSNR", precision, -10 * np.log10(np.mean(errors))


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(["model", "repair"]))
@click.argument("folder", type=FOLDER)
@click.option("--seed", "seeds", multiple=True, default=(7, 8, 9), show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of each seed's.")
def main(task: str, folder: Path, seeds: list[int], output: Path) -> None:
    def figures(seed: int) -> Figures:
        if task == "model":
            return model(*detail.read(folder), seed)
        return repair(cases.photos_in(folder), seed)

    with showing(False):
        rows = [(seed, *figure) for seed in seeds for figure in figures(seed)]
    table = pd.DataFrame(rows, columns=["seed", "measure", "precision", "value"])
    table = table.pivot_table("value", ["measure", "seed"], "precision", sort=False)
    click.echo(table.groupby("measure", sort=False).mean().round(4).to_string())
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.round(4).to_csv(output)


if __name__ == "__main__":
    main()
