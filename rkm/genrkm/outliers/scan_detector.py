"""The scan as evidence for the robust model, which keeps it to judge later images alike."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from rkm.io.arrays import wants_scan
from rkm.io.checkpoint import Tensors
from rkm.io.image_set import ImageSet
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone, NoBackbone
from rkm.scan.duplicates.groups import CopyGroups
from rkm.scan.fitted_checks import FittedChecks, same_backbone
from rkm.scan.fitting import fit_checks
from rkm.scan.result import ScanResult
from rkm.scan.scanned_set import measure
from rkm.training import distributed
from rkm.utils.errors import RKMError, setting

EVIDENCE = ("auto", "model", "scan")
CHECKS = ("damaged", "off_topic")  # a wrong label or an odd size does a generator no harm


class Scanned(NamedTuple):
    """For each training image."""

    scores: np.ndarray
    keepers: np.ndarray  # the image that stands for its group of copies


@dataclass(frozen=True)
class ScanEvidence:
    """`images` are as the model takes them. `originals` are the same ones before resizing."""

    norms: FittedChecks
    of_originals: bool  # whether it learnt from those
    needs_originals: bool  # whether they had other sizes, so that the resized ones would mislead

    @classmethod
    def fit(cls, images: np.ndarray, originals: Any, backbone: Backbone) -> tuple[Self, Scanned]:
        pictures = _pictures(images, originals)
        measured = measure(pictures, backbone)
        norms, _ = fit_checks(measured, CHECKS)
        resized = bool((measured.features.sizes != images.shape[2:0:-1]).any())
        found = _whole(ScanResult.of(measured, norms))
        keepers = CopyGroups.of(measured, found.verdicts).representatives
        return cls(norms, originals is not None, resized), Scanned(found.scores(), keepers)

    def findings(
        self, images: np.ndarray, originals: Any, name: Any, device: torch.device
    ) -> ScanResult:
        if self.needs_originals and originals is None:
            raise RKMError(
                "This model scanned its images before they were resized, and cannot judge resized "
                "ones alone. Give `originals` as you did to `fit`: the files' paths, or an array."
            )
        pictures = _pictures(images, originals if self.of_originals else None)
        measured = measure(pictures, same_backbone(self.norms, name, device))
        return _whole(ScanResult.of(measured, self.norms))

    def to_tensors(self) -> Tensors:
        flags = torch.tensor([self.of_originals, self.needs_originals])
        return self.norms.to_tensors() | {"originals": flags}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        return cls(FittedChecks.from_tensors(tensors), *tensors["originals"].tolist())


def scan_for(
    evidence: str, images: np.ndarray, originals: Any, name: Any, device: torch.device
) -> tuple[Tensors | None, Scanned | None]:
    """The packed evidence and what it found, or neither where the scan is not to be used."""
    if not wants_scan(evidence, images.shape):
        return None, None
    try:
        backbone = Backbone(name, device)
    except NoBackbone as error:
        raise NoBackbone(
            f"Nothing was trained, because the scan's network is missing. {error} If the images "
            f"are no photographs, {setting('evidence', 'model')} needs no network."
        ) from error
    scan, scanned = ScanEvidence.fit(images, originals, backbone)
    return distributed.broadcast(lambda: (scan.to_tensors(), scanned))


def check_originals(originals: ImageSet, count: int) -> None:
    """Require one original for each of `count` images."""
    if len(originals) != count:
        raise RKMError(
            f"There are {count:,} images but {len(originals):,} originals. "
            "Give one for each image, in the same order."
        )


def _pictures(images: np.ndarray, originals: Any) -> ImageSet:
    pictures = as_image_set(images if originals is None else originals)
    check_originals(pictures, len(images))
    return pictures


def _whole(findings: ScanResult) -> ScanResult:
    pictures = findings.measured.pictures
    for row, cause in pictures.unreadable.items():
        raise RKMError(f"{pictures.names[row]} is unreadable: {cause}. Mend it, or leave it out.")
    return findings
