"""What the training loop needs from a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rkm.io.pixels import to_float
from rkm.utils.seeds import derive_seed


class Trainable(nn.Module, ABC):
    """Networks with a loss. A `batch` is float (N, C, H, W)."""

    noise_width = 0  # how many standard normal numbers `loss` takes for each image
    capturable = True  # whether `loss` can be recorded as a CUDA graph
    separable = False  # whether its terms are means over independent rows, so a batch can be split

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def matrices(self) -> list[Tensor]:
        """The parameters that Muon trains. Adam trains the others."""
        return []

    def prepare(self, stored: Tensor) -> Tensor:
        """A batch from stored rows."""
        return to_float(stored)

    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        """Sees an epoch's first rows ahead of its steps, and returns any checks to log."""
        return {}

    @abstractmethod
    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Scalars to log, of which `loss`, a mean over the rows, is minimised."""


@contextmanager
def initialising(seed: int) -> Iterator[None]:
    """Layers built within start from the seed alone, and leave torch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "initialise"))
        yield


History = list[dict[str, float]]
