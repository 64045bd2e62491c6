"""Finding groups of images that stand apart from the majority.

Images that are corrupted in one way resemble each other, so they hide each other from any measure
of density. What gives them away is the gap between their profiles and those of the rest.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd

from rkm.numerics.mixture import Mixture, cluster, fewer_clusters_allowed
from rkm.utils.seeds import derive_seed
from rkm.utils.threads import thread_pool

# More principal axes explain more of the clean images, but begin to explain the outliers too.
MAX_AXES, IMAGES_PER_AXIS = 20, 15
ERROR_FLOOR = 1e-5  # This squared error is less than one grey level, and counts for nothing.

RIDGE = 2e-3  # In a profile's units, this makes a difference under about 5% count as none.
# A cluster's covariance is shrunk towards the pooled one as if by this many images. More would
# steady small clusters, but blur them.
PRIOR = 10
ATTEMPTS = 3  # More clusterings would miss fewer gaps, but find more by chance.
# More clusters find smaller groups, but each has fewer images to measure its gap on.
MAX_CLUSTERS, IMAGES_PER_CLUSTER = 12, 60
# Gaps are in standard deviations. At 2.4, a plane between two Gaussians leaves 1% of each on the
# wrong side. A legitimate class can reach that narrow gap, so there its pixels must be unfamiliar
# too.
WIDE_GAP, NARROW_GAP = 3.5, 2.4
# Pixels are unfamiliar past this quantile of the majority's errors. A lower one would set more
# legitimate classes aside.
FAMILIAR_QUANTILE = 0.9
MAX_SHARE = 0.4  # A larger group is a second subject and no fault, unless it is noise.
# Neighbouring pixels of noise are less correlated than this. Those of digits have 0.8.
NOISE_CORRELATION = 0.3


class PixelBasis(NamedTuple):
    """A PCA of flattened images, which tells how unfamiliar another image's pixels are."""

    mean: np.ndarray
    axes: np.ndarray  # (axes, pixels)

    @classmethod
    def fit(cls, thumbnails: np.ndarray, seed: int) -> "PixelBasis":
        n_images, n_pixels = thumbnails.shape
        n_axes = min(MAX_AXES, n_images // IMAGES_PER_AXIS + 1, n_pixels // 4)
        mean = thumbnails.mean(0, dtype=float)
        _, _, axes = randomized_svd(thumbnails - mean, n_axes, random_state=seed)
        return cls(mean, axes)

    def log_errors(self, thumbnails: np.ndarray) -> np.ndarray:
        """Return the log of each mean squared distance from the subspace, as in ROBPCA."""
        logs = []
        for start in range(0, len(thumbnails), 4096):
            centred = thumbnails[start : start + 4096] - self.mean
            residual = centred - centred @ self.axes.T @ self.axes
            logs.append(np.log(np.square(residual).mean(1) + ERROR_FLOOR))
        return np.concatenate(logs)


class Groups(NamedTuple):
    """Each array has one entry for each image."""

    labels: np.ndarray  # its cluster
    set_aside: np.ndarray  # whether that cluster is taken for outliers
    large: np.ndarray  # whether it stands apart with so many others that the user must be told


def find_groups(
    views: list[np.ndarray], pixels: np.ndarray, seed: int, max_share: float | None = None
) -> Groups:
    """Cluster each view of the profiles a few times, and return the result that sets most aside.

    One clustering would not do, since an unlucky one straddles a gap and hides it. `pixels` are
    floats of shape (N, H, W, C). `max_share` is the share that may be set aside, if that is known.
    """
    seeds = [derive_seed(seed, "groups", index) for index in range(ATTEMPTS)]
    jobs = [(view, pixels, each, max_share) for view in views for each in seeds]
    with fewer_clusters_allowed(), thread_pool(ATTEMPTS) as pool:
        attempts = pool.starmap(_attempt, jobs)
    return max(attempts, key=lambda groups: (groups.set_aside.sum(), groups.large.sum()))


def _attempt(
    profiles: np.ndarray, pixels: np.ndarray, seed: int, max_share: float | None
) -> Groups:
    n_clusters = int(np.clip(len(profiles) // IMAGES_PER_CLUSTER, 3, MAX_CLUSTERS))
    labels = cluster(profiles, n_clusters, RIDGE, seed)
    mixture = Mixture.from_labels(profiles, labels, RIDGE, PRIOR)
    # A plane that is fitted to few points in many dimensions flatters the gap by about this much.
    sizes = mixture.shares * len(profiles)
    overfit = 1 + profiles.shape[1] / (sizes[:, None] + sizes)
    gaps = pairwise_gaps(mixture) / overfit
    to_majority = majority_gaps(gaps, mixture.shares)
    # Where even the majority is held together across wide gaps, only wider ones mean anything.
    wide = max(WIDE_GAP, 2 * to_majority.min())
    narrow = max(NARROW_GAP, 1.2 * to_majority.min())
    is_apart = to_majority > wide
    in_majority = (to_majority <= narrow)[labels]

    # Clusters with no gap between them form one group, and are set aside or readmitted together.
    _, groups = connected_components(gaps <= narrow)
    borderline = np.unique(groups[(to_majority > narrow) & ~is_apart])
    if len(borderline):
        rows = pixels.reshape(len(pixels), -1)
        errors = PixelBasis.fit(rows[in_majority], seed).log_errors(rows)
        familiar = np.quantile(errors[in_majority], FAMILIAR_QUANTILE)
        for group in borderline:
            is_apart[groups == group] = np.median(errors[groups[labels] == group]) > familiar

    is_large = np.zeros_like(is_apart)
    if max_share is None:
        max_share = MAX_SHARE
        if mixture.shares[is_apart].sum() > MAX_SHARE:
            is_large = is_apart.copy()
            if _is_noise(pixels[is_large[labels]], pixels[in_majority]):
                max_share = 0.5
    while mixture.shares[is_apart].sum() > max_share:
        largest = np.bincount(groups, mixture.shares * is_apart).argmax()
        is_apart &= groups != largest
    return Groups(labels, is_apart[labels], is_large[labels])


def _is_noise(pixels: np.ndarray, majority: np.ndarray) -> bool:
    limit = min(NOISE_CORRELATION, _neighbour_correlation(majority) / 2)
    return _neighbour_correlation(pixels) < limit


def _neighbour_correlation(pixels: np.ndarray) -> float:
    """Return the typical correlation of a pixel with the one below it."""
    centred = pixels - pixels.mean((1, 2), keepdims=True)
    covariances = (centred[:, 1:] * centred[:, :-1]).mean((1, 2, 3)) + 1e-6
    variances = np.square(centred).mean((1, 2, 3)) + 1e-6
    return float(np.median(covariances / variances))


def pairwise_gaps(mixture: Mixture) -> np.ndarray:
    """Return, for each two components, the most deviations that a plane can be from both means.

    The best normal is (tΣ₁ + (1 − t)Σ₂)⁻¹(μ₁ − μ₂) for some t (Anderson & Bahadur 1962).
    """
    _, means, covariances = mixture
    blends = np.array([0.05, 0.25, 0.5, 0.75, 0.95])[:, None, None]
    gaps = np.zeros((len(means), len(means)))
    for i, j in combinations(range(len(means)), 2):
        difference = means[i] - means[j]
        blended = blends * covariances[i] + (1 - blends) * covariances[j]
        normals = np.linalg.solve(blended, difference[None, :, None])[..., 0]
        spread = sum(np.sqrt((normals @ covariances[k] * normals).sum(1)) for k in (i, j))
        gaps[i, j] = gaps[j, i] = (normals @ difference / (spread + 1e-300)).max()
    return gaps


def majority_gaps(gaps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return, for each component, the widest gap that it must cross to link up with a majority."""
    # This is the Floyd-Warshall algorithm, with a path's widest step in place of its length.
    for via in range(len(gaps)):
        gaps = np.minimum(gaps, np.maximum(gaps[:, via, None], gaps[via]))
    return np.array([min(gap for gap in row if shares[row <= gap].sum() > 0.5) for row in gaps])
