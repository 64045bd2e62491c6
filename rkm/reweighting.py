"""Score, weigh, train again."""

from pathlib import Path

import torch
from torch import Tensor

from rkm.detection import Criteria, DetectorFitter, Findings
from rkm.robust import step
from rkm.seeds import derive_seed
from rkm.trained import Trained
from rkm.training import ALL, Schedule, Trainer

ROUNDS = 4
SETTLED = 0.002  # the flags have settled once a round changes no more than this share of them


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


def run_rounds(
    trainer: Trainer, criteria: Criteria, rounds: int = ROUNDS, first: int = 0
) -> Trained:
    """Spend the trainer's epochs, from number `first` on, in rounds that share them.

    Each round solves, weighs all the images, and trains on those weights. Once the flags
    settle, the weights stay for the rest of the budget. A budget of fewer epochs than rounds gives
    one round per epoch. The scores and weights returned are those of the finished model.
    """
    seed, budget = derive_seed(trainer.schedule.seed, "detect"), trainer.schedule.epochs - first
    fitter = DetectorFitter(trainer.images, criteria, seed, trainer.prints)
    # Until the last solve, the detector's own sample of a large set gives as good a subspace.
    solved = torch.from_numpy(fitter.rows) if fitter.sampled else ALL
    rounds = max(1, min(rounds, budget))
    for index in range(rounds):
        start, stop = (first + budget * i // rounds for i in (index, index + 1))
        # A run resumed within or past this round has its weights from the resume file.
        if trainer.epochs_done == start and not trainer.settled:
            found = fitter.fit(trainer.finalize(solved))
            before, trainer.weights = trainer.weights, _weights(found)
            changed = (before != trainer.weights).float().mean()
            trainer.settled = index > 0 and changed.item() <= SETTLED
        flagged = int((trainer.weights < 1).sum())
        trainer.run_until(stop, f"round {index + 1}/{rounds}, {flagged} flagged")
    found = fitter.fit(trainer.finalize())
    scores, detector = torch.from_numpy(found.scores), found.detector.to_tensors()
    return Trained(trainer.model, trainer.history, found.codes, _weights(found), scores, detector)


def _weights(found: Findings) -> Tensor:
    return torch.from_numpy(step(found.scores, found.detector.cut)).float()
