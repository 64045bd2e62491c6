"""Small jobs on scikit-learn's bundled images, on one device and on the CPU in float32."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from sklearn.datasets import load_digits, load_sample_images

from rkm.experiments.contamination import contaminate
from rkm.genrkm.estimator import RobustGenRKM
from rkm.numerics.neighbours import nearest
from rkm.repair.network import RestorationNetwork
from rkm.scan.backbone import SIDE, Backbone, NoBackbone
from rkm.scan.checks.base import unit
from rkm.training.loop import Schedule, Trainer
from rkm.utils.devices import full_float32
from rkm.utils.precision import FULL, preferring

Result = TypeVar("Result")


class Place(NamedTuple):
    device: torch.device
    precision: str


REFERENCE = Place(torch.device("cpu"), FULL)


class Gap(NamedTuple):
    """A sound device stays at or below the limit."""

    name: str
    value: float
    limit: float


class Trial(NamedTuple):
    what: str
    seconds: list[float]  # in the place, then in the reference if that is another
    gaps: list[Gap]


def training(place: Place) -> Trial:
    clean = (load_digits().images[:1000, :, :, None] * (255 / 16)).round().astype(np.uint8)
    images, noised = contaminate(clean, "noise", 0.2, np.random.default_rng(0))

    def fit(where: Place) -> RobustGenRKM:
        settings = {"device": str(where.device), "precision": where.precision, "random_state": 0}
        return RobustGenRKM(4, epochs=12, evidence="model").set_params(**settings).fit(images)

    def error(model: RobustGenRKM) -> float:
        return np.square(model.inverse_transform(model.transform(clean)) - clean / 255).mean()

    seconds, (own, *others) = _timed(fit, place)
    gaps = [Gap("share of wrong flags", np.mean(own.outlier_mask_ != noised), 0.05)]
    for cpu in others:
        gaps.append(Gap("error, relative to the CPU's", abs(error(own) / error(cpu) - 1), 0.1))
    if place.device.type != "cpu":
        moved = own.outlier_scores_ + own.set_params(device="cpu").score_samples(images)
        gaps.append(Gap("the same model's scores on the CPU", np.abs(moved).max(), 0.01))
    return Trial("a model on 1,000 digits, a fifth of them noised", seconds, gaps)


def mending(place: Place) -> Trial:
    clean = _crops(64, 24)
    noisy = (clean + np.random.default_rng(0).normal(0, 40, clean.shape)).clip(0, 255)
    pairs = torch.from_numpy(np.concatenate([noisy.astype(np.uint8), clean], 3))

    def learn(where: Place) -> float:
        trainer = Trainer(
            RestorationNetwork().to(where.device), pairs, Schedule(5, 2e-3, 8, 0), [], None
        )
        trainer.run_until(5, "")
        return trainer.history[-1]["mse"] / np.mean(np.square((noisy - clean) / 255))

    seconds, (own, *others) = _timed(learn, place)
    gaps = [Gap("share of the noise that is left", own, 0.5)]
    gaps += [Gap("that, relative to the CPU's", abs(own / cpu - 1), 0.15) for cpu in others]
    return Trial("a U-Net on 64 noisy crops", seconds, gaps)


def scanning(place: Place) -> Trial:
    crops = _crops(8, SIDE)
    crops = np.concatenate([crops, crops[:, :, ::-1]])

    with _any_backbone() as (name, which):
        networks = {}
        for where in {place, REFERENCE}:
            with preferring(where.precision):
                networks[where] = Backbone(name, where.device, download=False)
            networks[where](crops[:1])  # so that loading it is not timed
        with full_float32():
            seconds, (own, *others) = _timed(lambda at: unit(networks[at](crops)[1]), place)
    found = nearest(own, 1, place.device).cosines[:, 0]
    exact = (own @ own.T - 2 * np.eye(len(own))).max(1)
    gaps = [Gap("nearest neighbours' cosines", np.abs(found - exact).max(), 1e-3)]
    gaps += [Gap("1 − cosine to the CPU's", 1 - (own * cpu).sum(1).min(), 2e-3) for cpu in others]
    return Trial(f"16 crops through {which}", seconds, gaps)


def _timed(job: Callable[[Place], Result], place: Place) -> tuple[list[float], list[Result]]:
    seconds, results = [], []
    for where in dict.fromkeys([place, REFERENCE]):
        with preferring(where.precision):
            start = time.perf_counter()
            results.append(job(where))
            seconds.append(time.perf_counter() - start)
    return seconds, results


def _crops(count: int, side: int) -> np.ndarray:
    photos, rng = np.array(load_sample_images().images), np.random.default_rng(0)
    corners = rng.integers(np.subtract(photos.shape[:3], [0, side, side]), size=(count, 3))
    return np.array([photos[i, top : top + side, left : left + side] for i, top, left in corners])


@contextmanager
def _any_backbone() -> Iterator[tuple[Path, str]]:
    with TemporaryDirectory() as scratch:
        try:
            found = Backbone(None, REFERENCE.device, download=False).folder, "DINOv2"
        except NoBackbone:
            from safetensors.torch import save_file
            from transformers import Dinov2Config, Dinov2Model

            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                network = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6))
            network.config.save_pretrained(scratch)
            save_file(network.state_dict(), Path(scratch, "model.safetensors"))
            found = Path(scratch), "DINOv2 with random weights, as the real ones are not here"
        yield found
