"""What the training loop and the other callers need from a model."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from rkm.io.pixels import chunk_size
from rkm.nn.convolutional import Architecture
from rkm.training.trainable import Trainable

GPU_CHUNKS = 8  # a GPU takes this many of a CPU's chunks at once
MIN_IMAGES = 20  # distinct ones, for any model to train on


class Model(Trainable):
    """An encoder and a decoder around a latent space."""

    kind: ClassVar[str]

    def __init__(self, architecture: Architecture, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.architecture = architecture
        self.options: dict[str, float] = {}  # the subclass's constructor arguments
        self.encoder, self.decoder = encoder, decoder

    @property
    def chunk_rows(self) -> int:
        """How many images to pass through at once outside training."""
        rows = chunk_size(self.architecture.height, self.architecture.width)
        return rows * GPU_CHUNKS if self.device.type == "cuda" else rows

    def finalize(self, images: Tensor, weights: Tensor) -> None:
        """Fit whatever is solved on all the uint8 images at once, ahead of `encode`."""

    @abstractmethod
    def encode(self, batch: Tensor) -> Tensor:
        """Latent codes, (N, n_components)."""

    @abstractmethod
    def decode(self, codes: Tensor) -> Tensor:
        """A batch of images in [0, 1]."""


def fewest_images(n_components: int) -> int:
    return max(MIN_IMAGES, 2 * n_components + 2)
