"""The models, by the name under which they are saved."""

from collections.abc import Callable, Iterable, Sequence
from inspect import signature

import torch
from torch import Tensor, nn

from rkm.models.base import Model, initialising
from rkm.models.custom import adopt_networks
from rkm.models.gen_rkm import GenRKM
from rkm.models.stiefel import StiefelRKM
from rkm.models.vae import VAE
from rkm.networks.convolutional import Architecture, build_decoder, build_encoder, default_channels
from rkm.runtime import distributed, plugins
from rkm.runtime.errors import RKMError

MODELS: dict[str, Callable[..., Model]] = {model.kind: model for model in (GenRKM, StiefelRKM, VAE)}
VARIANTS = ("gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split")


def model_class(kind: str) -> Callable[..., Model]:
    if kind in MODELS:
        return MODELS[kind]
    added = plugins.load("models", kind)
    if getattr(added, "kind", None) != kind:  # it would be saved, and so loaded, as its parent
        raise RKMError(f'Give `Model` in rkm/plugins/models/{kind}.py the line kind = "{kind}".')
    return added


def not_taken(kind: str, options: Iterable[str]) -> set[str]:
    """Those of the options that the model's constructor does not take."""
    known = signature(model_class(kind)).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    return set() if takes_any else set(options) - known.keys()


def resolve_variant(name: str, sigma: float) -> tuple[str, dict[str, float]]:
    """The kind and options behind one of the VARIANTS, or behind a plug-in's name."""
    if name not in VARIANTS:
        return name, {"sigma": sigma} if "sigma" in signature(model_class(name)).parameters else {}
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
        model = model_class(kind)(architecture, *networks, **options)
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
        model = model_class(kind)(*adopt_networks(*networks, size, n_components), **options)
    model.capturable = False  # the modules may branch on their data
    return model
