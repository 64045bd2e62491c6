"""What the training loop needs from a network, and what it offers in return."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rkm.io.pixels import to_float
from rkm.training import distributed
from rkm.utils.seeds import derive_seed

History = list[dict[str, float]]  # For each epoch, the mean of every term that the loss returns.


class Trainable(nn.Module, ABC):
    """A network with a loss, which `rkm.training.loop.Trainer` can train.

    `stored` always means rows of the training set as they are held, which for images is uint8
    (N, H, W, C). `batch` means those rows after `prepare`, which for images is float (N, C, H, W).

    The loop may hand `begin_epoch` and `loss` only a part of a batch. Whatever couples the rows,
    such as their mean, must therefore go through `whole_batch` or `batch_mean`.
    """

    noise_width = 0  # `loss` takes this many standard normal numbers for each row.
    capturable = True  # Whether `loss` can be recorded as a CUDA graph.
    # Whether the rows are independent, so that a batch can be taken in turns if memory runs out.
    separable = False
    weight_decay = 0.0  # of the parameters that Muon trains

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def matrices(self) -> list[Tensor]:
        """Return the parameters that Muon trains. Adam trains all the others."""
        return []

    def prepare(self, stored: Tensor) -> Tensor:
        """Turn stored rows into a batch."""
        return to_float(stored)

    def labels_for(self, stored: Tensor) -> Tensor | None:
        """Return an entry for each of all the stored rows, if `loss` takes one after the noise."""
        return None

    def begin_epoch(self, stored: Tensor, weights: Tensor) -> dict[str, float]:
        """Look at an epoch's first batch ahead of its steps, and return any figures to log."""
        return {}

    @abstractmethod
    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return scalars to log. The one named `loss` is a mean over the rows, and is minimised."""

    def finalize(self, images: Tensor, weights: Tensor) -> None:
        """Fit whatever is solved on all the stored rows at once, and not learnt by gradient."""

    @staticmethod
    def whole_batch(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features, (n, d), and weights of the batch that these rows are a part of."""
        if distributed.world_size() == 1:
            return features, weights
        rows = distributed.all_gather_rows(torch.cat([features, weights[:, None]], 1))
        return rows[:, :-1], rows[:, -1].detach()

    @staticmethod
    def batch_mean(values: Tensor, weights: Tensor) -> Tensor:
        """Return the weighted mean of a number or a vector for each row, over the whole batch."""
        if distributed.world_size() == 1:
            return weights @ values / weights.sum()
        own_sums = torch.cat([(weights @ values).reshape(-1), weights.sum()[None]])
        sums = distributed.all_reduce(own_sums)
        return (sums[:-1] / sums[-1]).reshape(values.shape[1:])


@contextmanager
def initialising(seed: int) -> Iterator[None]:
    """Make the layers built within depend on the seed alone, and restore torch's generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "initialise"))
        yield
