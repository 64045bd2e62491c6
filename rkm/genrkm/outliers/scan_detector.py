"""The scan's detector, which scores an image by the checks of `rkm.scan`, at its original size."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import NamedTuple, Self

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d, pdist

from rkm.genrkm import doubts
from rkm.genrkm.outliers.base import Inputs
from rkm.io.checkpoint import Tensors
from rkm.io.image_set import ImageSet
from rkm.io.pixels import distinct_rows, image_hashes, to_float
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone, NoBackbone
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.result import ScanResult
from rkm.utils.errors import RKMError, setting

EVIDENCE = ("auto", "model", "scan")
# A wrong label or an odd size does a generator no harm.
CHECKS = ("damaged", "low_quality", "off_topic")
# `low_quality` does not compare a set with itself, so it may flag every image. It is left out
# unless half of the images pass it, or else this number and this share of them.
MIN_PASSING, MIN_PASSING_SHARE = 20, 0.1

# The model's detector still finds noise in photographs that were shrunk 1.5 times, but not 2 times.
MIN_SHRINKAGE = 3
# The `_variety` of flowers, pets and snapshots is 0.22 or more. That of aligned faces is 0.20, and
# that of retinas 0.10.
MIN_VARIETY = 0.22
VARIETY_SAMPLE = 500


@dataclass(frozen=True)
class ScanDetector:
    """It applies the checks that were fitted to the training images."""

    checks: FittedChecks
    uses_originals: bool  # whether they were fitted to the images as they were before resizing
    needs_originals: bool  # whether those had other sizes, so that resized images would mislead
    scale: float = 1.0  # The checks flag a score above 1. This brings it to the scheme's scale.

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.scale * self._scan(inputs).scores()

    def explain(self, inputs: Inputs, threshold: float) -> tuple[np.ndarray, list[str]]:
        result = self._scan(inputs)
        return self.scale * result.scores(), result.reasons(threshold / self.scale)

    def embed(self, inputs: Inputs) -> np.ndarray:
        """Return the images' embeddings, as the scan of the training images had them."""
        without_checks = replace(self, checks=replace(self.checks, checks={}))
        return without_checks._scan(inputs).scanned.features.embeddings

    def to_tensors(self) -> Tensors:
        """Return all but the scale, which a model file holds beside the threshold."""
        flags = torch.tensor([self.uses_originals, self.needs_originals])
        return self.checks.to_tensors() | {"originals": flags}

    @classmethod
    def from_tensors(cls, tensors: Tensors, scale: float) -> Self:
        uses_originals, needs_originals = tensors["originals"].tolist()
        return cls(FittedChecks.from_tensors(tensors), uses_originals, needs_originals, scale)

    def _scan(self, inputs: Inputs) -> ScanResult:
        if self.needs_originals and inputs.originals is None:
            raise RKMError(
                "This model scanned its images before they were resized, and cannot score resized "
                "ones alone. Give the images at their own sizes, as you did to `fit`."
            )
        originals = inputs.originals if self.uses_originals else None
        images = _images_to_scan(inputs.images.numpy(), originals)
        result = self.checks.scan(images, inputs.backbone, inputs.model.device)
        _check_all_readable(images)
        return result


class TrainingScan(NamedTuple):
    """The scan of the training images. It does not depend on the model, so it is made once."""

    detector: ScanDetector
    scores: np.ndarray  # on the checks' own scale
    representatives: np.ndarray  # for each image, the best one in its group of duplicates
    of_photographs: bool  # whether the model's detector would add nothing to it
    embeddings: np.ndarray  # the backbone's, in float16


def scan_training_images(
    images: np.ndarray,
    originals: ImageSet | None,
    backbone_name: str | PathLike[str] | None,
    device: torch.device,
) -> TrainingScan:
    """Fit the scan's detector. `images` are at the model's size, and `originals` at their own."""
    try:
        backbone = Backbone(backbone_name, device)
    except NoBackbone as error:
        raise NoBackbone(
            f"Nothing was trained, because the scan's network is missing. {error} If the images "
            f"are no photographs, {setting('evidence', 'model')} needs no network."
        ) from error
    to_scan = _images_to_scan(images, originals)
    checks, result = FittedChecks.fit(to_scan, CHECKS, backbone)
    _check_all_readable(to_scan)
    if "low_quality" in checks.checks:
        checks, result = _unless_too_few_pass(checks, result)
    sizes = result.scanned.features.sizes
    _, height, width, _ = images.shape
    were_resized = bool((sizes != (width, height)).any())
    detector = ScanDetector(checks, originals is not None, were_resized)
    # In a set too small for the checks, the model's detector is the only one.
    of_photographs = "damaged" in checks.checks and are_photographs(images, sizes)
    return TrainingScan(
        detector,
        result.scores(),
        result.representatives(),
        of_photographs,
        result.scanned.features.embeddings,
    )


def _unless_too_few_pass(
    checks: FittedChecks, result: ScanResult
) -> tuple[FittedChecks, ScanResult]:
    """Leave `low_quality` out, with a warning, if it would leave too little to learn from."""
    passes = result.results["low_quality"].scores <= 1
    if passes.sum() >= min(len(passes) / 2, max(MIN_PASSING, MIN_PASSING_SHARE * len(passes))):
        return checks, result
    doubts.warn(
        f"Only {passes.sum():,} of {len(passes):,} images pass the check low_quality. That is too "
        "few to learn from, so those that it flags keep their weight. `rkm scan` lists them."
    )
    others = {key: check for key, check in checks.checks.items() if key != "low_quality"}
    return replace(checks, checks=others), result._replace(
        results={key: result.results[key] for key in others}
    )


def are_photographs(images: np.ndarray, original_sizes: np.ndarray) -> bool:
    """Return whether these are colour photographs of varied scenes, much shrunk for the model.

    The model's detector adds nothing to the scan there. Shrinking has removed the fine damage, and
    the scenes differ more than coarse damage would make them. On small originals, and on sets that
    are alike such as faces or retinas, it finds common damage that the scan may take for ordinary.

    `images` are uint8 of shape (N, H, W, C), and `original_sizes` are (N, 2).
    """
    _, height, width, channels = images.shape
    shrinkage = math.sqrt(np.median(original_sizes.prod(1)) / (height * width))
    return channels >= 3 and shrinkage >= MIN_SHRINKAGE and _variety(images) >= MIN_VARIETY


def _variety(images: np.ndarray) -> float:
    """Return the lower quartile of the root mean square differences between 8×8 thumbnails.

    A quarter of all pairs are two clean images even if half the set is corrupted. So outliers
    cannot make a uniform set seem varied.
    """
    rows = distinct_rows(image_hashes(images))[:VARIETY_SAMPLE]
    chunks = torch.from_numpy(images[rows]).split(64)
    thumbnails = torch.cat([adaptive_avg_pool2d(to_float(chunk), 8) for chunk in chunks]).flatten(1)
    return pdist(thumbnails).quantile(0.25).item() / math.sqrt(thumbnails.shape[1])


def _images_to_scan(images: np.ndarray, originals: ImageSet | None) -> ImageSet:
    if originals is None:
        return as_image_set(images)
    if len(originals) != len(images):
        raise RKMError(
            f"There are {len(images):,} images but {len(originals):,} originals. "
            "Give one for each image, in the same order."
        )
    return originals


def _check_all_readable(images: ImageSet) -> None:
    if images.unreadable:
        row, cause = next(iter(images.unreadable.items()))
        raise RKMError(f"{images.names[row]} is unreadable: {cause}. Repair it, or leave it out.")
