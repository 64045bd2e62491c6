"""Sampling and traversing the latent space, and measuring how much detail it keeps."""

import numpy as np

from rkm.numerics.mixture import Mixture, cluster

# The most components of each sampler. `gaussian` is the paper's.
SAMPLERS = {"mixture": 40, "gaussian": 1}
CODES_PER_COMPONENT = 20  # fewer would let a component redraw its own few images
MAX_FITTED = 6000  # codes; more add time, and little to a mixture of this size
RIDGE, PRIOR = 1e-3, 3  # more widens the components: more variety, and more odd samples


def fit_sampler(codes: np.ndarray, name: str = "mixture") -> Mixture:
    """Depends on the codes alone: not on a seed, on their order or on their scale."""
    codes = np.unique(codes.astype(float), axis=0)
    codes = codes[:: -(-len(codes) // MAX_FITTED)]
    scale = np.maximum(codes.std(0), 1e-12)
    count = int(np.clip(len(codes) // CODES_PER_COMPONENT, 1, SAMPLERS[name]))
    points = codes / scale
    labels = cluster(points, count, RIDGE, seed=0) if count > 1 else np.zeros(len(codes), int)
    shares, means, covariances = Mixture.from_labels(points, labels, RIDGE, PRIOR)
    return Mixture(shares, means * scale, covariances * np.outer(scale, scale))


def traversals(codes: np.ndarray, axes: int, steps: int) -> np.ndarray:
    """(axes, steps, s): from a central code, each leading axis over its 2nd to 98th percentile."""
    centre = codes[np.square(codes - np.median(codes, 0)).sum(1).argmin()]
    paths = np.tile(centre, (min(axes, len(centre)), steps, 1))
    for axis, path in enumerate(paths):
        low, high = np.quantile(codes[:, axis], [0.02, 0.98])
        path[:, axis] = np.linspace(low, high, steps)
    return paths


# Digits and garments keep over half of their detail. A thousand photographs keep a tenth or so,
# but a hundred are partly learnt by heart and keep a third.
ENOUGH_DETAIL = 0.4


def detail_kept(images: np.ndarray, reconstructions: np.ndarray) -> float:
    """The share of the images' squared differences between neighbouring pixels that is redrawn."""

    def energy(values: np.ndarray) -> float:
        return float(sum(np.square(np.diff(values, axis=axis)).sum() for axis in (1, 2)))

    return max(0.0, 1 - energy(images - reconstructions) / max(energy(images), 1e-12))
