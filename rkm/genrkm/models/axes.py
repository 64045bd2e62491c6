"""Rotating a few latent axes until each has one factor of variation, without being told any.

The reconstruction error ignores a rotation, and the eigenvalues do not settle it if they are close.
"""

from itertools import combinations

import numpy as np
from torch import Tensor

# The rotation and Isomap are fitted to at most this many. Isomap's memory grows with its square.
MAX_IMAGES = 2000
# Half a degree apart. A further quarter turn would only swap two axes.
ANGLES = np.radians(np.arange(-45, 45, 0.5))
MAX_AXES = 8  # Only this many leading axes are rotated, since the time grows with their pairs.
SWEEPS = 3  # Turning one pair of axes moves the best angles of the others.


def evenly_spaced(rows: Tensor) -> Tensor:
    """Return at most MAX_IMAGES of the rows, from all parts of the set."""
    return rows[:: -(-len(rows) // MAX_IMAGES)]


def independent_rotation(codes: np.ndarray) -> np.ndarray:
    """Return the rotation R that makes the columns of `codes @ R` most nearly independent.

    The codes must be uncorrelated and of equal variance, as those of eq. 8 are. Each pair of axes
    is turned to the least sum of their entropies (RADICAL; Learned-Miller & Fisher 2003). FastICA
    misses the sides of a slightly bent grid by a few degrees more.
    """
    cos, sin = np.cos(ANGLES), np.sin(ANGLES)
    turns = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    rotation = np.eye(codes.shape[1])
    pairs = [list(pair) for pair in combinations(range(min(len(rotation), MAX_AXES)), 2)]
    for pair in pairs * SWEEPS:
        turned = codes @ rotation[:, pair] @ turns
        rotation[:, pair] = rotation[:, pair] @ turns[_entropies(turned).sum(1).argmin()]
    return rotation


def _entropies(values: np.ndarray) -> np.ndarray:
    """Estimate each column's entropy in (..., n, s), up to a constant, from spacings of √n rows."""
    ordered, lag = np.sort(values, axis=-2), int(np.sqrt(values.shape[-2]))
    spacings = ordered[..., lag:, :] - ordered[..., :-lag, :]
    return np.log(spacings + 1e-9).mean(-2)  # Copies of an image have no spacing.
