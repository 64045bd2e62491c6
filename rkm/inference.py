"""A trained model applied to any number of uint8 (N, H, W, C) images. Results are on the CPU."""

from collections.abc import Iterable

import torch
from torch import Tensor
from tqdm import tqdm

from rkm.models.base import Model, squared_errors
from rkm.pixels import chunk_size, float_chunks, to_bytes


def _progress(chunks: Iterable[Tensor], label: str, total: int) -> Iterable[Tensor]:
    with tqdm(desc=label, total=total, unit="image", delay=2, leave=False) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))


@torch.no_grad()
def encode(model: Model, images: Tensor) -> Tensor:
    chunks = _progress(float_chunks(images, model.device), "encode", len(images))
    return torch.cat([model.encode(batch).cpu() for batch in chunks])


@torch.no_grad()
def decode(model: Model, codes: Tensor) -> Tensor:
    size = chunk_size(model.architecture.height, model.architecture.width)
    chunks = _progress(codes.float().split(size), "decode", len(codes))
    return torch.cat([to_bytes(model.decode(chunk.to(model.device))).cpu() for chunk in chunks])


def reconstruct(model: Model, images: Tensor) -> Tensor:
    """Eq. 8, then eq. 7. On noisy images this is the paper's denoising by projection."""
    return decode(model, encode(model, images))


@torch.no_grad()
def encode_with_errors(model: Model, images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's code and the mean squared error of its reconstruction."""
    codes, errors = [], []
    for batch in _progress(float_chunks(images, model.device), "score", len(images)):
        codes.append(model.encode(batch))
        errors.append(squared_errors(batch, model.decode(codes[-1])))
    return torch.cat(codes).cpu(), torch.cat(errors).cpu()
