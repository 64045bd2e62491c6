"""Finding a large group of images that share noise, blur or the like, even if it is the majority.

Robust statistics take the larger or the tighter of two groups for the clean one. Synthetic
corruptions tell which it really is. A corruption takes clean images to where the damaged ones lie,
and it changes those far less, as they have that damage already.
"""

from typing import NamedTuple

import numpy as np

from rkm.corruptions import CORRUPTIONS

# A camera or a codec does these to many images at once. Other kinds, such as warping, cannot be
# told from a second subject.
KINDS = sorted(
    CORRUPTIONS.photos[name].reason
    for name in ("defocus", "shake", "enlarged", "noise", "speckles", "jpeg", "watermark")
)
# Two groups must explain this share of the variance along a corruption's shift. For the halves of
# one normal distribution it is 0.64. A lower value finds milder damage, and splits more clean sets.
MIN_EXPLAINED = 0.7
# The groups must lie this share of that shift apart, as a mild likeness is innocent.
MIN_DISTANCE = 0.5
# Their difference must have this cosine with it. A smooth subject beside a rough one has less.
MIN_COSINE = 0.5
MIN_GROUP, MIN_REST = 10, 20  # Fewer images than these fall into two groups by chance.
REFINEMENTS = 3  # steps of 2-means


class Examples(NamedTuple):
    """Synthetic corruptions of some of the set's images, with a row for each."""

    sources: np.ndarray  # the features before the corruption
    shifts: np.ndarray
    kinds: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(part[rows] for part in self))


def common_damage(features: np.ndarray, examples: Examples) -> np.ndarray:
    """Mark the members of such groups among the rows of `features`, and then among the sources.

    All the features are standardised alike. Groups are taken out one by one, the clearest first.
    """
    count = len(features)
    rows = np.vstack([features, examples.sources])
    is_rest = np.ones(len(rows), bool)
    while True:
        rest, kept = features[is_rest[:count]], examples.take(is_rest[count:])
        by_kind = [kept.take(kept.kinds == kind) for kind in KINDS if kind in kept.kinds]
        evidence = [_evidence(rest, each) for each in by_kind]
        if max(evidence, default=0) <= 0:
            return ~is_rest
        direction = by_kind[int(np.argmax(evidence))].shifts.mean(0)
        for _ in range(REFINEMENTS):
            is_upper = rest @ direction > otsu_threshold(rest @ direction)[0]
            direction = rest[is_upper].mean(0) - rest[~is_upper].mean(0)
        remaining = is_rest & (rows @ direction <= otsu_threshold(rest @ direction)[0])
        if remaining[:count].sum() < MIN_REST:
            return ~is_rest
        is_rest = remaining


def otsu_threshold(values: np.ndarray) -> tuple[float, float]:
    """Return the threshold that best splits the values in two (Otsu 1979).

    Also return the share of their variance that lies between the two groups.
    """
    ordered = np.sort(values)
    below = np.arange(1, len(ordered))
    between = np.square(np.cumsum(ordered - ordered.mean())[:-1]) / (below * below[::-1])
    best = between.argmax()
    return float(ordered[best : best + 2].mean()), float(between[best] / (ordered.var() + 1e-12))


def _evidence(features: np.ndarray, examples: Examples) -> float:
    """Return a positive number if the images far along the examples' shift have their damage.

    It is the cosine between the groups' difference and the shift of the lower group's examples,
    less the length of the upper group's shifts as a share of the lower one's.
    """
    direction = examples.shifts.mean(0)
    threshold, explained = otsu_threshold(features @ direction)
    is_upper = features @ direction > threshold
    has_upper_source = examples.sources @ direction > threshold
    if explained < MIN_EXPLAINED or is_upper.sum() < MIN_GROUP:
        return 0
    if has_upper_source.all() or not has_upper_source.any():
        return 0
    difference = features[is_upper].mean(0) - features[~is_upper].mean(0)
    shift = examples.shifts[~has_upper_source].mean(0)
    if difference @ shift <= MIN_DISTANCE * shift @ shift:
        return 0
    cosine = difference @ shift / (np.linalg.norm(difference) * np.linalg.norm(shift))
    if cosine < MIN_COSINE:
        return 0
    lengths = np.linalg.norm(examples.shifts, axis=1)
    return float(cosine - lengths[has_upper_source].mean() / lengths[~has_upper_source].mean())
