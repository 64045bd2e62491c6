"""The estimator's training: the pipeline's defaults, scaled to the images at hand."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from rkm.models import Model, build_for, build_on, resolve_variant
from rkm.models.losses import SSIM
from rkm.networks.convolutional import N_FEATURES
from rkm.numerics.robust import hard_weights
from rkm.reweighting.detector import Criteria, Detector
from rkm.reweighting.rounds import reweight, run_rounds
from rkm.runtime.errors import RKMError, setting
from rkm.training.loop import Schedule, Trainer
from rkm.training.trained import Trained

# Against the paper's 1e-4 and 200: far fewer epochs, and a noisier subspace in each batch.
LEARNING_RATE, BATCH_SIZE = 2e-3, 50
# Of the epochs; more gives the first weights better codes, and learns outliers.
WARM_UP_SHARE = 1 / 6
SIGMA = 0.1  # untuned; more smooths the latent space, and blurs


def default_epochs(count: int) -> int:
    """30 for 3,000 images. The number of steps grows with the square root of the count."""
    return max(3, round(30 * math.sqrt(3000 / count)))


def schedule_for(
    count: int,
    n_components: int,
    epochs: int | None,
    lr: float,
    seed: int,
    batch_size: int | None = None,
) -> Schedule:
    batch_size = batch_size or max(BATCH_SIZE, 2 * n_components)
    return Schedule(epochs or default_epochs(count), lr, batch_size, seed)


def new_model(
    images: Tensor,
    n_components: int,
    networks: tuple[nn.Module, nn.Module] | None,
    seed: int,
    variant: str = "gen_rkm",
    sigma: float = SIGMA,
) -> Model:
    kind, options = resolve_variant(variant, sigma)
    options["ssim"] = SSIM
    if networks:
        _, height, width, colours = images.shape
        size = height, width, colours
        return build_on(networks, kind, size, n_components, options, seed)
    if n_components > N_FEATURES:
        raise RKMError(
            f"{setting('n_components', n_components)} is more than the {N_FEATURES} features. "
            "Lower it."
        )
    return build_for(images, kind, None, n_components, seed, **options)


def fit_new(
    model: Model,
    images: Tensor,
    criteria: Criteria,
    schedule: Schedule,
    resume_file: Path | None = None,
) -> Trained:
    """Warm up on all the images that count, then spend the rest of the epochs on reweighting."""
    warm_up = max(1, round(schedule.epochs * WARM_UP_SHARE))
    trainer = Trainer(
        model, images, schedule, [], resume_file, criteria.final(np.ones(len(images)))
    )
    trainer.run_until(warm_up, "train")
    if trainer.epochs_done == warm_up:  # a run resumed further on has the new Adam already
        trainer.reset_optimizer()
    return run_rounds(trainer, criteria, first=warm_up)


def fit_further(
    trained: Trained, detector: Detector, images: Tensor, criteria: Criteria, schedule: Schedule
) -> Trained:
    """No second warm-up, which would teach the outliers again. The images may be new ones."""
    scores = detector.score(trained.model, images, criteria.scan_scores)
    weights = hard_weights(scores, detector.cut)
    base = replace(trained, weights=criteria.final(weights))
    return reweight(base, images, criteria, schedule)
