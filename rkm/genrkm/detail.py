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
from rkm.training import job
from rkm.training.loop import Schedule, Trainer
from rkm.training.trainable import Trainable, initialising
from rkm.utils.seeds import derive_seed

# Pure black and white are learnt this far outside [0, 1], so that clipping leaves no haze on them.
MARGIN = 0.1
SAMPLING_STEPS = 16  # The time of sampling is proportional to this.
GUIDANCE = 1.0  # More sharpens photographs, and harms digits.

STEPS = 5000  # These take minutes on a CPU. More give better samples.
LEARNING_RATE = 2e-3  # The rate falls from this. A higher one learns sooner, and less steadily.
# Larger images get smaller batches, which keeps a step's time the same but makes it noisier.
BATCH_PIXELS = 32 * 32 * 32
MIN_BATCH, MAX_BATCH = 8, 32
GUIDE_SHARE = 0.1  # The guide is copied after this share of the training.
SCALE_IMAGES = 1000  # The residual's scale is measured on this many images.


class Detail(Trainable):
    """The flow that adds detail to a trained model's reconstructions.

    Parameters
    ----------
    base
        The trained model, on whose device the flow is placed. It is only read.
    seed
        The seed of the U-Net's first weights.
    widths
        The U-Net's channels at each level.
    """

    separable = True
    scale: Tensor  # the residual's root mean square

    def __init__(self, base: Model, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        shape = base.architecture
        # The tuple keeps torch from counting the base among this module's parameters.
        self._held = (base.eval(),)
        with initialising(seed):
            self.network = UNet(2 * shape.colours, shape.colours, widths, timed=True)
        self.guide = deepcopy(self.network).requires_grad_(False)
        self.register_buffer("scale", torch.ones(()))
        self.noise_width = 1 + shape.colours * shape.height * shape.width
        self.capturable = bool(shape.channels)  # Users' own networks may branch on their data.
        self.to(base.device)

    @property
    def base(self) -> Model:
        return self._held[0]

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def keep_guide(self) -> None:
        """Copy the network as it is now into the guide."""
        self.guide.load_state_dict(self.network.state_dict())

    @torch.no_grad()
    def split(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reconstruction, and the residual before scaling."""
        reconstruction = self.base.decode(self.base.encode(batch))
        margins = MARGIN * ((batch == 1).float() - (batch == 0).float())
        return reconstruction, batch + margins - reconstruction

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return the squared error of the velocity, at a random time on each image's path."""
        reconstruction, residual = self.split(batch)
        times = noise[:, 0].sigmoid()
        start = noise[:, 1:].reshape(batch.shape)
        target = residual / self.scale - start
        point = start + times[:, None, None, None] * target
        errors = (self.velocity(point, times, reconstruction) - target).square().mean((1, 2, 3))
        return {"loss": (weights * errors).mean()}

    def velocity(
        self, point: Tensor, times: Tensor, reconstruction: Tensor, guidance: float = 0
    ) -> Tensor:
        """Return the exact velocity for a white residual, plus the network's correction."""
        t = times[:, None, None, None]
        variance = t.square() + (1 - t).square()
        inputs = torch.cat([point, 4 * reconstruction - 2], 1)  # Pixels then run from −2 to 2.
        correction = self.network(inputs, times)
        if guidance:
            correction = correction + guidance * (correction - self.guide(inputs, times))
        return (2 * t - 1) / variance * point + correction * variance.rsqrt()

    def draw(self, reconstruction: Tensor, noise: Callable[[], Tensor]) -> Tensor:
        """Return images with these reconstructions. `noise` gives a standard normal batch.

        Each step renews as much of the noise as the diffusion's posterior does (Ho et al. 2020),
        which lets a small network correct its earlier errors.
        """
        point = noise()
        for now, then in pairwise(step / SAMPLING_STEPS for step in range(SAMPLING_STEPS + 1)):
            times = reconstruction.new_full((len(point),), now)
            velocity = self.velocity(point, times, reconstruction, GUIDANCE)
            # These are the two ends of the straight path through the point.
            residual = point + (1 - now) * velocity
            old_noise = point - now * velocity
            kept = now * (1 - then) / (then * (1 - now))
            new_noise = kept * old_noise + (1 - kept**2) ** 0.5 * noise()
            point = then * residual + (1 - then) * new_noise
        return reconstruction + self.scale * point

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return tensors | {"widths": torch.tensor(self.network.widths)}

    @classmethod
    def from_tensors(cls, base: Model, tensors: Tensors) -> Self:
        detail = cls(base, widths=tensors["widths"].tolist())
        detail.load_state_dict({name: t for name, t in tensors.items() if name != "widths"})
        return detail


def with_detail(
    trained: Trained,
    images: Tensor,
    steps: int,
    seed: int,
    resume_file: Path | None = None,
    start: Tensors | None = None,
) -> Trained:
    """Return the model with a flow for detail, trained afresh or onwards from the tensors `start`.

    Each training image is drawn in proportion to its weight, so flagged ones hardly ever are.
    """
    seed = derive_seed(seed, "detail")
    base = trained.model
    detail = Detail.from_tensors(base, start) if start else Detail(base, seed)
    size = int(np.clip(BATCH_PIXELS // (images.shape[1] * images.shape[2]), MIN_BATCH, MAX_BATCH))
    schedule = Schedule.of_steps(steps, LEARNING_RATE, size, seed)
    trainer = Trainer(detail, images, schedule, [], resume_file, trained.weights)
    if not start:
        rows = trainer.rows_by_hash[:SCALE_IMAGES]
        scale = job.run_once(lambda: _residual_scale(detail, images[rows], trained.weights[rows]))
        detail.scale.fill_(scale)
        guide_epoch = math.ceil(GUIDE_SHARE * schedule.epochs)
        trainer.run_until(guide_epoch, "detail")
        if trainer.epochs_done == guide_epoch:  # A run that resumed further on has its guide.
            detail.keep_guide()
    trainer.run_until(schedule.epochs, "detail")
    return replace(trained, detail=detail.to_tensors())


def draw(trained: Trained, codes: Tensor, seeds: np.ndarray | int) -> Tensor:
    """Return the codes' images, (N, H, W, C), with detail if the model has it.

    An image depends on its own code and seed alone. One seed for all holds the noise fixed.
    """
    base = trained.model
    if not trained.detail:
        return decode(base, codes)
    detail = Detail.from_tensors(base, trained.detail)
    seeds = np.broadcast_to(seeds, len(codes))
    codes = codes.float().to(base.device)

    def render(rows: Tensor) -> Tensor:
        reconstruction = base.decode(codes[rows])
        rngs = [torch.Generator().manual_seed(int(seeds[row])) for row in rows.tolist()]

        def noise() -> Tensor:
            each = [torch.randn(reconstruction.shape[1:], generator=rng) for rng in rngs]
            return torch.stack(each).to(base.device)

        return as_stored(detail.draw(reconstruction, noise))

    return in_chunks(base, render, torch.arange(len(codes)), "draw")


def noise_seeds(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return seeds for `draw`, from a stream of their own, so that detail changes no codes."""
    return rng.spawn(1)[0].integers(2**32, size=count)


def _residual_scale(detail: Detail, images: Tensor, weights: Tensor) -> float:
    """Return the weighted root mean square of the residual, but at least one grey level."""

    def mean_squares(chunk: Tensor) -> Tensor:
        return detail.split(detail.prepare(chunk))[1].square().mean((1, 2, 3))

    squares = in_chunks(detail.base, mean_squares, images, "measure")
    return max(float(weights @ squares / weights.sum()) ** 0.5, 1 / 255)
