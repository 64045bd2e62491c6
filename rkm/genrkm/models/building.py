"""Building a model by the name under which it is saved, on our networks or on the user's own."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from inspect import signature

import torch
from torch import Tensor, nn

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.models.stiefel import StiefelRKM
from rkm.genrkm.models.vae import VAE
from rkm.nn.convolutional import Architecture, build_decoder, build_encoder, default_channels
from rkm.training import distributed
from rkm.training.trainable import initialising
from rkm.utils import plugins
from rkm.utils.errors import RKMError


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
    own_sum = images[distributed.shard(len(images))].numpy().sum(dtype=float)
    mean_pixel = distributed.all_reduce(torch.tensor(own_sum)).item() / images.numel() / 255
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
