"""A data set contaminated as in the paper, and the measures of a model that learnt from it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rkm.corruptions.arrays import noise
from rkm.experiments.datasets import published
from rkm.experiments.metrics.errors import detection_metrics
from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Moments, frechet_distance
from rkm.genrkm.generation import latent_search
from rkm.genrkm.latent import Generator
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import reconstruct
from rkm.genrkm.trained import Trained
from rkm.io.pixels import to_bytes
from rkm.utils.seeds import derive_seed

DATASETS = {"mnist": published.mnist, "fashion_mnist": published.fashion_mnist}
TRAIN_SIZE, TEST_SIZE, FRACTION = 3000, 5000, 0.2  # These are the paper's.
SAMPLES, DENOISED = 2000, 1000


@dataclass(frozen=True)
class Case:
    """The images of one run. Unless the noise is clipped, noisy ones are floats beyond 0 to 255."""

    dataset: str
    clipped: bool
    seed: int
    train: Tensor
    outliers: np.ndarray  # whether each training image is noisy
    test: Tensor
    noisy_test: Tensor

    @classmethod
    def of(cls, dataset: str, clipped: bool, seed: int) -> Self:
        train, test = _images(dataset)
        rng = np.random.default_rng(derive_seed(seed, "contaminate"))
        outliers = rng.permutation(len(train)) < FRACTION * len(train)

        def noisy(images: np.ndarray) -> Tensor:
            values = torch.from_numpy(noise(images / 255, rng))
            return to_bytes(values.clamp(0, 1)) if clipped else 255 * values.float()

        dirty = torch.where(
            torch.tensor(outliers).view(-1, 1, 1, 1), noisy(train), torch.tensor(train)
        )
        return cls(dataset, clipped, seed, dirty, outliers, torch.tensor(test), noisy(test))

    def held_out_error(self, model: Model) -> float:
        """Return the mean squared error of reconstructing the clean test images."""
        return (reconstruct(model, self.test) - self.test / 255).square().mean().item()

    def detection(self, flagged: np.ndarray) -> dict[str, float | None]:
        found = detection_metrics(self.outliers, flagged, flagged)
        return {key: found[key] for key in ("recall", "false_flags")}

    def distance(self, trained: Trained, sampler: str) -> float:
        """Return the Fréchet distance of samples from the test images, on ResNet-18 features."""
        rng = np.random.default_rng(derive_seed(self.seed, "samples"))
        samples = to_bytes(Generator(trained, sampler).sample(SAMPLES, rng))
        return frechet_distance(
            _test_moments(self.dataset), Moments.of(_network()(samples.numpy()))
        )

    def denoising_error(self, trained: Trained, denoiser: str) -> float:
        """Return the mean absolute error of denoising the first of the test images."""
        noisy, clean = self.noisy_test[:DENOISED], self.test[:DENOISED]
        if denoiser == "search":
            denoised = latent_search(trained.model, trained.retained_codes, noisy)
        else:
            denoised = reconstruct(trained.model, noisy)
        return (denoised - clean / 255).abs().mean().item()


@cache
def _images(dataset: str) -> tuple[np.ndarray, np.ndarray]:
    split = DATASETS[dataset]()
    return split.train[:TRAIN_SIZE], split.test[:TEST_SIZE]


@cache
def _network() -> FeatureNetwork:
    return FeatureNetwork("resnet18", torch.device("cpu"))


@cache
def _test_moments(dataset: str) -> Moments:
    return Moments.of(_network()(_images(dataset)[1]))
