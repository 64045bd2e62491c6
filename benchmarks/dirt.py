"""Compare ways to train a generator on a set whose real faults people have labelled.

SET holds `images/` and `truth.csv`, as for `benchmarks.real`. The pipeline's stages split it, and
leave the bad images out of the test set. Each method is then trained and measured by the functions
of the later stages. Those train no VAE here, and scan only once for all the seeds.

Datalab comes with `pip install -e '.[pipeline,benchmark]'`.
"""

import shutil
from collections.abc import Iterator
from contextlib import chdir
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
import torch
from dvc.utils.hydra import apply_overrides
from PIL import Image
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from benchmarks.photos import contenders
from benchmarks.real_sets import read_truth
from rkm.experiments.metrics.errors import detection_metrics, squared_error
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Reference, kernel_distance, kernel_mean
from rkm.genrkm.fitting import run_rounds
from rkm.genrkm.latent import Generator
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.outliers.fitting import Criteria
from rkm.genrkm.trained import Trained, run_unweighted, train
from rkm.io.mosaics import mosaic
from rkm.io.pixels import to_bytes
from rkm.io.sources import as_image_set
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.scan.checks.base import unit
from rkm.training.loop import Schedule, Trainer
from rkm.utils.devices import resolve_device
from rkm.utils.precision import preferring
from stages import contaminate, download
from stages.generate import draw_samples
from stages.reweight import criteria_for
from stages.support import files
from stages.support.params import load_params
from stages.support.schema import Params
from stages.support.training import fine_tuning, training_images
from stages.train import new_model

PARAMS = Path(__file__).parents[1] / "params.yaml"
# These keep a set to minutes on one core. They were fixed before any sample was measured.
SETTINGS = (
    *("dataset=folder", "data.size=32", "reweight.evidence=scan", "evaluate.samples=1000"),
    *("train.epochs=4", "reweight.epochs=16", "reweight.lr_decay=true"),
)
SHEET_COLUMNS = 24

Row = dict[str, object]


class Evaluator:
    """Measures images against the clean test images, and flags against the truth."""

    def __init__(self, images: np.ndarray, truth: pd.DataFrame, params: Params) -> None:
        self.images = images
        self.bad, self.unseen = truth.bad.eq(1).to_numpy(), truth.held_out.to_numpy()
        with np.load(files.TEST_IMAGES) as stored:
            self.test = stored["clean"]
        self.network = FeatureNetwork(params.evaluate.features, resolve_device(params.device))
        self.reference = Reference.of(self.network(self.test))
        self.neighbours = NearestNeighbors(n_neighbors=1).fit(_pixels(images))

    def real_images(self) -> Iterator[Row]:
        """Measure the training images as if they were samples. None is its own neighbour."""
        features = self.network(self.images)
        near_bad = self.bad[self.neighbours.kneighbors(return_distance=False)[:, 0]]
        for name, rows in (("all_images", np.ones_like(self.bad)), ("clean_images", ~self.bad)):
            kid = kernel_distance(self.reference, features[rows])
            yield {"method": name, "kid": kid, "near_bad": near_bad[rows].mean()}

    def samples(self, samples: np.ndarray) -> tuple[Row, np.ndarray]:
        """Also return each test image's term of the KID, whose spread gives a standard error."""
        features = self.network(samples)
        nearest = self.neighbours.kneighbors(_pixels(samples), return_distance=False)[:, 0]
        terms = [
            -2 * kernel_mean(point[None], features) for point in self.reference.manifold.points
        ]
        kid = kernel_distance(self.reference, features)
        return {"kid": kid, "near_bad": self.bad[nearest].mean()}, np.array(terms)

    def reconstruction(self, trained: Trained) -> Row:
        drawn = to_bytes(reconstruct(trained.model, torch.from_numpy(self.test))).numpy()
        return {"reconstruction_mse": squared_error(self.test, drawn)}

    def flags(self, flagged: np.ndarray) -> Row:
        """Measure all the training images, and those that had no part in the scan's settings."""
        row: Row = {}
        for prefix, rows in (("", slice(None)), ("unseen_", self.unseen)):
            found = detection_metrics(self.bad[rows], flagged[rows], flagged[rows])
            row |= {prefix + key: found[key] for key in ("recall", "false_flags")}
        return row


