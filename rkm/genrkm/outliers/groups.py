"""Groups of images that stand apart from the majority.

Images spoiled in one way resemble each other, so they hide each other from any measure of
density. What gives them away is the gap between them and the rest.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd

from rkm.numerics.mixture import Mixture, cluster, unfinished_fits_allowed
from rkm.utils.seeds import derive_seed
from rkm.utils.threads import thread_pool

# More components explain more of the sound images, and begin to explain the odd ones.
MAX_COMPONENTS, IMAGES_PER_COMPONENT = 20, 15
FLOOR = 1e-5  # a squared error under one grey level, which counts for nothing


class PixelBasis(NamedTuple):
    mean: np.ndarray
    axes: np.ndarray  # (components, pixels)

    @classmethod
    def fit(cls, thumbnails: np.ndarray, seed: int) -> "PixelBasis":
        images, pixels = thumbnails.shape
        count = min(MAX_COMPONENTS, images // IMAGES_PER_COMPONENT + 1, pixels // 4)
        mean = thumbnails.mean(0, dtype=float)
        return cls(mean, randomized_svd(thumbnails - mean, count, random_state=seed)[2])

    def log_errors(self, thumbnails: np.ndarray) -> np.ndarray:
        """The log of the mean squared distance from the subspace: ROBPCA's orthogonal distance."""
        logs = []
        for start in range(0, len(thumbnails), 4096):
            centred = thumbnails[start : start + 4096] - self.mean
            residual = centred - centred @ self.axes.T @ self.axes
            logs.append(np.log(np.square(residual).mean(1) + FLOOR))
        return np.concatenate(logs)


RIDGE = 2e-3  # in the profile's units: a difference under about 5% is none
PRIOR = 10  # images' worth of the pooled covariance; more steadies small clusters, and blurs them
ATTEMPTS = 3  # clusterings; more miss fewer gaps, and find more by chance
MAX_SHARE = 0.4  # more than this is a second subject, not a fault, unless it is noise
NOISE = 0.3  # neighbouring pixels of noise are less correlated than this; those of digits have 0.8
# More clusters find smaller groups, but each has fewer images to measure its gap on.
MAX_GROUPS, IMAGES_PER_GROUP = 12, 60
# Gaps are in deviations: at 2.4, a plane between two Gaussians leaves 1% of each on the wrong side.
# A legitimate class can reach a narrow gap, so there the pixels must be unfamiliar too.
WIDE_GAP, NARROW_GAP = 3.5, 2.4
FAMILIAR_QUANTILE = 0.9  # of the majority's errors; lower sets more legitimate classes aside


class Groups(NamedTuple):
    labels: np.ndarray  # each image's cluster
    set_aside: np.ndarray  # whether that cluster stands apart
    large: np.ndarray  # whether it does, but is too large a part of the set to go without a word


def find_groups(
    views: list[np.ndarray], pixels: np.ndarray, seed: int, most: float | None = None
) -> Groups:
    """The best of a few clusterings of each view: an unlucky one straddles a gap and hides it.

    `pixels` are (N, H, W, C). `most` is the share that may be set aside, if that is known.
    """
    seeds = [derive_seed(seed, "groups", index) for index in range(ATTEMPTS)]
    jobs = [(view, pixels, each, most) for view in views for each in seeds]
    with unfinished_fits_allowed(), thread_pool(ATTEMPTS) as pool:
        attempts = pool.starmap(_attempt, jobs)
    return max(attempts, key=lambda groups: (groups.set_aside.sum(), groups.large.sum()))


def _attempt(profiles: np.ndarray, pixels: np.ndarray, seed: int, most: float | None) -> Groups:
    count = int(np.clip(len(profiles) // IMAGES_PER_GROUP, 3, MAX_GROUPS))
    labels = cluster(profiles, count, RIDGE, seed)
    mixture = Mixture.from_labels(profiles, labels, RIDGE, PRIOR)
    # A plane fitted to few points in many dimensions flatters the gap by about this much.
    sizes = mixture.shares * len(profiles)
    overfit = 1 + profiles.shape[1] / (sizes[:, None] + sizes)
    gaps = pairwise_gaps(mixture) / overfit
    to_majority = majority_gaps(gaps, mixture.shares)
    # Where even the majority is held together by wide gaps, only wider ones mean anything.
    wide, narrow = max(WIDE_GAP, 2 * to_majority.min()), max(NARROW_GAP, 1.2 * to_majority.min())
    foreign = to_majority > wide
    majority = (to_majority <= narrow)[labels]
    families = connected_components(gaps <= narrow)[1]
    doubtful = np.unique(families[(to_majority > narrow) & ~foreign])
    if len(doubtful):
        rows = pixels.reshape(len(pixels), -1)
        errors = PixelBasis.fit(rows[majority], seed).log_errors(rows)
        familiar = np.quantile(errors[majority], FAMILIAR_QUANTILE)
        for family in doubtful:
            foreign[families == family] = np.median(errors[families[labels] == family]) > familiar
    large = foreign & (most is None and mixture.shares[foreign].sum() > MAX_SHARE)
    noisy = large.any() and _coherence(pixels[large[labels]]) < min(
        NOISE, _coherence(pixels[majority]) / 2
    )
    if most is None:
        most = 0.5 if noisy else MAX_SHARE
    while mixture.shares[foreign].sum() > most:  # readmit the largest
        foreign &= families != np.bincount(families, mixture.shares * foreign).argmax()
    return Groups(labels, foreign[labels], large[labels])


def _coherence(pixels: np.ndarray) -> float:
    """The typical correlation of a pixel with the one below it."""
    centred = pixels - pixels.mean((1, 2), keepdims=True)
    shared = (centred[:, 1:] * centred[:, :-1]).mean((1, 2, 3)) + 1e-6
    return float(np.median(shared / (np.square(centred).mean((1, 2, 3)) + 1e-6)))


def pairwise_gaps(mixture: Mixture) -> np.ndarray:
    """For each two components, the most deviations that a plane can be from both means.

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
    """For each component, the widest gap that it must cross to link up with a majority."""
    for via in range(len(gaps)):  # Floyd-Warshall on the widest step of a path
        gaps = np.minimum(gaps, np.maximum(gaps[:, via, None], gaps[via]))
    return np.array([min(gap for gap in row if shares[row <= gap].sum() > 0.5) for row in gaps])
