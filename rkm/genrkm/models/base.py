"""What every generative model offers to its callers."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from rkm.io.pixels import chunk_size
from rkm.nn.convolutional import Architecture
from rkm.training.trainable import Trainable

GPU_CHUNKS = 8  # A GPU takes this many times as many images at once as a CPU.
MIN_IMAGES = 20  # No model trains on fewer different images than this.


class Model(Trainable):
    """An encoder and a decoder around a latent space.

    A subclass writes `encode`, `decode` and `loss`, and names itself in `kind`. A saved model is
    built again from its `kind`, its `architecture` and its `options`.

    Parameters
    ----------
    architecture
        The sizes of the images, the features and the latent space.
    encoder, decoder
        The networks from a batch of images to their features, and back.
    """

    kind: ClassVar[str]

    def __init__(self, architecture: Architecture, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.architecture = architecture
        self.options: dict[str, Any] = {}  # the further arguments of the subclass's constructor
        self.encoder = encoder
        self.decoder = decoder

    @property
    def chunk_rows(self) -> int:
        """How many images to pass through at once outside training."""
        rows = chunk_size(self.architecture.height, self.architecture.width)
        return rows * GPU_CHUNKS if self.device.type == "cuda" else rows

    @abstractmethod
    def encode(self, batch: Tensor) -> Tensor:
        """Return the latent codes, (N, n_components), of float images of shape (N, C, H, W)."""

    @abstractmethod
    def decode(self, codes: Tensor) -> Tensor:
        """Return the images of latent codes, as floats from 0 to 1 of shape (N, C, H, W)."""


def fewest_images(n_components: int) -> int:
    """Return how many different images a model with this many latent dimensions needs."""
    return max(MIN_IMAGES, 2 * n_components + 2)
