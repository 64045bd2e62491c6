"""Building a model by the name under which it is saved, on our networks or on the user's own."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.genrkm.models.isomap import IsomapRKM
from rkm.genrkm.models.stiefel import StiefelRKM
from rkm.genrkm.models.vae import VAE
from rkm.nn.convolutional import Architecture, build_decoder, build_encoder, default_channels
from rkm.training import job
from rkm.training.trainable import initialising
from rkm.utils import plugins
from rkm.utils.errors import RKMError

# A model's file names its kind. A user chooses a variant, which is a kind with some options.
MODELS: dict[str, Callable[..., Model]] = {
    model.kind: model for model in (GenRKM, IsomapRKM, StiefelRKM, VAE)
}
VARIANTS = ("gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split")


def model_class(kind: str) -> Callable[..., Model]:
    """Return the built-in model of this kind, or else the one among the user's plug-ins."""
    if kind in MODELS:
        return MODELS[kind]
    plugin = plugins.load("models", kind)
    # With an inherited `kind`, it would be saved and then loaded as its parent class.
    if getattr(plugin, "kind", None) != kind:
        raise RKMError(f'Give `Model` in plugins/models/{kind}.py the line kind = "{kind}".')
    return plugin


def not_taken(kind: str, options: Iterable[str]) -> set[str]:
    """Return those of the options that the model's constructor does not take."""
    known = signature(model_class(kind)).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    return set() if takes_any else set(options) - known.keys()


def saved_options(model: Model) -> dict[str, Any]:
    """Return the options to pass again on loading. A plug-in may not take all its parent's."""
    left_out = not_taken(model.kind, model.options)
    return {name: value for name, value in model.options.items() if name not in left_out}


def resolve_variant(name: str, sigma: float) -> tuple[str, dict[str, Any]]:
    """Return the kind and the options behind one of the VARIANTS, or behind a plug-in's name."""
    if name in ("stiefel_noisy", "stiefel_split"):
        return "stiefel", {"sigma": sigma, "split": name == "stiefel_split"}
    if name not in VARIANTS and "sigma" in signature(model_class(name)).parameters:
        return name, {"sigma": sigma}
    return name, {}


def build(
    kind: str,
    architecture: Architecture,
    options: dict[str, Any],
    mean_pixel: float = 0.5,
    seed: int = 0,
    bias_spread: float = 0.0,
) -> Model:
    """Return a model on the CPU. For one seed, every kind starts from the same two networks."""
    with initialising(seed):
        encoder = build_encoder(architecture)
        decoder = build_decoder(architecture, mean_pixel, bias_spread)
        model = _construct(kind, architecture, encoder, decoder, options)
    return model.to(memory_format=torch.channels_last)


def build_for(
    images: Tensor,
    kind: str,
    channels: Sequence[int] | None,
    n_components: int,
    seed: int,
    bias_spread: float = 0.0,
    **options: Any,
) -> Model:
    """Return an untrained model that fits these uint8 images of shape (N, H, W, C)."""
    _, height, width, colours = images.shape
    channels = channels or default_channels(height, width)
    architecture = Architecture(height, width, colours, tuple(channels), n_components)
    sums = job.map_parts(lambda rows: float(images[rows].numpy().sum(dtype=float)), len(images))
    mean_pixel = sum(sums) / images.numel() / 255
    return build(kind, architecture, options, mean_pixel, seed, bias_spread)


def build_on(
    networks: tuple[nn.Module, nn.Module],
    kind: str,
    size: tuple[int, int, int],
    n_components: int,
    options: dict[str, Any],
    seed: int = 0,
) -> Model:
    """Return a model on copies of the user's encoder and decoder, for images of (H, W, C)."""
    with initialising(seed):
        # They are copied together, so that any weights that they share stay shared.
        encoder, decoder = deepcopy(networks)
        encoder = nn.Sequential(_Contiguous(), encoder).cpu().eval()
        decoder = decoder.cpu().eval()
        n_features = _check_networks(encoder, decoder, size, n_components)
        architecture = Architecture(*size, (), n_components, n_features)
        model = _construct(kind, architecture, encoder, decoder, options)
    model.capturable = False  # The user's modules may branch on their data.
    return model


def _construct(
    kind: str,
    architecture: Architecture,
    encoder: nn.Module,
    decoder: nn.Module,
    options: dict[str, Any],
) -> Model:
    model = model_class(kind)(architecture, encoder, decoder, **options)
    if kind not in MODELS:
        # A plug-in's arguments are saved without its author's help. Nested dropout is left out,
        # as it is for the built-in models, since it must not apply to fine-tuning.
        given = {name: value for name, value in options.items() if name != "nested_dropout"}
        model.options = given | model.options
    return model


@torch.no_grad()
def _check_networks(
    encoder: nn.Module, decoder: nn.Module, size: tuple[int, int, int], n_components: int
) -> int:
    """Try the user's networks on a batch of blank images, and return the number of features."""
    height, width, colours = size
    batch = torch.zeros(2, colours, height, width)
    try:
        features = encoder(batch)
        if not isinstance(features, Tensor) or features.ndim != 2:
            raise RuntimeError("the encoder's output is not one row per image")
        if features.shape[1] < n_components:
            raise RuntimeError(f"the encoder gives only {features.shape[1]} features")
        decoded = decoder(features)
        if decoded.shape != batch.shape:
            raise RuntimeError(f"the decoder gives (N, {', '.join(map(str, decoded.shape[1:]))})")
    except RuntimeError as error:
        raise RKMError(
            f"The networks do not fit the images: {error}. The encoder must map float32 "
            f"(N, {colours}, {height}, {width}) to (N, d) with d at least "
            f"n_components={n_components}, and the decoder back."
        ) from error
    return features.shape[1]


class _Contiguous(nn.Module):
    """Copies a channels-last batch into the usual layout, since users' modules may call `view`."""

    def forward(self, batch: Tensor) -> Tensor:
        return batch.clone(memory_format=torch.contiguous_format)
