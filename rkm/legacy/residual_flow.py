"""The detail network of formats 3 to 6, which adds a residual to the decoder's image."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from rkm.genrkm.detail.flow import posterior_step, seeded_noise, time_features
from rkm.genrkm.models.base import Model
from rkm.io.checkpoint import Tensors
from rkm.nn.unet import UNet

STEPS, GUIDANCE, TIME_WIDTH = 16, 1.0, 64


def is_residual_flow(tensors: Tensors) -> bool:
    return "scale" in tensors


class _TimedUNet(UNet):
    def __init__(self, colours: int, widths: list[int]) -> None:
        super().__init__(2 * colours, colours, widths, TIME_WIDTH)
        self.clock = nn.Sequential(
            nn.Linear(16, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU()
        )

    def at(self, batch: Tensor, times: Tensor) -> Tensor:
        return self(batch, self.clock(time_features(times)))


class ResidualFlow(nn.Module):
    """The stored network, its guide and the residual's root mean square."""

    scale: Tensor

    def __init__(self, tensors: Tensors, model: Model) -> None:
        super().__init__()
        self.decode, colours = model.decode, model.architecture.colours
        with torch.random.fork_rng(devices=[]):
            self.network, self.guide = (
                _TimedUNet(colours, tensors["widths"].tolist()) for _ in range(2)
            )
        self.register_buffer("scale", torch.ones(()))
        state = {name.replace("timing", "modulation"): tensor for name, tensor in tensors.items()}
        del state["widths"]
        self.load_state_dict(state)
        self.to(model.device)

    def draw(self, codes: Tensor, seeds: np.ndarray) -> Tensor:
        """Return the images of the model's own codes, one for each seed."""
        reconstruction = self.decode(codes)
        noise = seeded_noise(reconstruction.shape[1:], seeds, reconstruction.device)
        point = noise()
        for now, then in pairwise(step / STEPS for step in range(STEPS + 1)):
            times = reconstruction.new_full((len(point),), now)
            inputs = torch.cat([point, 4 * reconstruction - 2], 1)
            correction = self.network.at(inputs, times)
            correction = correction + GUIDANCE * (correction - self.guide.at(inputs, times))
            variance = now**2 + (1 - now) ** 2
            velocity = (2 * now - 1) / variance * point + correction / variance**0.5
            end, start = point + (1 - now) * velocity, point - now * velocity
            point = posterior_step(end, start, now, then, noise)
        return reconstruction + self.scale * point
