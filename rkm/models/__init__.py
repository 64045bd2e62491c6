"""The models, by the name under which they are saved."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rkm.models.base import Model, initialising
from rkm.models.custom import adopt_networks
from rkm.models.gen_rkm import GenRKM
from rkm.models.stiefel import StiefelRKM
from rkm.models.vae import VAE
from rkm.networks.convolutional import Architecture, build_decoder, build_encoder, default_channels
from rkm.runtime import distributed

MODELS: dict[str, Callable[..., Model]] = {model.kind: model for model in (GenRKM, StiefelRKM, VAE)}
VARIANTS = ("gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split")


def resolve_variant(name: str, sigma: float) -> tuple[str, dict[str, float]]:
    """The kind and options behind one of the VARIANTS that users choose among."""
    kind, noisy = name.removesuffix("_noisy").removesuffix("_split"), name in VARIANTS[2:]
    return kind, {"sigma": sigma, "split": name == "stiefel_split"} if noisy else {}


def build(
    kind: str,
    architecture: Architecture,
    options: dict[str, float],
    mean_pixel: float = 0.5,
    seed: int = 0,
    bias_spread: float = 0.0,
) -> Model:
    """A model on the CPU. For one seed, every kind starts from the same encoder and decoder."""
    with initialising(seed):
        networks = build_encoder(architecture), build_decoder(architecture, mean_pixel, bias_spread)
        model = MODELS[kind](architecture, *networks, **options)
    return model.to(memory_format=torch.channels_last)


def build_for(
    images: Tensor,
    kind: str,
    channels: Sequence[int] | None,
    n_components: int,
    seed: int,
    bias_spread: float = 0.0,
    **options: float,
) -> Model:
    """An untrained model that fits these uint8 (N, H, W, C) images."""
    _, height, width, colours = images.shape
    channels = channels or default_channels(height, width)
    architecture = Architecture(height, width, colours, tuple(channels), n_components)
    own_sum = images[distributed.span(len(images))].numpy().sum(dtype=float)
    mean_pixel = distributed.total(torch.tensor(own_sum)).item() / images.numel() / 255
    return build(kind, architecture, options, mean_pixel, seed, bias_spread)


def build_on(
    networks: tuple[nn.Module, nn.Module],
    kind: str,
    size: tuple[int, int, int],
    n_components: int,
    options: dict[str, float],
    seed: int = 0,
) -> Model:
    """A model on copies of the user's encoder and decoder."""
    with initialising(seed):
        model = MODELS[kind](*adopt_networks(*networks, size, n_components), **options)
    model.capturable = False  # the modules may branch on their data
    return model
