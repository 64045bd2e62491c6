"""Telling whether a drawn image reproduces a training image.

A model file holds no training image, so it holds a fingerprint of each: a few random projections of
its pixels, which keep the distances between images (Johnson & Lindenstrauss 1984). An image is a
copy if it is much nearer to one fingerprint than to the next few (Carlini et al. 2023). Such a
ratio allows for plain images, which are near to many others.
"""

from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rkm.genrkm.detail.codes import thumbnails_of
from rkm.genrkm.detail.flow import MAX_SHIFT
from rkm.numerics.neighbours import blocks, nearest_to
from rkm.scan.duplicates.search import are_copies

SIDE = 32  # Larger images are shrunk to this first.
LENGTH = 128  # A fingerprint has this many numbers, or half as many as the image has.
# This share of a blurred image is taken off, so that a likeness of layout alone counts for less.
BLUR_SHARE, BLUR_SIDE = 0.75, 5
BACKGROUND = 10  # The nearest fingerprint is compared with the one of this rank.
# An image is a copy if its ratio of distances is lower than that of all but this share of held-out
# images. The threshold stays within these bounds, whatever near copies the set itself has. Up to
# the upper one, a sample of photos can still be a rough redrawing of its nearest image.
HELD_OUT_SHARE, THRESHOLD_BOUNDS = 0.03, (1 / 3, 0.8)
HELD_OUT_IMAGES = 1000  # The threshold is set on this many.
# An image is also compared at each shift that the network has seen its images at. So many tries
# give a lower ratio by chance, so there it must be under this share of the threshold.
SHIFTED_SHARE = 0.85
BLOCK = 1000  # Fingerprints are taken of this many images at once.

Measures = dict[str, dict[str, float]]


def fingerprints_of(images: Tensor) -> Tensor:
    """Return a unit vector for each uint8 image. Brightness and contrast leave it alone."""
    return _projected(_edges(images))


def distance_ratios(
    images: Tensor, fingerprints: Tensor, are_first: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's ratio of distances, and the row of the fingerprint that it is nearest to.

    A mirrored or shifted image counts as the image, and the lowest ratio is returned. If
    `are_first` is set, the images are those of the first fingerprints, and each one's own is left
    out.
    """
    reach = int(MAX_SHIFT * min(SIDE, max(images.shape[1:3])))
    shifts = list(product(range(-reach, reach + 1), repeat=2))
    count = min(BACKGROUND + 1, len(fingerprints))
    ratios, nearest = [], []
    for block in blocks(len(images), BLOCK):
        edges, found = _edges(images[block]), []
        for each in (edges, edges.flip(3)):
            queries = torch.cat([_projected(_moved(each, *shift)) for shift in shifts])
            found.append(nearest_to(queries.numpy(), fingerprints.numpy(), count))
        cosines, rows = (
            np.hstack(parts).reshape(len(shifts), len(edges), -1)
            for parts in zip(*found, strict=True)
        )
        distances = np.sqrt((1 - cosines).clip(1e-6))
        if are_first:
            distances[rows == np.arange(len(images))[block, None]] = np.inf
        ordered = np.sort(distances)
        at_shifts = ordered[..., 0] / ordered[..., min(BACKGROUND, count) - 1]
        at_shifts[np.any(shifts, 1)] /= SHIFTED_SHARE
        best = at_shifts.argmin(0), np.arange(len(edges))
        ratios.append(at_shifts[best])
        nearest.append(rows[*best, distances[best].argmin(1)])
    return np.concatenate(ratios), np.concatenate(nearest)


class CopyCheck(NamedTuple):
    """What tells the copies of a model's training images."""

    fingerprints: Tensor  # in float16
    threshold: Tensor  # on the ratio of distances

    @classmethod
    def fit(cls, images: Tensor, rows: Tensor) -> Self:
        """Learn the `rows` of the images, which are all different and in a random order.

        The first of them stand for held-out images, each against all the others.
        """
        parts = [fingerprints_of(images[rows[block]]) for block in blocks(len(rows), BLOCK)]
        fingerprints = torch.cat(parts).half()
        ratios, _ = distance_ratios(images[rows[:HELD_OUT_IMAGES]], fingerprints, are_first=True)
        threshold = np.quantile(ratios, HELD_OUT_SHARE).clip(*THRESHOLD_BOUNDS)
        return cls(fingerprints, torch.tensor(threshold))

    def with_earlier(self, earlier: Self) -> Self:
        """Return a check that also knows the images of an earlier training."""
        every = torch.cat([self.fingerprints, earlier.fingerprints])
        cosines = nearest_to(earlier.fingerprints.numpy(), self.fingerprints.numpy(), 1).cosines
        is_kept = np.append(np.ones(len(self.fingerprints), bool), cosines[:, 0] < 0.999)
        return self._replace(fingerprints=every[torch.from_numpy(is_kept)])

    def flags(self, images: Tensor) -> np.ndarray:
        """Return whether each uint8 image reproduces a training image."""
        return distance_ratios(images, self.fingerprints)[0] < self.threshold.item()

    def measure(self, samples: Tensor, images: Tensor, rows: Tensor) -> Measures:
        """Return how near samples come to the images of `fit`, and how near held-out images do.

        `ratio` is the median ratio of distances, and `by_pixels` the share that it makes copies.
        `by_scan` is the share that the scan's check for copies matches with the nearest image.
        That check shares its work among a job's processes, so each of them must call this.
        """

        def figures(queries: Tensor, are_first: bool) -> dict[str, float]:
            ratios, nearest = distance_ratios(queries, self.fingerprints, are_first)
            matched = are_copies(queries.numpy(), images[rows[nearest]].numpy())
            return {
                "ratio": float(np.median(ratios)),
                "by_pixels": float(np.mean(ratios < self.threshold.item())),
                "by_scan": float(matched.mean()),
            }

        held_out = images[rows[: len(samples)]]
        return {"samples": figures(samples, False), "held_out": figures(held_out, True)}


def _edges(images: Tensor) -> Tensor:
    pixels = thumbnails_of(images, min(SIDE, max(images.shape[1:3])))
    blurred = functional.avg_pool2d(pixels, BLUR_SIDE, 1, BLUR_SIDE // 2, count_include_pad=False)
    return (pixels - BLUR_SHARE * blurred).contiguous()


def _moved(pixels: Tensor, down: int, across: int) -> Tensor:
    return functional.pad(pixels, (across, -across, down, -down), "replicate")


def _projected(pixels: Tensor) -> Tensor:
    values = pixels.flatten(1)
    projected = (values - values.mean(1, keepdim=True)) @ _projection(values.shape[1])
    return functional.normalize(projected, eps=1e-3)


@cache
def _projection(size: int) -> Tensor:
    # NumPy promises that this generator's numbers never change, and stored models rely on that.
    values = np.random.RandomState(0).standard_normal((size, min(LENGTH, size // 2)))
    return torch.from_numpy(values).float()
