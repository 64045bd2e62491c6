"""What the training loop and the other callers need from a model."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from rkm.networks import Architecture


class Model(nn.Module, ABC):
    """An encoder and a decoder around a latent space. A `batch` is float (N, C, H, W)."""

    kind: ClassVar[str]

    def __init__(self, architecture: Architecture, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.architecture = architecture
        self.options: dict[str, float] = {}  # the subclass's constructor arguments
        self.encoder, self.decoder = encoder, decoder

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def loss(self, batch: Tensor, weights: Tensor, rng: torch.Generator) -> dict[str, Tensor]:
        """Scalars to log, of which `loss` is minimised. `rng` is a CPU generator."""

    def finalize(self, images: Tensor, weights: Tensor) -> None:
        """Fit whatever is solved on all the uint8 images at once, ahead of `encode`."""

    @abstractmethod
    def encode(self, batch: Tensor) -> Tensor:
        """Latent codes, (N, n_components)."""

    @abstractmethod
    def decode(self, codes: Tensor) -> Tensor:
        """A batch of images in [0, 1]."""