def _pixels(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32)


@click.command(help=__doc__)
@click.argument(
    "folder", metavar="SET", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A further parameter.")
@click.option("--sheet", type=click.Path(path_type=Path), help="A PNG of each run's samples.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(
    folder: Path, seeds: int, overrides: tuple[str, ...], sheet: Path | None, output: Path | None
) -> None:
    truth = read_truth(folder).set_index("path")
    own = f"data.path='{folder.resolve() / 'images'}'", "data.truth=data/bad.csv"
    with TemporaryDirectory() as workspace, chdir(workspace):
        Path("data").mkdir()
        truth[truth.bad == 1].to_csv("data/bad.csv")
        apply_overrides(shutil.copy(PARAMS, "."), [*SETTINGS, *own, *overrides])
        params = load_params()
        with preferring(params.precision):
            download.main(params)
            contaminate.main(params)
            table, strips = compare(truth.loc[files.TrainingRows.load().names], params, seeds)
    click.echo(table.groupby("method", sort=False).mean().drop(columns="seed").T.to_string())
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(output, index=False, float_format="%.5g")
    if sheet:
        Image.fromarray(np.vstack(strips)).save(sheet)


def compare(
    truth: pd.DataFrame, params: Params, seeds: int
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return a row of figures and a strip of samples for each run, in the current workspace."""
    images, device = training_images(), resolve_device(params.device)
    evaluator = Evaluator(images.numpy(), truth, params)
    originals, undecided = as_image_set(files.originals()), [""] * len(images)
    schemes = {}
    for scheme in ("paper", "profile"):
        reweight = params.reweight.model_copy(update={"scheme": scheme})
        own = params.model_copy(update={"reweight": reweight})
        schemes[scheme] = criteria_for(images, originals, undecided, own, device)
    scan = schemes["profile"].scan
    assert scan is not None
    dropped = contenders.datalab(unit(scan.embeddings, np.float32)).flags

    rows, strips = list(evaluator.real_images()), []
    for seed in range(seeds):
        seeded = params.model_copy(update={"seed": seed})
        terms = {}
        for method, trained, flagged in train_all(images, schemes, dropped, evaluator.bad, seeded):
            samples = draw_samples(Generator(trained, params.generate.sampler), seeded)[0]
            row, terms[method] = evaluator.samples(samples)
            change = terms[method] - terms["unweighted"]
            row["kid_change_error"] = change.std(ddof=1) / np.sqrt(len(change))
            row |= evaluator.reconstruction(trained) | evaluator.flags(flagged)
            rows.append({"method": method, "seed": seed} | row)
            click.echo(rows[-1])
            strips.append(mosaic(samples, 1, SHEET_COLUMNS))
    counts = {"train": len(images), "bad": evaluator.bad.sum(), "test": len(evaluator.test)}
    return pd.DataFrame(rows).assign(**counts), strips


def train_all(
    images: Tensor,
    schemes: dict[str, Criteria],
    dropped: np.ndarray,
    bad: np.ndarray,
    params: Params,
) -> Iterator[tuple[str, Trained, np.ndarray]]:
    """Yield each method's name, model and flags. All but Datalab's start from one base model."""
    base = base_model(images, params)
    yield "unweighted", run_unweighted(tuner(base, images, params)), np.zeros_like(bad)
    for scheme, criteria in schemes.items():
        trained = run_rounds(tuner(base, images, params), criteria, params.reweight.rounds)
        yield scheme, trained, trained.flagged.numpy()
    kept = images[~dropped]
    yield "datalab", run_unweighted(tuner(base_model(kept, params), kept, params)), dropped
    trainer = tuner(base, images, params)
    trainer.weights[torch.tensor(bad)] = OUTLIER_WEIGHT
    yield "truth", run_unweighted(trainer), bad  # The weights stay as they were just set.


def base_model(images: Tensor, params: Params) -> Trained:
    model = new_model("gen_rkm", images, params).to(resolve_device(params.device))
    settings = params.train
    return train(
        model, images, Schedule(settings.epochs, settings.lr, settings.batch_size, params.seed)
    )


def tuner(base: Trained, images: Tensor, params: Params) -> Trainer:
    return Trainer(deepcopy(base.model), images, fine_tuning(params), base.history, None)


if __name__ == "__main__":
    main()
