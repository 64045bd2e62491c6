"""Small local faults in images that are otherwise alike, learnt from the dirty set itself.

Each place in an image is as unusual as it is far from its nearest patches in *other* images, as in
PatchCore (Roth et al. 2022). The bank of patches is then drawn again from the soundest images. An
image scores by its worst few places.

The constants were chosen on magnetic tiles.
"""

from dataclasses import dataclass, replace
from math import isqrt
from typing import ClassVar, Self

import numpy as np
import torch

from rkm.scan.checks.base import NONE, CheckResult, Features, FitData

REASONS = np.array(
    [
        f"a local defect {place}"
        for place in (
            *("at the top left", "at the top", "at the top right"),
            *("on the left", "in the middle", "on the right"),
            *("at the bottom left", "at the bottom", "at the bottom right"),
        )
    ],
    object,
)
SIDE = 336  # pixels; at 224 it is twice as quick, and misses small faults
MAX_FITTED = 300  # images
AXES = 128  # principal ones; fewer lose faults
BANK = 10_000  # patches; the time grows with it
NEAREST = 6  # images; more than one, so that a few with the same fault do not excuse each other
WORST = 8  # places
TRUSTED = 0.8  # the share of the images that the second bank is drawn from
PLACE = 0.5  # of a place's median distance, which is forgiven: an edge always varies
STEPS = 2.1  # from the median to the cut, in steps from the median to the upper quartile
MIN_GAP = 0.07  # between the two, so that a uniform set is not split on trifles


@dataclass(frozen=True)
class Defect:
    MIN_IMAGES: ClassVar[int] = 20
    NEEDS: ClassVar[str] = "patches"

    axes: np.ndarray
    bank: np.ndarray  # (images, patches of each, axes)
    owners: np.ndarray  # those images' keys
    usual: np.ndarray  # distance, at each place
    limits: np.ndarray  # the median image's score, and the cut

    @classmethod
    def fit(cls, study: FitData) -> Self:
        patches, keys = study.patches, study.features.keys[: len(study.patches)]
        places = np.random.RandomState(0).rand(*patches.shape[:2]).argsort(1)

        def drawn(rows: np.ndarray) -> np.ndarray:
            return patches[rows[:, None], places[rows, : BANK // len(rows)]].astype(np.float32)

        sample = drawn(trusted := np.arange(len(keys))).reshape(-1, patches.shape[2])
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, -AXES:].astype(np.float32)
        for _ in range(2):
            check = cls(axes, drawn(trusted) @ axes, keys[trusted], NONE, NONE)
            heat = np.array(list(map(check.heat, keys, patches)))
            usual = np.median(heat, axis=0)
            scores = _worst(heat - PLACE * usual)
            trusted = np.flatnonzero(scores <= np.quantile(scores, TRUSTED))
        median, upper = np.quantile(scores, (0.5, 0.75))
        cut = median + max(STEPS * (upper - median), MIN_GAP)
        return replace(check, usual=usual, limits=np.array([median, cut]))

    def heat(self, key: np.uint64, patches: np.ndarray) -> np.ndarray:
        """Each of one image's patches' mean distance to the bank's nearest images."""
        own = torch.from_numpy(patches.astype(np.float32) @ self.axes)
        others = torch.from_numpy(self.bank[self.owners != key]).flatten(0, 1)
        squares = torch.addmm(others.square().sum(1), own, others.T, alpha=-2)
        squares = squares.unflatten(1, (-1, self.bank.shape[1])).amin(2)
        least = squares.topk(NEAREST, largest=False).values + own.square().sum(1, keepdim=True)
        return least.clip(min=0).sqrt().mean(1).numpy().astype(np.float16)

    def maps(self, heat: np.ndarray) -> np.ndarray:
        """(N, side, side), on the scale of the scores."""
        (median, cut), side = self.limits, isqrt(heat.shape[1])
        excess = heat - (PLACE * self.usual + median).astype(np.float32)
        return (excess / np.float32(cut - median)).reshape(-1, side, side)

    def judge(self, features: Features) -> CheckResult:
        maps = self.maps(features.heat)
        flat, side = maps.reshape(len(maps), -1), maps.shape[1]
        down, across = (3 * (place + 0.5) // side for place in np.divmod(flat.argmax(1), side))
        return CheckResult(_worst(flat), REASONS[(3 * down + across).astype(int)])


def _worst(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[:, -WORST:].mean(1, dtype=float)
