"""A U-Net that takes damage off a picture, without being told its kind or strength."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from rkm.models.base import Trainable, initialising
from rkm.models.losses import squared_errors
from rkm.networks.unet import WIDTHS, UNet
from rkm.runtime.checkpoint import Tensors

# A gain counts for little below this squared error. With a lower one, the network is so afraid of
# harming sound crops that it is slow to touch JPEG blocks.
GOOD_ENOUGH = 6e-4
FINE_GAIN = 16  # blocks' edges are a few levels high, and go unnoticed beside the picture itself


class Mender(Trainable):
    """It trains on rows of six channels: a spoiled RGB crop, then the same crop as it was."""

    separable = True

    def __init__(self, seed: int = 0, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        with initialising(seed):
            self.network = UNet(6, 3, widths)

    def matrices(self) -> list[Tensor]:
        return self.network.matrices()

    def forward(self, batch: Tensor) -> Tensor:
        # Up to torch 2.11, MPS misreads a slice of a channels-last tensor, such as `loss` passes.
        fine = batch - functional.avg_pool2d(batch.contiguous(), 3, 1, 1, count_include_pad=False)
        return batch + self.network(torch.cat([4 * batch - 2, FINE_GAIN * fine], 1)) / 8

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """In logarithms, so that the ruined crops do not drown the mildly spoiled ones."""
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
