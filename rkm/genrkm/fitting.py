"""Training a robust model: a warm-up, and then rounds that score, weigh and train again."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.building import build_for, build_on, resolve_variant
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.model_detector import Criteria, Detector, DetectorFitter
from rkm.genrkm.outliers.schemes import pack_scorer
from rkm.genrkm.trained import Trained
from rkm.nn.convolutional import N_FEATURES
from rkm.nn.losses import SSIM
from rkm.numerics.robust import hard_weights
from rkm.training.loop import ALL, Schedule, Trainer
from rkm.utils.errors import RKMError, setting
from rkm.utils.seeds import derive_seed

ROUNDS = 4  # more correct more early mistakes, and each scores all the images
SETTLED = 0.002  # the weights have settled once a round changes no more than this share of them

Weighed = tuple[Tensor, int]  # the weights, and how many images are flagged


def reweight(
    base: Trained,
    images: Tensor,
    criteria: Criteria,
    schedule: Schedule,
    rounds: int = ROUNDS,
    resume_file: Path | None = None,
) -> Trained:
    """Fine-tune `base.model` in place, from `base.weights`."""
    trainer = Trainer(base.model, images, schedule, base.history, resume_file, base.weights)
    return run_rounds(trainer, criteria, rounds)


def in_rounds(
    trainer: Trainer,
    weigh: Callable[[], Weighed],
    rounds: int = ROUNDS,
    first: int = 0,
    settles: bool = True,
) -> None:
    """Spend the trainer's epochs, from number `first` on, in rounds that share them.

    Each round weighs all the images, and trains on those weights. Once the weights settle,
    they stay for the rest of the budget. A budget of fewer epochs than rounds gives one round
    per epoch.
    """
    budget = trainer.schedule.epochs - first
    rounds = max(1, min(rounds, budget))
    tally = ""
    for index in range(rounds):
        start, stop = (first + budget * i // rounds for i in (index, index + 1))
        # A run resumed within or past this round has its weights from the resume file.
        if trainer.epochs_done == start and not trainer.settled:
            before = trainer.weights
            trainer.weights, flagged = weigh()
            tally = f", {flagged} flagged"
            changed = (before != trainer.weights).float().mean()
            trainer.settled = settles and index > 0 and changed.item() <= SETTLED
        trainer.run_until(stop, f"round {index + 1}/{rounds}{tally}")


def run_rounds(
    trainer: Trainer, criteria: Criteria, rounds: int = ROUNDS, first: int = 0
) -> Trained:
    """Rounds that solve and detect. The scores and weights returned are the finished model's."""
    seed = derive_seed(trainer.schedule.seed, "detect")
    fitter = DetectorFitter(trainer.images, criteria, seed, trainer.hashes)
    # Until the last solve, the detector's own sample of a large set gives as good a subspace.
    solved = torch.from_numpy(fitter.rows) if fitter.sampled else ALL

    def weigh() -> Weighed:
        found = fitter.fit(trainer.finalize(solved))
        pack_scorer(found.detector.scorer)  # one that cannot be saved should cost no training
        return fitter.weights(found), int(found.flagged.sum())

    in_rounds(trainer, weigh, rounds, first)
    found = fitter.fit(trainer.finalize())
    scores, detector = torch.from_numpy(found.scores), found.detector.to_tensors()
    weights = fitter.weights(found)
    return Trained(trainer.model, trainer.history, found.codes, weights, scores, detector)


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


def remaining_contamination(contamination: float | None, rejected: np.ndarray) -> float | None:
    """Return the share of outliers among the other images, given the share in the whole set.

    The rejected images count as outliers that have been found.
    """
    if contamination is None or not rejected.any():
        return contamination
    outliers = contamination * len(rejected) - np.count_nonzero(rejected)
    return float(max(outliers, 0) / np.count_nonzero(~rejected))


def with_rejected(
    trained: Trained, images: Tensor, rejected: np.ndarray, scan_scores: np.ndarray | None
) -> Trained:
    """Give each rejected image its code, its score and the weight 0, at its place in the set.

    `trained` was fitted on the other images. `scan_scores` are those of the rejected ones.
    """
    assert trained.detector is not None
    assert trained.scores is not None
    mask = torch.from_numpy(rejected)
    left_out = images[mask]
    scores = Detector.from_tensors(trained.detector).score(trained.model, left_out, scan_scores)
    return replace(
        trained,
        codes=_merge(trained.codes, encode(trained.model, left_out), mask),
        weights=_merge(trained.weights, torch.zeros(len(left_out)), mask),
        scores=_merge(trained.scores, torch.from_numpy(scores), mask),
    )


def _merge(unmasked: Tensor, masked: Tensor, mask: Tensor) -> Tensor:
    merged = unmasked.new_empty((len(mask), *unmasked.shape[1:]))
    merged[~mask] = unmasked
    merged[mask] = masked.to(merged)
    return merged
