"""A trained model applied to any number of (N, H, W, C) images: uint8 in, floats out on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from rkm.models.base import Model
from rkm.runtime.devices import without_tf32
from rkm.runtime.progress import progress


@torch.no_grad()
def in_chunks(model: Model, task: Callable[[Tensor], Tensor], rows: Tensor, label: str) -> Tensor:
    """Apply `task` on the model's device to a few rows at a time, so that memory stays flat."""
    size = model.chunk_rows
    results = torch.empty(0)
    with without_tf32(), progress(label, len(rows), "image", delay=2, leave=False) as bar:
        for start in range(0, len(rows), size):
            result = task(rows[start : start + size].to(model.device))
            if not start:
                results = torch.empty((len(rows), *result.shape[1:]), dtype=result.dtype)
            results[start : start + size] = result
            bar.update(len(result))
    return results


def as_stored(batch: Tensor) -> Tensor:
    """A decoder's output as (N, H, W, C) in [0, 1]."""
    return batch.clamp(0, 1).permute(0, 2, 3, 1)


def encode(model: Model, images: Tensor) -> Tensor:
    return in_chunks(model, lambda chunk: model.encode(model.prepare(chunk)), images, "encode")


def decode(model: Model, codes: Tensor) -> Tensor:
    return in_chunks(model, lambda chunk: as_stored(model.decode(chunk)), codes.float(), "decode")


def reconstruct(model: Model, images: Tensor) -> Tensor:
    """Eq. 8, then eq. 7. On noisy images this is the paper's denoising by projection."""
    return decode(model, encode(model, images))
