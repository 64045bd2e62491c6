"""The one minibatch loop, which can be killed at any time and resumed from a recent epoch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import torch
from torch import Generator, Tensor

from rkm.genrkm.models.base import Model
from rkm.io import checkpoint
from rkm.io.pixels import image_hashes
from rkm.training import distributed
from rkm.training.resuming import PROGRESS, resumable
from rkm.training.step import new_step
from rkm.training.trainable import History, Trainable
from rkm.utils.devices import full_float32, repeatable
from rkm.utils.errors import RKMError, can_set, parameter
from rkm.utils.progress import progress, say
from rkm.utils.seeds import derive_seed


def shuffled(order: Tensor, size: int, rng: Generator) -> tuple[Tensor, ...]:
    """Each row once. The remainder is spread: a short last batch could not span the subspace."""
    order = order[torch.randperm(len(order), generator=rng)]
    return order.tensor_split(max(1, len(order) // size))


def drawn(
    order: Tensor, weights: Tensor, steps: int, size: int, rng: Generator
) -> tuple[Tensor, ...]:
    """Each row as often as its weight deserves, to within one, by systematic sampling."""
    order, count = order[torch.randperm(len(order), generator=rng)], steps * size
    ends = weights[order].double().cumsum(0)
    marks = torch.randperm(count, generator=rng).double() + torch.rand((), generator=rng)
    return order[torch.searchsorted(ends, marks / count * ends[-1])].split(size)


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
        if distributed.world_size() > rows:
            raise RKMError(
                f"A batch of {rows} images cannot be shared among "
                f"{distributed.world_size()} processes. "
                f"Raise {parameter('batch_size')}, or start fewer processes."
            )
        self.model, self.images, self.schedule = model, images, schedule
        own = image_hashes(images[distributed.shard(len(images))]).view("i8").copy()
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
            epoch = drawn(self.canonical, weights, self.schedule.steps, size, rng)
            weights = torch.ones_like(weights)
        else:
            epoch = shuffled(self.canonical, size, rng)
        first = epoch[0][distributed.shard(len(epoch[0]))]
        checks = self.model.eval().begin_epoch(self.images[first], weights[first])
        self.model.train()
        sums = torch.zeros((), device=self.model.device)
        for rows in epoch:
            own = distributed.shard(len(rows))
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
        if not (stored := distributed.broadcast(lambda: resumable(path))):
            return
        groups, settings = stored
        self.history, self.epochs_done, self.settled = (settings[name] for name in PROGRESS)
        self.weights = groups["images"]["weights"]
        self.model.load_state_dict(groups["model"])
        for i, state in enumerate(self.step.optimizer.state):
            for name, tensor in state.items():
                tensor.copy_(groups[f"adam{i}"][name])
        say(f"Resuming after epoch {len(self.history)}.")
