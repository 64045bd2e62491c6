"""Disentanglement of Gen-RKM with and without weights, on the drawn sets with known factors.

The models are trained and scored as in the pipeline, with its presets, but no VAE is trained and
nothing is sampled. Each is scored on its rotated axes, and on the principal axes of eq. 6. Where
the preset uses the Isomap embedding, the robust model is also trained without it.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import torch
import yaml

from benchmarks.showing import show
from rkm.experiments.contamination import mix
from rkm.experiments.datasets import SOURCES
from rkm.experiments.datasets.split import Split
from rkm.experiments.metrics.disentanglement import dci
from rkm.genrkm.fitting import reweight
from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.models.inference import encode
from rkm.genrkm.models.isomap import IsomapRKM
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.trained import Trained, train
from rkm.training.loop import Schedule
from rkm.utils.precision import preferring
from rkm.utils.seeds import derive_seed

PRESETS = yaml.safe_load((Path(__file__).parents[1] / "params.yaml").read_bytes())["presets"]
HAS_HUES = {"sprites": False, "rooms": True}
SEEDS = (11, 12, 13, 14, 15)  # No setting was chosen on these.


def train_all(split: Split, preset: dict[str, Any], seed: int) -> Iterator[tuple[str, Trained]]:
    """Yield each method's model. The robust and the plain one start from the same base model."""
    assert split.outliers is not None
    rng = np.random.default_rng(derive_seed(seed, "contaminate"))
    size, fraction = preset["data"]["train_size"], preset["contaminate"]["fraction"]
    images = torch.from_numpy(mix(split.train, split.outliers, size, fraction, rng)[0])
    settings, tuning = preset["train"], preset["reweight"]
    first = Schedule(settings["epochs"], settings["lr"], settings["batch_size"], seed)
    rest = replace(first, epochs=tuning["epochs"], decay=tuning["lr_decay"])

    options = preset["model"] | preset["gen_rkm"] | {"ssim": settings["ssim"]}
    isomap = options.pop("isomap")

    def base_model(kind: str, **own: Any) -> Trained:
        model = build_for(images, kind, seed=seed, **options, **own)
        assert isinstance(model, GenRKM)
        trained = train(model, images, first)
        model.nested_dropout, model.noise_width = 0, 0  # The pipeline's file lacks it too.
        return trained

    base = base_model(IsomapRKM.kind, isomap=isomap) if isomap else base_model(GenRKM.kind)
    yield "robust", reweight(deepcopy(base), images, Criteria(), rest)
    yield "gen_rkm", train(base.model, images, rest, base.history)
    if isomap:
        yield "robust_without_isomap", reweight(base_model(GenRKM.kind), images, Criteria(), rest)


def score(trained: Trained, split: Split, has_hues: bool, seed: int) -> Iterator[dict[str, Any]]:
    """Yield the DCI scores of the rotated codes, and of the same codes turned back."""
    model, factors, seed = trained.model, split.factors, derive_seed(seed, "dci")
    assert isinstance(model, GenRKM)
    assert model.rotation is not None
    assert factors is not None
    rotated = encode(model, torch.from_numpy(split.test)).numpy()
    for axes, codes in (("rotated", rotated), ("principal", rotated @ model.rotation.numpy().T)):
        scores = dci(codes, factors, seed)
        if has_hues:
            shifted = dci(codes, with_best_origins(factors, codes), seed)
            scores |= {f"{key}_shifted": value for key, value in shifted.items() if "lasso" in key}
        yield {"axes": axes} | {key.removeprefix("dci_"): value for key, value in scores.items()}


def with_best_origins(hues: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Count each column of hues from the origin that makes it most correlated with a code.

    Hue is a circle, so no image shows where its count starts, and an axis may start elsewhere.
    """

    def correlation(counted: np.ndarray) -> float:
        return np.abs(np.corrcoef(counted, codes.T)[0, 1:]).max()

    columns = []
    for column in hues.T:
        steps = len(np.unique(column))
        columns.append(max(((column - origin) % steps for origin in range(steps)), key=correlation))
    return np.column_stack(columns)


@click.command(help=__doc__)
@click.argument("dataset", type=click.Choice(list(HAS_HUES)))
@click.option("--seed", "seeds", type=int, multiple=True, default=SEEDS, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(dataset: str, seeds: tuple[int, ...], output: Path | None) -> None:
    split, rows = SOURCES[dataset](), []
    with preferring("auto"):
        for seed in seeds:
            for method, trained in train_all(split, PRESETS[dataset], seed):
                scores = score(trained, split, HAS_HUES[dataset], seed)
                rows += [{"seed": seed, "method": method} | each for each in scores]
    show(pd.DataFrame(rows).round(4), output)


if __name__ == "__main__":
    main()
