"""The estimator's training: the pipeline's defaults, scaled to the images at hand."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from rkm.detection import Criteria, Detector
from rkm.errors import RKMError
from rkm.models import Model, build_for
from rkm.models.custom import with_own_networks
from rkm.networks import N_FEATURES
from rkm.reweighting import reweight
from rkm.robust import step
from rkm.trained import Trained
from rkm.training import Schedule, train

LEARNING_RATE, BATCH_SIZE, SSIM = 2e-3, 50, 0.1
WARM_UP_SHARE = 1 / 6


def default_epochs(count: int) -> int:
    """30 for 3,000 images. The number of steps grows with the square root of the count."""
    return max(3, round(30 * math.sqrt(3000 / count)))


def schedule_for(
    count: int, n_components: int, epochs: int | None, lr: float, seed: int
) -> Schedule:
    return Schedule(epochs or default_epochs(count), lr, max(BATCH_SIZE, 2 * n_components), seed)


def new_model(
    images: Tensor, n_components: int, networks: tuple[nn.Module, nn.Module] | None, seed: int
) -> Model:
    _, height, width, colours = images.shape
    if networks:
        return with_own_networks(*networks, (height, width, colours), n_components, ssim=SSIM)
    if n_components > N_FEATURES:
        raise RKMError(
            f"n_components={n_components} is more than the {N_FEATURES} features. Lower it."
        )
    return build_for(images, "gen_rkm", None, n_components, seed, ssim=SSIM)


def fit_new(model: Model, images: Tensor, criteria: Criteria, schedule: Schedule) -> Trained:
    """Warm up with unit weights, then spend the rest of the epochs on reweighting."""
    warm_up = max(1, round(schedule.epochs * WARM_UP_SHARE))
    base = train(model, images, replace(schedule, epochs=warm_up))
    return reweight(base, images, criteria, replace(schedule, epochs=schedule.epochs - warm_up))


def fit_further(
    trained: Trained, detector: Detector, images: Tensor, criteria: Criteria, schedule: Schedule
) -> Trained:
    """No second warm-up, which would teach the outliers again. The images may be new ones."""
    weights = step(detector.score(trained.model, images), detector.cut)
    base = replace(trained, weights=torch.from_numpy(weights).float())
    return reweight(base, images, criteria, schedule)
