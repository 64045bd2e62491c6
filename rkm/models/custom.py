"""The user's own encoder and decoder."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from rkm.networks.convolutional import Architecture
from rkm.runtime.errors import RKMError


class _StandardLayout(nn.Module):
    """Users' modules may call `view`, which fails on channels-last tensors."""

    def forward(self, batch: Tensor) -> Tensor:
        return batch.clone(memory_format=torch.contiguous_format)


@torch.no_grad()
def adopt_networks(
    encoder: nn.Module, decoder: nn.Module, size: tuple[int, int, int], n_components: int
) -> tuple[Architecture, nn.Module, nn.Module]:
    """Copies of the networks, once tried on images of (height, width, colours)."""
    encoder, decoder = deepcopy((encoder, decoder))
    encoder, decoder = nn.Sequential(_StandardLayout(), encoder).cpu().eval(), decoder.cpu().eval()
    height, width, colours = size
    batch = torch.zeros(2, colours, height, width)
    shape = f"(N, {colours}, {height}, {width})"
    try:
        features = encoder(batch)
        if not isinstance(features, Tensor) or features.ndim != 2:
            raise RuntimeError("the encoder's output is not one row per image")
        if features.shape[1] < n_components:
            raise RuntimeError(f"the encoder gives only {features.shape[1]} features")
        if (decoded := decoder(features).shape) != batch.shape:
            raise RuntimeError(f"the decoder gives (N, {', '.join(map(str, decoded[1:]))})")
    except RuntimeError as error:
        raise RKMError(
            f"The networks do not fit the images: {error}. The encoder must map float32 {shape} "
            f"to (N, d) with d at least n_components={n_components}, and the decoder back."
        ) from error
    architecture = Architecture(height, width, colours, (), n_components, features.shape[1])
    return architecture, encoder, decoder
