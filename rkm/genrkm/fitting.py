"""Training a robust model: a warm-up, and then rounds that score, weight and train again.

The estimators and the pipeline's stages all train through these functions.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import Model, fewest_images
from rkm.genrkm.models.building import build_for, build_on, resolve_variant
from rkm.genrkm.models.inference import encode
from rkm.genrkm.outliers.base import Inputs
from rkm.genrkm.outliers.detectors import Detectors
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.outliers.overrides import WeightOverrides
from rkm.genrkm.trained import Networks, Trained
from rkm.io.decisions import KEEP, REJECT
from rkm.nn.convolutional import N_FEATURES
from rkm.nn.losses import SSIM
from rkm.training.loop import ALL, Schedule, Trainer
from rkm.utils.errors import RKMError, setting
from rkm.utils.seeds import derive_seed

# The paper has 1e-4 and 200. These need far fewer epochs, but each batch's subspace is noisier.
LEARNING_RATE, BATCH_SIZE = 2e-3, 50
SIGMA = 0.1  # This is not tuned. More smooths the latent space, and blurs the images.
# A longer warm-up gives the first weights better codes, but also learns more of the outliers.
WARM_UP_SHARE = 1 / 6
ROUNDS = 4  # More rounds correct more early mistakes, and each one scores all the images.
SETTLED = 0.002  # The weights have settled once a round changes no more than this share of them.

Weighed = tuple[Tensor, int]  # the weights, and how many images are flagged


def default_epochs(count: int) -> int:
    """Return 30 for 3,000 images. The number of steps grows with the square root of the count."""
    return max(3, round(30 * math.sqrt(3000 / count)))


def schedule_for(
    count: int,
    n_components: int,
    epochs: int | None,
    lr: float,
    seed: int,
    batch_size: int | None = None,
) -> Schedule:
    """Return the schedule for `count` images, with defaults for the settings that are None."""
    batch_size = batch_size or max(BATCH_SIZE, 2 * n_components)
    return Schedule(epochs or default_epochs(count), lr, batch_size, seed)


def new_model(
    images: Tensor,
    n_components: int,
    networks: Networks | None,
    seed: int,
    variant: str = "gen_rkm",
    sigma: float = SIGMA,
) -> Model:
    """Return an untrained model for these images, on the user's encoder and decoder if given."""
    kind, options = resolve_variant(variant, sigma)
    options["ssim"] = SSIM
    if networks:
        _, height, width, colours = images.shape
        return build_on(networks, kind, (height, width, colours), n_components, options, seed)
    if n_components > N_FEATURES:
        raise RKMError(
            f"{setting('n_components', n_components)} is more than the {N_FEATURES} features. "
            "Lower it."
        )
    return build_for(images, kind, None, n_components, seed, **options)


def overrides_for(
    representatives: np.ndarray, words: Sequence[str] | np.ndarray, n_components: int
) -> WeightOverrides:
    """Return the weight overrides for groups of duplicates and for a review's decisions.

    `words` has "keep", "reject" or "" for each image.
    """
    decided = np.array(words, str)
    decisions = np.select([decided == KEEP, decided == REJECT], [1, -1], 0)
    return WeightOverrides.of(representatives, decisions, fewest_images(n_components))


def fit_new(
    model: Model,
    images: Tensor,
    criteria: Criteria,
    schedule: Schedule,
    resume_file: Path | None = None,
) -> Trained:
    """Warm up on all the images that count, then spend the rest of the epochs on reweighting."""
    warm_up = max(1, round(schedule.epochs * WARM_UP_SHARE))
    weights = criteria.final_weights(np.ones(len(images)))
    trainer = Trainer(model, images, schedule, [], resume_file, weights)
    trainer.run_until(warm_up, "train")
    if trainer.epochs_done == warm_up:  # A run that resumed further on has its new optimiser.
        trainer.reset_optimizer()
    return run_rounds(trainer, criteria, first=warm_up)


def fit_further(
    trained: Trained, detectors: Detectors, images: Tensor, criteria: Criteria, schedule: Schedule
) -> Trained:
    """Train a fitted model further, in place, on the same or other images.

    Its detectors give the first weights. A second warm-up would learn the outliers again.
    """
    weights = detectors.start_weights(trained.model, images, criteria.scan)
    base = replace(trained, weights=criteria.final_weights(weights))
    return reweight(base, images, criteria, schedule)


