"""The pre-image map: a flow (Lipman et al. 2023) that draws an image from noise, given its code.

An image x is joined to noise ε by the straight path z = t x + (1 − t) ε, and a U-Net learns to
estimate x from z, t and the code. It starts from the code's linear pre-image, a blurred thumbnail.

A small network errs towards smooth, average images, and did so more earlier in its training. So
sampling steps away from the average of its early weights, the guide (Karras et al. 2024).
"""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rkm.genrkm.detail.codes import THUMBNAIL_SIDE, CodeSpace
from rkm.genrkm.detail.plan import Plan, depth_of, widths_of
from rkm.genrkm.detail.settings import settings_for
from rkm.io.resizing import Shape
from rkm.nn.unet import UNet
from rkm.training.trainable import Trainable, initialising

# Pure black and white are learnt this far outside [0, 1], so that clipping leaves no haze on them.
MARGIN = 0.1
# A code is enough to tell a training image, which the network would then draw from memory. So
# training adds this much noise to the code, and shifts the image by up to this share of its side.
CODE_NOISE, MAX_SHIFT = 0.25, 0.1
# The network is told the shift, and samples are drawn with none (Karras et al. 2022). Otherwise
# they would be off centre too. A quarter of standard normal numbers lie within this of zero, and
# those images are not shifted.
UNSHIFTED_WITHIN = 0.32
WEIGHT_DECAY = 0.05
FREQUENCIES = 8  # More resolve the time more finely, with more to learn.
SAMPLING_STEPS = 16  # The time of sampling is proportional to this.


class Denoiser(nn.Module):
    """A U-Net that is told the time, the code, and how far the image was shifted."""

    def __init__(self, shape: Shape, n_components: int, width: int) -> None:
        super().__init__()
        *sides, colours = shape
        features = 4 * max(width, 32)
        self.of_time = nn.Linear(2 * FREQUENCIES, features)
        self.of_code = nn.Linear(n_components, features)
        self.of_shift = nn.Linear(4, features, bias=False)
        self.mixing = nn.Linear(features, features)
        widths = widths_of(width, math.sqrt(math.prod(sides)))
        self.unet = UNet(2 * colours, colours, widths, features, depth_of(width))

    def forward(
        self, batch: Tensor, times: Tensor, codes: Tensor, shifts: Tensor | None = None
    ) -> Tensor:
        features = self.of_time(time_features(times)) + self.of_code(codes)
        if shifts is not None:
            features = features + self.of_shift(torch.cat([shifts, shifts.abs()], 1))
        return self.unet(batch, functional.silu(self.mixing(functional.silu(features))))


