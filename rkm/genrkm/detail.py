"""Flow matching (Lipman et al. 2023) on the detail that a model's reconstruction leaves out.

The residual r, at unit variance, is joined to noise ε by the straight path z = t r + (1 − t) ε.
The network sees z, t and the reconstruction, and gives the velocity r − ε.

A small network errs towards smooth, average images, and did so more earlier in its training. So
sampling steps away from an early copy of it, the guide (Karras et al. 2024).
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import as_stored, decode, in_chunks
from rkm.genrkm.trained import Trained
from rkm.io.checkpoint import Tensors
from rkm.nn.unet import WIDTHS, UNet
from rkm.training import distributed
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import Trainable, initialising
from rkm.utils.seeds import derive_seed

# Pure black and white are learnt this far outside [0, 1], so that clipping leaves no haze on them.
MARGIN = 0.1
# The time follows the steps. More guidance sharpens photographs, and harms digits.
SAMPLING_STEPS, GUIDANCE = 16, 1.0


class Detail(Trainable):
    """`base` is only read, and is no part of the parameters. It must be on the same device."""

    separable = True
    scale: Tensor  # the residual's root mean square

    def __init__(self, base: Model, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        shape, self._held = base.architecture, (base.eval(),)
        with initialising(seed):
            self.network = UNet(2 * shape.colours, shape.colours, widths, timed=True)
        self.guide = deepcopy(self.network).requires_grad_(False)
        self.register_buffer("scale", torch.ones(()))
        self.noise_width = 1 + shape.colours * shape.height * shape.width
        self.capturable = bool(shape.channels)  # users' own networks may branch on their data
        self.to(base.device)

    @property
    def base(self) -> Model:
        return self._held[0]

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def keep_guide(self) -> None:
        self.guide.load_state_dict(self.network.state_dict())

    @torch.no_grad()
    def split(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The reconstruction, and the residual before scaling."""
        outline = self.base.decode(self.base.encode(batch))
        return outline, batch + MARGIN * ((batch == 1).float() - (batch == 0).float()) - outline

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        outline, residual = self.split(batch)
        times, start = noise[:, 0].sigmoid(), noise[:, 1:].reshape(batch.shape)
        wanted = residual / self.scale - start
        given = self.velocity(start + times[:, None, None, None] * wanted, times, outline)
        loss = (weights * (given - wanted).square().mean((1, 2, 3))).mean()
        return {"loss": loss}

    def velocity(
        self, point: Tensor, times: Tensor, outline: Tensor, guidance: float = 0
    ) -> Tensor:
        """The answer if r were white noise, plus the network's correction at unit scale."""
        t = times[:, None, None, None]
        variance = t.square() + (1 - t).square()
        correction = self.network(seen := torch.cat([point, 4 * outline - 2], 1), times)
        if guidance:
            correction = correction + guidance * (correction - self.guide(seen, times))
        return (2 * t - 1) / variance * point + correction * variance.rsqrt()

    def draw(self, outline: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        """Images with these reconstructions. Each call of `noise` gives standard normal ones.

        Each step renews as much of the noise as the diffusion's posterior does (Ho et al. 2020),
        which lets a small network correct its earlier errors.
        """
        point = noise()
        for now, then in pairwise(step / SAMPLING_STEPS for step in range(SAMPLING_STEPS + 1)):
            velocity = self.velocity(point, outline.new_full((len(point),), now), outline, GUIDANCE)
            residual, old = point + (1 - now) * velocity, point - now * velocity
            kept = now * (1 - then) / (then * (1 - now))
            point = then * residual + (1 - then) * (kept * old + (1 - kept**2) ** 0.5 * noise())
        return outline + self.scale * point

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return tensors | {"widths": torch.tensor(self.network.widths)}

    @classmethod
    def from_tensors(cls, base: Model, tensors: Tensors) -> Self:
        detail = cls(base, widths=tensors["widths"].tolist())
        detail.load_state_dict({name: t for name, t in tensors.items() if name != "widths"})
        return detail


STEPS = 5000  # minutes of a CPU; more give better samples
LEARNING_RATE = 2e-3  # at the start; higher learns sooner, and less steadily
# Larger images get smaller batches, which keeps a step's time and makes it noisier.
BATCH_PIXELS, BATCH_SIZES = 32 * 32 * 32, (8, 32)
GUIDE_SHARE = 0.1  # of the training, after which the guide is copied
MEASURED = 1000  # images, from which the residual's scale is taken


def with_detail(
    trained: Trained,
    images: Tensor,
    steps: int,
    seed: int,
    resume_file: Path | None = None,
    start: Tensors | None = None,
) -> Trained:
    """Learn from the training images, as often as their weights say, afresh or from `start`."""
    seed, base = derive_seed(seed, "detail"), trained.model
    detail = Detail.from_tensors(base, start) if start else Detail(base, seed)
    size = int(np.clip(BATCH_PIXELS // (images.shape[1] * images.shape[2]), *BATCH_SIZES))
    schedule = Schedule.of_steps(steps, LEARNING_RATE, max(size, distributed.world_size()), seed)
    trainer = Trainer(detail, images, schedule, [], resume_file, trained.weights)
    if not start:
        rows = trainer.canonical[:MEASURED]
        scale = distributed.broadcast(lambda: _scale(detail, images[rows], trained.weights[rows]))
        detail.scale.fill_(scale)
        trainer.run_until(early := math.ceil(GUIDE_SHARE * schedule.epochs), "detail")
        if trainer.epochs_done == early:  # a run resumed further on has its guide
            detail.keep_guide()
    trainer.run_until(schedule.epochs, "detail")
    return replace(trained, detail=detail.to_tensors())


def draw(trained: Trained, codes: Tensor, seeds: np.ndarray | int) -> Tensor:
    """The codes' images, (N, H, W, C), with detail if the model has it.

    An image depends on its own code and seed alone. One seed for all holds the noise fixed.
    """
    base = trained.model
    if not trained.detail:
        return decode(base, codes)
    detail, seeds = Detail.from_tensors(base, trained.detail), np.broadcast_to(seeds, len(codes))
    codes = codes.float().to(base.device)

    def render(rows: Tensor) -> Tensor:
        outline = base.decode(codes[rows])
        rngs = [torch.Generator().manual_seed(int(seeds[row])) for row in rows.tolist()]

        def noise() -> Tensor:
            each = [torch.randn(outline.shape[1:], generator=rng) for rng in rngs]
            return torch.stack(each).to(base.device)

        return as_stored(detail.draw(outline, noise))

    return in_chunks(base, render, torch.arange(len(codes)), "draw")


def noise_seeds(count: int, rng: np.random.Generator) -> np.ndarray:
    """From a stream of their own, so that `rng` gives the same codes with and without detail."""
    return rng.spawn(1)[0].integers(2**32, size=count)


def _scale(detail: Detail, images: Tensor, weights: Tensor) -> float:
    def mean_squares(chunk: Tensor) -> Tensor:
        return detail.split(detail.prepare(chunk))[1].square().mean((1, 2, 3))

    squares = in_chunks(detail.base, mean_squares, images, "measure")
    return max(float(weights @ squares / weights.sum()) ** 0.5, 1 / 255)
