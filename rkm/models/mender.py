"""A U-Net that takes damage off a picture, without being told its kind or strength."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from rkm.models.base import Trainable, initialising
from rkm.models.losses import squared_errors
from rkm.networks.unet import WIDTHS, UNet
from rkm.runtime.checkpoint import Tensors

GOOD_ENOUGH = 1e-4  # a squared error of 40 dB, below which a further gain counts for little


class Mender(Trainable):
    """It trains on rows of six channels: a spoiled RGB crop, then the same crop as it was."""

    def __init__(self, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        with initialising(seed):
            self.network = UNet(3, 3, widths)

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def forward(self, batch: Tensor) -> Tensor:
        return batch + self.network(4 * batch - 2) / 8

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """In logarithms, so that a decibel on a sound crop counts like one on a ruined crop."""
        errors = squared_errors(batch[:, 3:], self(batch[:, :3]))
        return {"loss": (weights * (errors + GOOD_ENOUGH).log()).mean(), "mse": errors.mean()}

    def to_tensors(self) -> Tensors:
        tensors = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return tensors | {"widths": torch.tensor(self.network.widths)}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        mender = cls(widths=tensors["widths"].tolist())
        mender.load_state_dict({name: t for name, t in tensors.items() if name != "widths"})
        return mender