class Flow(Trainable):
    """The flow for images of one shape. Its labels are each image's code and its mirror image's.

    Parameters
    ----------
    shape
        The images' (H, W, C).
    space
        The latent space, of which it takes the linear pre-images.
    plan
        The U-Net's width, and how it is to be trained.
    seed
        The seed of the first weights.
    """

    separable = True
    weight_decay = WEIGHT_DECAY
    plan: Tensor  # It is stored with the weights, so that a resumed run needs no new timing.
    mean_thumbnail: Tensor
    preimage: Tensor
    projection: Tensor  # from the thumbnail to its part of the code
    pooling_down: Tensor  # These two average an image's rows and columns to its thumbnail's.
    pooling_across: Tensor
    guidance: Tensor  # its strength and its last time, which are stored so that samples stay
    spread: Tensor  # the deviation of the images' pixels, which is the unit of x
    variance: Tensor  # that of x about the linear pre-image

    def __init__(self, shape: Shape, space: CodeSpace, plan: Plan, seed: int = 0) -> None:
        super().__init__()
        self.shape, self.settings = shape, settings_for(shape)
        self.mirrors = False  # whether half of the images are shown mirrored
        with initialising(seed):
            self.network = Denoiser(shape, space.n_components, plan.width)
        self.guide = deepcopy(self.network).requires_grad_(False)
        pixels = space.preimage.shape[1]
        constants = {
            "mean_thumbnail": space.mean[:pixels],
            "preimage": space.preimage,
            "projection": space.projection[:pixels],
            "pooling_down": functional.adaptive_avg_pool1d(torch.eye(shape[0]), THUMBNAIL_SIDE).T,
            "pooling_across": functional.adaptive_avg_pool1d(torch.eye(shape[1]), THUMBNAIL_SIDE),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)
        guidance = self.settings.guidance, self.settings.guided_until
        self.register_buffer("guidance", torch.tensor(guidance, dtype=torch.float32))
        self.register_buffer("plan", torch.tensor(plan))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("variance", torch.ones(()))
        self.noise_width = 4 + space.n_components + math.prod(shape)

    def matrices(self) -> list[Tensor]:
        return [*self.network.unet.matrices(), self.network.mixing.weight]

    @torch.no_grad()
    def move_guide(self, share: float) -> None:
        """Move the guide's weights this share of the way to the network's."""
        for own, target in zip(self.guide.parameters(), self.network.parameters(), strict=True):
            own.lerp_(target, share)

    @torch.no_grad()
    def measure_scales(self, stored: Tensor, codes: Tensor) -> None:
        """Set `spread` and `variance` from some clean images and their codes."""
        batch = _with_margins(self.prepare(stored.to(self.device)))
        self.spread.copy_(batch.std().clamp(1 / 255))
        residuals = self._scaled(batch) - self._preimages(codes.to(self.device))
        self.variance.copy_(residuals.square().mean() + 1e-2)

    @torch.no_grad()
    def continue_from(self, earlier: Self, codes: Tensor, earlier_codes: Tensor) -> None:
        """Take the weights of a flow whose latent space gave some images the `earlier_codes`.

        The layer that reads a code takes in the least-squares map from the new codes to those.
        """
        design = functional.pad(codes.double(), (0, 1), value=1)
        solution = (torch.linalg.pinv(design) @ earlier_codes.double()).float().to(self.device)
        state = earlier.state_dict()
        for layer in ("network.of_code", "guide.of_code"):
            weight = state[f"{layer}.weight"]
            state[f"{layer}.weight"] = weight @ solution[:-1].T
            state[f"{layer}.bias"] = state[f"{layer}.bias"] + weight @ solution[-1]
        self.load_state_dict(state | {"plan": self.plan})

    def loss(
        self, batch: Tensor, weights: Tensor, noise: Tensor, *labels: Tensor
    ) -> dict[str, Tensor]:
        """Return the squared error of x at a random time, as a share of a linear estimate's."""
        sizes = [1, 1, 2, len(self.preimage), math.prod(self.shape)]
        logits, coins, shifts, code_noise, start = noise.split(sizes, 1)
        codes, mirrored_codes = labels[0].unbind(1)
        if self.mirrors:
            codes = torch.where(coins > 0, mirrored_codes, codes)
            batch = torch.where(coins[..., None, None] > 0, batch.flip(3), batch)
        shifted, shifts = _shifted(
            batch, (shifts / 2**0.5).erf() * (coins.abs() > UNSHIFTED_WITHIN)
        )
        change = (self.pooling_down @ (shifted - batch) @ self.pooling_across).flatten(1)
        codes = codes + change @ self.projection + CODE_NOISE * code_noise
        times = (logits[:, 0] + self.settings.mean_logit).sigmoid()
        images = self._scaled(_with_margins(shifted))
        point = start.reshape(batch.shape).lerp(images, times[:, None, None, None])
        estimate, deviation = self._denoised(point, times, codes, shifts)
        errors = ((estimate - images) / deviation).square().mean((1, 2, 3))
        return {"loss": (weights * errors).mean()}

    def draw(self, codes: Tensor, seeds: np.ndarray) -> Tensor:
        """Return the images of codes, (N, C, H, W). Each depends on its own code and seed alone.

        Each step renews as much of the noise as the diffusion's posterior does (Ho et al. 2020),
        which lets a small network correct its earlier errors.
        """
        height, width, colours = self.shape
        noise = seeded_noise((colours, height, width), seeds, self.device)
        limit = (0.5 + MARGIN) / self.spread
        strength, guided_until = self.guidance.tolist()
        point = noise()
        for now, then in pairwise(step / SAMPLING_STEPS for step in range(SAMPLING_STEPS + 1)):
            times = codes.new_full((len(codes),), now)
            guidance = strength if now < guided_until else 0
            estimate = self._denoised(point, times, codes, None, guidance)[0].clamp(-limit, limit)
            point = posterior_step(estimate, (point - now * estimate) / (1 - now), now, then, noise)
        return point * self.spread + 0.5

    def _denoised(
        self,
        point: Tensor,
        times: Tensor,
        codes: Tensor,
        shifts: Tensor | None,
        guidance: float = 0,
    ) -> tuple[Tensor, Tensor]:
        """Return the estimate of x, and the error that a linear estimate would have.

        The linear one is exact if x is its pre-image plus white noise. The network corrects it,
        with an input and an output of unit variance (Karras et al. 2022).
        """
        t = times[:, None, None, None]
        preimages = self._preimages(codes)
        residual = point - t * preimages
        variance = t.square() * self.variance + (1 - t).square()
        inputs = torch.cat([residual * variance.rsqrt(), preimages], 1)
        correction = self.network(inputs, times, codes, shifts)
        if guidance:
            correction = correction + guidance * (correction - self.guide(inputs, times, codes))
        deviation = (1 - t) * (self.variance / variance).sqrt()
        linear = preimages + t * self.variance / variance * residual
        return linear + deviation * correction, deviation

    def _preimages(self, codes: Tensor) -> Tensor:
        """Return the codes' linear pre-images, enlarged to the images' size, in the unit of x."""
        thumbnails = self._scaled(self.mean_thumbnail + codes @ self.preimage)
        thumbnails = thumbnails.view(len(codes), -1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        return functional.interpolate(thumbnails, self.shape[:2], mode="bilinear")

    def _scaled(self, pixels: Tensor) -> Tensor:
        return (pixels - 0.5) / self.spread


def time_features(times: Tensor) -> Tensor:
    """Return the sines and cosines of times from 0 to 1."""
    rates = torch.arange(1, FREQUENCIES + 1, device=times.device) * (0.75 * math.pi)
    angles = times[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


def posterior_step(
    end: Tensor, start: Tensor, now: float, then: float, noise: Callable[[], Tensor]
) -> Tensor:
    """Return the point at the time `then`, from the two ends of the path through the one `now`."""
    kept = now * (1 - then) / (then * (1 - now))
    return then * end + (1 - then) * (kept * start + (1 - kept**2) ** 0.5 * noise())


def seeded_noise(
    shape: tuple[int, ...], seeds: np.ndarray, device: torch.device
) -> Callable[[], Tensor]:
    """Return a function that draws a standard normal batch, each row from a stream of its own."""
    rngs = [torch.Generator().manual_seed(int(seed)) for seed in seeds]
    return lambda: torch.stack([torch.randn(shape, generator=rng) for rng in rngs]).to(device)


def _shifted(batch: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Shift each image by whole pixels, down and across, by `shares` from −1 to 1 of the most.

    What comes into view is the reflection of the edge. The shifts are returned too, in pixels as a
    share of the most.
    """
    places, shifts = [], []
    for side, share in zip(batch.shape[2:], shares.T, strict=True):
        most = math.floor(MAX_SHIFT * side)
        shift = (share * (most + 0.499)).round()
        shifts.append(shift / max(most, 1))
        moved = torch.arange(side, device=batch.device) + shift.long()[:, None]
        places.append(side - 1 - (side - 1 - moved.abs()).abs())
    images = torch.arange(len(batch), device=batch.device)[:, None, None]
    shifted = batch[images, :, places[0][:, :, None], places[1][:, None, :]]
    return shifted.permute(0, 3, 1, 2), torch.stack(shifts, 1)


def _with_margins(batch: Tensor) -> Tensor:
    return batch + MARGIN * ((batch == 1).float() - (batch == 0).float())
