"""Denoising by latent search. The paper's way, projection, is `inference.reconstruct`."""

import torch
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import as_stored, decode, in_chunks
from rkm.io.pixels import to_float
from rkm.numerics.linalg import symmetric_root
from rkm.training.optimizers import Adam

CANDIDATE_VALUES = 2**23  # pixels of candidate images held at once
# More candidates start the search nearer, in more time. Averaging a few resists the noise.
MAX_CANDIDATES, NEIGHBOURS = 1000, 5
STEPS, STEP_SIZE = 20, 0.07  # the time follows the steps; longer ones overshoot
GAIN_DEVIATION = 0.01  # more excuses a loss of contrast, and confuses dark things with light ones


def latent_search(model: Model, codes: Tensor, images: Tensor) -> Tensor:
    """For each image, the most probable image that the decoder can draw.

    The encoder never saw the noise, so it is not asked. The image is taken for a decoded one,
    times a gain, plus an offset and Gaussian noise of unknown strength, with a Gaussian prior
    from `codes`, those of the retained training images.
    """
    codes = codes.unique(dim=0).double()
    mean = codes.mean(0)
    root = symmetric_root((codes - mean).T @ (codes - mean) / len(codes))
    count = min(MAX_CANDIDATES, max(64, CANDIDATE_VALUES // images[0].numel()))
    picked = codes[:: -(-len(codes) // count)]
    starts = (picked - mean) @ torch.linalg.pinv(root)
    candidates = decode(model, picked).flatten(1)
    mean, root, starts, candidates = (
        tensor.float().to(model.device) for tensor in (mean, root, starts, candidates)
    )
    candidates = torch.nn.functional.normalize(candidates - candidates.mean(1, keepdim=True))

    def search(chunk: Tensor) -> Tensor:
        batch = to_float(chunk)
        likeness = as_stored(batch).flatten(1) @ candidates.T
        nearest = likeness.topk(min(NEIGHBOURS, len(candidates))).indices
        white = starts[nearest].mean(1).requires_grad_()
        optimizer = Adam([white], STEP_SIZE)
        for _ in range(STEPS):
            with torch.enable_grad():
                misfit = _misfit(batch.flatten(1), model.decode(mean + white @ root).flatten(1))
                (white.grad,) = torch.autograd.grad(misfit.sum() + white.square().sum() / 2, white)
            optimizer.step()
        return as_stored(model.decode(mean + white @ root))

    return in_chunks(model, search, images, "denoise")


def _misfit(observed: Tensor, drawn: Tensor) -> Tensor:
    """Minus the log likelihood per row, with gain, offset and noise level at their best values."""
    count = observed.shape[1]
    difference = observed - drawn
    with torch.no_grad():
        centred = drawn - drawn.mean(1, keepdim=True)
        spread, along = centred.square().mean(1), (difference * centred).mean(1)
        noise, offset = difference.var(1), difference.mean(1)
        # Clipped noise moves black and flattens contrast together. So the gain is held near 1
        # unless there is an offset, or a dark coat would pass for a light one in poor light.
        for _ in range(2):
            ridge = (noise + 1e-6) / (count * (GAIN_DEVIATION + offset.abs()).square())
            extra_gain = along / (spread + ridge)
            offset = difference.mean(1) - extra_gain * drawn.mean(1)
    residual = difference - extra_gain[:, None] * drawn - offset[:, None]
    return count / 2 * (residual.square().mean(1) + 1e-6).log()
