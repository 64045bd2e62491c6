"""Choosing the latent codes from which images are drawn: sampling, traversals and denoising."""

import math

import numpy as np
import torch
from torch import Tensor

from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import as_stored, decode, in_chunks
from rkm.io.pixels import to_float
from rkm.numerics.linalg import symmetric_root
from rkm.numerics.mixture import Mixture, cluster

# Each sampler is a Gaussian mixture of at most this many components. The paper's is `gaussian`.
SAMPLERS = {"mixture": 40, "gaussian": 1}
CODES_PER_COMPONENT = 20  # With fewer, a component would only redraw its own few images.
MAX_FITTED = 6000  # More codes take more time, and add little to a mixture of this size.
# Raising either widens the components, which gives more variety and more odd samples.
RIDGE, PRIOR = 1e-3, 3

# Denoising starts from the training images that are most like the noisy one. With more candidates
# it starts nearer, in more time. Averaging a few neighbours resists the noise.
MAX_CANDIDATES, NEIGHBOURS = 1000, 5
CANDIDATE_VALUES = 2**23  # The candidates together hold about this many pixel values at most.
SEARCH_STEPS, STEP_SIZE = 20, 0.07  # The time grows with the steps, and longer steps overshoot.
# A larger deviation excuses a loss of contrast, and confuses dark things with light ones.
GAIN_DEVIATION = 0.01

# A generator that redraws less of the images' detail than this gives blurs. Digits and garments
# keep over half. A thousand photographs keep about a tenth, but a hundred are partly learnt by
# heart and keep a third.
ENOUGH_DETAIL = 0.4
MAX_REDRAWN = 200  # That share is measured on at most this many images.


def fit_sampler(codes: np.ndarray, name: str = "mixture", noise: float = 0) -> Mixture:
    """Fit one of the SAMPLERS to codes, as if they had Gaussian `noise` of this deviation.

    It depends on no seed, nor on the codes' order or scale.
    """
    codes = np.unique(codes.astype(float), axis=0)
    codes = codes[:: math.ceil(len(codes) / MAX_FITTED)]
    scale = np.maximum(codes.std(0), 1e-12)
    count = int(np.clip(len(codes) // CODES_PER_COMPONENT, 1, SAMPLERS[name]))
    points = codes / scale
    labels = cluster(points, count, RIDGE, seed=0) if count > 1 else np.zeros(len(codes), int)
    shares, means, covariances = Mixture.from_labels(points, labels, RIDGE, PRIOR)
    covariances = covariances * np.outer(scale, scale) + noise**2 * np.eye(len(scale))
    return Mixture(shares, means * scale, covariances)


def traversal(codes: np.ndarray, axis: int, steps: int) -> np.ndarray:
    """Return a path of codes along one axis, from the codes' 2nd to their 98th percentile.

    It passes through the code that is nearest to their median.
    """
    centre = codes[np.square(codes - np.median(codes, 0)).sum(1).argmin()]
    path = np.tile(centre, (steps, 1))
    low, high = np.quantile(codes[:, axis], [0.02, 0.98])
    path[:, axis] = np.linspace(low, high, steps)
    return path


def detail_kept(model: Model, images: Tensor, codes: Tensor, counted: Tensor) -> float:
    """Return the share of some images' detail that the decoder redraws from their codes.

    Detail is the sum of the squared differences between neighbouring pixels. It is measured on
    the images of the mask `counted`, and is NaN if there are none.
    """

    def detail(pixels: Tensor) -> float:
        return sum(pixels.diff(dim=axis).square().sum().item() for axis in (1, 2))

    rows = torch.nonzero(counted)[:, 0]
    if not len(rows):
        return math.nan
    rows = rows[:: math.ceil(len(rows) / MAX_REDRAWN)]
    given = images[rows] / 255
    redrawn = decode(model, codes[rows])
    return max(0.0, 1 - detail(given - redrawn) / max(detail(given), 1e-12))


def latent_search(model: Model, codes: Tensor, images: Tensor) -> Tensor:
    """Denoise each image by finding the most probable image that the decoder can draw.

    The paper denoises by projection, which is `inference.reconstruct`. But the encoder never saw
    the noise, so it is not used here. An image is taken for a decoded one, times a gain, plus an
    offset and Gaussian noise of unknown strength. The prior is the Gaussian of `codes`, which are
    those of the retained training images.
    """
    codes = codes.unique(dim=0).double()
    mean = codes.mean(0)
    root = symmetric_root((codes - mean).T @ (codes - mean) / len(codes))
    count = min(MAX_CANDIDATES, max(64, CANDIDATE_VALUES // images[0].numel()))
    picked = codes[:: math.ceil(len(codes) / count)]
    starts = (picked - mean) @ torch.linalg.pinv(root)
    candidates = decode(model, picked).flatten(1)
    mean, root, starts, candidates = (
        tensor.float().to(model.device) for tensor in (mean, root, starts, candidates)
    )
    candidates = torch.nn.functional.normalize(candidates - candidates.mean(1, keepdim=True))

    def search(chunk: Tensor) -> Tensor:
        batch = to_float(chunk)
        similarities = as_stored(batch).flatten(1) @ candidates.T
        nearest = similarities.topk(min(NEIGHBOURS, len(candidates))).indices
        whitened = starts[nearest].mean(1).requires_grad_()
        optimizer = torch.optim.Adam([whitened], lr=STEP_SIZE)
        for _ in range(SEARCH_STEPS):
            with torch.enable_grad():
                drawn = model.decode(mean + whitened @ root)
                data_term = _negative_log_likelihood(batch.flatten(1), drawn.flatten(1)).sum()
                prior_term = whitened.square().sum() / 2
                (whitened.grad,) = torch.autograd.grad(data_term + prior_term, whitened)
            optimizer.step()
        return as_stored(model.decode(mean + whitened @ root))

    return in_chunks(model, search, images, "denoise")


def _negative_log_likelihood(observed: Tensor, drawn: Tensor) -> Tensor:
    """Return one value for each row, with its gain, offset and noise level at their best values."""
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
