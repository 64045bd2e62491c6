"""The one minibatch loop, which can be killed at any time and resumed from a recent epoch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import torch
from torch import Tensor

from rkm.images.pixels import count_distinct, image_hashes
from rkm.models.base import Model, Trainable, fewest_images
from rkm.models.inference import encode
from rkm.networks.convolutional import MAX_SIDE
from rkm.runtime import checkpoint, distributed
from rkm.runtime.errors import RKMError, can_set, parameter
from rkm.runtime.progress import progress, say
from rkm.runtime.seeds import derive_seed
from rkm.runtime.settings import full_float32, repeatable
from rkm.training import batches
from rkm.training.resume_file import PROGRESS, resumable
from rkm.training.stepping import new_step
from rkm.training.trained import History, Trained

ALL = slice(None)
STORE_SPACING = 30  # after writing the resume file, train this many times as long as that took
EPOCH_STEPS, MIN_EPOCHS = 100, 10  # for a budget in steps; the rate falls once an epoch

Learner = TypeVar("Learner", bound=Trainable, covariant=True)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    lr: float
    batch_size: int
    seed: int
    decay: bool = False  # whether the rate falls in equal steps, from `lr` to lr / epochs
    # If given, an epoch is this many batches. The weights then say how often a row is drawn, in
    # place of how much it counts, so that no time goes to flagged rows.
    steps: int | None = None

    @classmethod
    def of_steps(cls, total: int, lr: float, batch_size: int, seed: int) -> Self:
        """About `total` steps at a falling rate, however many rows there are."""
        each = max(1, min(EPOCH_STEPS, total // MIN_EPOCHS))
        return cls(round(total / each), lr, batch_size, seed, True, each)


def check_trainable(images: Tensor, n_components: int) -> None:
    count, height, width, _ = images.shape
    if max(height, width) > MAX_SIDE:
        raise RKMError(
            f"The images are {width}×{height} pixels, and the limit is {MAX_SIDE} on each side. "
            "Shrink them; 64 is usually enough."
        )
    needed = fewest_images(n_components)
    if (distinct := count_distinct(images, needed)) < needed:
        found = (
            f"only {count} images"
            if distinct == count
            else f"{count} images, only {distinct} distinct"
        )
        raise RKMError(f"Too few to learn from: {found}. Give at least {needed} different images.")


class Trainer(Generic[Learner]):
    """Trains a model in place, on the model's device, for `schedule.epochs` with a new optimiser.

    The images stay where they are, so they may be a memory map. In a team, each member takes its
    share of every batch, and the batches are those of one process.

    `history` holds the epochs that the model has behind it. If `resume_file` is given, the state
    is written there after whole epochs and read from there at the start; the caller sees to it
    that one file serves one job.
    """

    def __init__(
        self,
        model: Learner,
        images: Tensor,
        schedule: Schedule,
        history: History,
        resume_file: Path | None,
        weights: Tensor | None = None,
    ) -> None:
        rows = schedule.batch_size if schedule.steps else min(schedule.batch_size, len(images))
        if distributed.size() > rows:
            raise RKMError(
                f"A batch of {rows} images cannot be shared among {distributed.size()} processes. "
                f"Raise {parameter('batch_size')}, or start fewer processes."
            )
        self.model, self.images, self.schedule = model, images, schedule
        own = image_hashes(images[distributed.span(len(images))]).view("i8").copy()
        self.hashes = distributed.gathered(torch.from_numpy(own), len(images)).numpy().view("u8")
        self.canonical = torch.from_numpy(self.hashes.argsort(kind="stable"))
        self.history = list(history)
        self.weights = torch.ones(len(images)) if weights is None else weights
        self.settled = False  # whether the weights are final
        self.epochs_done = 0
        self.resume_file, self.next_store = resume_file, 0.0
        self.reset_optimizer()
        if resume_file:
            self._restore(resume_file)

    def reset_optimizer(self) -> None:
        self.step = new_step(self.model, self.schedule.lr)

    def run_until(self, stop: int, label: str) -> None:
        """Train with the current weights until `stop` of the schedule's epochs are done."""
        if self.epochs_done >= stop:
            return
        with progress(label, stop, "epoch", initial=self.epochs_done) as bar:
            while self.epochs_done < stop:
                if self.schedule.decay:
                    left = 1 - self.epochs_done / self.schedule.epochs
                    self.step.set_rate(self.schedule.lr * left)
                seed = derive_seed(self.schedule.seed, "epoch", len(self.history))
                with self._explain_divergence(), repeatable(self.model.device, seed):
                    self.history.append(self._run_epoch(seed))
                self.epochs_done += 1
                if (
                    self.resume_file
                    and distributed.rank() == 0
                    and time.monotonic() >= self.next_store
                ):
                    self._store(self.resume_file)
                shown = "mse" if "mse" in self.history[-1] else "loss"
                bar.set_postfix({shown: self.history[-1][shown]}, refresh=False)
                bar.update()

    def finalize(self: "Trainer[Model]", rows: Tensor | slice = ALL) -> Model:
        """Solve on these images with the current weights."""
        with self._explain_divergence(), full_float32():
            self.model.eval().finalize(self.images[rows], self.weights[rows])
        return self.model

    def _run_epoch(self, seed: int) -> dict[str, float]:
        rng = torch.Generator().manual_seed(seed)
        weights, size = self.weights, self.schedule.batch_size
        if self.schedule.steps:
            epoch = batches.drawn(self.canonical, weights, self.schedule.steps, size, rng)
            weights = torch.ones_like(weights)
        else:
            epoch = batches.shuffled(self.canonical, size, rng)
        first = epoch[0][distributed.span(len(epoch[0]))]
        checks = self.model.eval().begin_epoch(self.images[first], weights[first])
        self.model.train()
        sums = torch.zeros((), device=self.model.device)
        for rows in epoch:
            own = distributed.span(len(rows))
            noise = torch.randn((len(rows), self.model.noise_width), generator=rng)[own]
            stored = self.images.index_select(0, rows[own])
            sums = sums + self.step(stored, weights[rows[own]], noise)
        if not all(tensor.isfinite().all() for tensor in (sums, *self.model.parameters())):
            raise FloatingPointError("the loss or its gradient is not finite")
        return dict(zip(self.step.terms, (sums / len(epoch)).tolist(), strict=True)) | checks

    @contextmanager
    def _explain_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            raise RKMError(
                f"Training diverged after {len(self.history)} whole epochs: {error}. "
                f"{self._remedy_for_divergence()}"
            ) from error

    def _remedy_for_divergence(self) -> str:
        if can_set("learning_rate"):
            lr = self.schedule.lr
            return f"Lower the learning rate, for example from lr={lr:g} to {min(lr / 10, 1e-3):g}."
        larger_batch = f", or a larger {parameter('batch_size')}" if can_set("batch_size") else ""
        return f"Try another {parameter('random_state')}{larger_batch}."

    def _store(self, path: Path) -> None:
        started = time.monotonic()
        groups = {"model": self.model.state_dict(), "images": {"weights": self.weights}}
        groups |= {f"adam{i}": state for i, state in enumerate(self.step.optimizer.state)}
        checkpoint.write(path, groups, {name: getattr(self, name) for name in PROGRESS})
        self.next_store = time.monotonic() + STORE_SPACING * (time.monotonic() - started)

    def _restore(self, path: Path) -> None:
        if not (stored := distributed.from_first(lambda: resumable(path))):
            return
        groups, settings = stored
        self.history, self.epochs_done, self.settled = (settings[name] for name in PROGRESS)
        self.weights = groups["images"]["weights"]
        self.model.load_state_dict(groups["model"])
        for i, state in enumerate(self.step.optimizer.state):
            for name, tensor in state.items():
                tensor.copy_(groups[f"adam{i}"][name])
        say(f"Resuming after epoch {len(self.history)}.")


def train(
    model: Model,
    images: Tensor,
    schedule: Schedule,
    history: History | None = None,
    resume_file: Path | None = None,
) -> Trained:
    """Train with unit weights on uint8 (N, H, W, C) images, then solve on all of them."""
    trainer = Trainer(model, images, schedule, history or [], resume_file)
    trainer.run_until(schedule.epochs, "train")
    return Trained(model, trainer.history, encode(trainer.finalize(), images), trainer.weights)
