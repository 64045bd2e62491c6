"""Whether a generator can draw its images at all."""

import numpy as np

# Digits and garments keep over half of their detail. A thousand photographs keep a tenth or so,
# but a hundred are partly learnt by heart and keep a third.
ENOUGH_DETAIL = 0.4


def detail_kept(images: np.ndarray, reconstructions: np.ndarray) -> float:
    """The share of the images' squared differences between neighbouring pixels that is redrawn."""

    def energy(values: np.ndarray) -> float:
        return float(sum(np.square(np.diff(values, axis=axis)).sum() for axis in (1, 2)))

    return max(0.0, 1 - energy(images - reconstructions) / max(energy(images), 1e-12))
