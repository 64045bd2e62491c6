"""Applying a trained model to any number of images, in memory that stays flat.

Images have the shape (N, H, W, C). They come in as uint8, and go out as floats on the CPU.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.utils.devices import full_float32
from rkm.utils.memory import Shrinking
from rkm.utils.progress import progress


@torch.no_grad()
def in_chunks(model: Model, task: Callable[[Tensor], Tensor], rows: Tensor, label: str) -> Tensor:
    """Apply `task` on the model's device to a few rows at a time, and concatenate the results."""
    parts = Shrinking(model.chunk_rows).parts(lambda at: task(rows[at].to(model.device)), len(rows))
    results = torch.empty(0)
    with full_float32(), progress(label, len(rows), "image", delay=2, leave=False) as bar:
        for at, result in parts:
            if at.start == 0:
                results = torch.empty((len(rows), *result.shape[1:]), dtype=result.dtype)
            results[at] = result
            bar.update(len(result))
    return results


def as_stored(batch: Tensor) -> Tensor:
    """Return a decoder's output in the shape (N, H, W, C), clipped to [0, 1]."""
    return batch.clamp(0, 1).permute(0, 2, 3, 1)


def encode(model: Model, images: Tensor) -> Tensor:
    return in_chunks(model, lambda chunk: model.encode(model.prepare(chunk)), images, "encode")


def decode(model: Model, codes: Tensor) -> Tensor:
    return in_chunks(model, lambda chunk: as_stored(model.decode(chunk)), codes.float(), "decode")


def draw(
    model: Model, render: Callable[[Tensor, np.ndarray], Tensor], codes: Tensor, seeds: np.ndarray
) -> Tensor:
    """Return the images that a detail network's `render` makes of codes, each with its own seed."""
    codes = codes.float().to(model.device)

    def task(rows: Tensor) -> Tensor:
        return as_stored(render(codes[rows], seeds[rows.cpu().numpy()]))

    return in_chunks(model, task, torch.arange(len(codes)), "draw")


def reconstruct(model: Model, images: Tensor) -> Tensor:
    """Encode and decode. On noisy images this is the paper's denoising by projection."""
    return decode(model, encode(model, images))