def reweight(
    base: Trained,
    images: Tensor,
    criteria: Criteria,
    schedule: Schedule,
    rounds: int = ROUNDS,
    resume_file: Path | None = None,
) -> Trained:
    """Fine-tune `base.model` in place, in rounds, starting from `base.weights`."""
    trainer = Trainer(base.model, images, schedule, base.history, resume_file, base.weights)
    return run_rounds(trainer, criteria, rounds)


def run_rounds(
    trainer: Trainer, criteria: Criteria, rounds: int = ROUNDS, first: int = 0
) -> Trained:
    """Train in rounds, each of which solves the eigenproblem and fits the detectors anew.

    The scores and weights that are returned are those of the finished model.
    """
    seed = derive_seed(trainer.schedule.seed, "detect")
    fitter = DetectorFitter(trainer.images, criteria, seed, trainer.hashes)
    # Until the last solve, the detector's own sample of a large set gives as good a subspace.
    solved_rows = torch.from_numpy(fitter.rows) if fitter.sampled else ALL

    def weigh() -> Weighed:
        found = fitter.fit(trainer.finalize(solved_rows))
        return found.weights, int(found.flagged.sum())

    in_rounds(trainer, weigh, rounds, first)
    found = fitter.fit(trainer.finalize())
    scores = torch.from_numpy(found.scores)
    detector, scan = found.detectors.to_tensors()
    return Trained(
        trainer.model, trainer.history, found.codes, found.weights, scores, detector, scan
    )


def in_rounds(
    trainer: Trainer,
    weigh: Callable[[], Weighed],
    rounds: int = ROUNDS,
    first: int = 0,
    settles: bool = True,
) -> None:
    """Share the trainer's epochs, from number `first` on, among rounds.

    Each round calls `weigh` and trains with those weights. If `settles` is set, weights that have
    stopped changing stay for the remaining epochs. With fewer epochs than rounds, each epoch is a
    round.
    """
    budget = trainer.schedule.epochs - first
    rounds = max(1, min(rounds, budget))
    tally = ""
    for index in range(rounds):
        start = first + budget * index // rounds
        stop = first + budget * (index + 1) // rounds
        # A run that resumed within or after this round has its weights from the resume file.
        if trainer.epochs_done == start and not trainer.settled:
            before = trainer.weights
            trainer.weights, flagged = weigh()
            tally = f", {flagged} flagged"
            changed = (before != trainer.weights).float().mean()
            trainer.settled = settles and index > 0 and changed.item() <= SETTLED
        trainer.run_until(stop, f"round {index + 1}/{rounds}{tally}")


def remaining_contamination(contamination: float | None, rejected: np.ndarray) -> float | None:
    """Return the share of outliers among the other images, given the share in the whole set.

    The rejected images count as outliers that have been found.
    """
    if contamination is None or not rejected.any():
        return contamination
    outliers = contamination * len(rejected) - np.count_nonzero(rejected)
    return float(max(outliers, 0) / np.count_nonzero(~rejected))


def with_rejected(
    trained: Trained, detectors: Detectors, left_out: Inputs, rejected: np.ndarray
) -> Trained:
    """Give each rejected image its code, its score and the weight 0, at its place in the set.

    `trained` was fitted on the other images, and `left_out` holds the rejected ones.
    """
    assert trained.scores is not None
    mask = torch.from_numpy(rejected)
    return replace(
        trained,
        codes=_merge(trained.codes, encode(trained.model, left_out.images), mask),
        weights=_merge(trained.weights, torch.zeros(len(left_out.images)), mask),
        scores=_merge(trained.scores, torch.from_numpy(detectors.score(left_out)), mask),
    )


def _merge(unmasked: Tensor, masked: Tensor, mask: Tensor) -> Tensor:
    merged = unmasked.new_empty((len(mask), *unmasked.shape[1:]))
    merged[~mask] = unmasked
    merged[mask] = masked.to(merged)
    return merged
