"""Fitting checks to a set, applying them to any images, and storing them.

This is the way into the scan for the rest of rkm:

    fitted, result = FittedChecks.fit(images, ["damaged"], Backbone(None, device))
    later = fitted.scan(new_images, None, device)

Both take the features from the cache where they can. In a job of several processes, each must make
the same calls, and gets the whole result.
"""

import json
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from rkm.io.checkpoint import Tensors, in_order, named
from rkm.io.image_set import ImageSet
from rkm.scan.backbone import Backbone
from rkm.scan.checks import CHECK_NAMES, check_class
from rkm.scan.checks.base import Check, CheckResult, NotApplicable
from rkm.scan.result import ScanResult
from rkm.scan.scanned_set import ScannedSet
from rkm.utils.errors import RKMError
from rkm.utils.precision import FULL, QUANTISED, preferring


@dataclass(frozen=True)
class FittedChecks:
    """What a scan has learnt of a set, and the backbone that it learnt with."""

    checks: dict[str, Check]
    backbone: str  # its name or folder, or empty if the checks need none
    digest: str  # of the backbone's files
    precision: str = FULL  # in which the backbone ran
    skipped: dict[str, str] = field(default_factory=dict)  # why, for each check; it is not stored

    @classmethod
    def fit(
        cls,
        images: ImageSet,
        names: Sequence[str],
        backbone: Backbone,
        labels: Sequence[str] | None = None,
    ) -> tuple[Self, ScanResult]:
        """Fit the named checks to the images, and return them with their result on those."""
        scanned = ScannedSet.of(images, backbone, labels)
        fitted = cls.of(scanned, names)
        return fitted, fitted.score(scanned)

    def scan(
        self,
        images: ImageSet,
        backbone_name: str | os.PathLike[str] | None,
        device: torch.device,
        labels: Sequence[str] | None = None,
    ) -> ScanResult:
        """Score any images. `backbone_name` says where the backbone lies now, if it has moved."""
        if not self.backbone:
            return self.score(ScannedSet.of(images, None, labels))
        # What was fitted in float32 or int8 is always applied in it, and nothing else is ever
        # applied in int8, so that a saved model's scores stay.
        quantised = self.precision == QUANTISED
        with preferring(FULL) if self.precision == FULL else nullcontext():
            backbone = Backbone(backbone_name or self.backbone, device, quantised=quantised)
        if backbone.digest != self.digest:
            raise RKMError(
                f"The scan learnt with the backbone {self.backbone}, and the files of "
                f"{backbone.name} differ from those. Name a copy of that one, or fit again."
            )
        return self.score(ScannedSet.of(images, backbone, labels))

    @classmethod
    def of(cls, scanned: ScannedSet, names: Sequence[str]) -> Self:
        """Fit the named checks to a set whose features have been extracted, without scoring it."""
        checks: dict[str, Check] = {}
        skipped = {}
        for name in names:
            try:
                checks[name] = _fit_one(check_class(name), scanned)
            except NotApplicable as why:
                skipped[name] = str(why)
        backbone = scanned.network
        if backbone is None:
            return cls(checks, "", "", skipped=skipped)
        return cls(checks, backbone.name, backbone.digest, backbone.precision, skipped)

    def without(self, name: str, why: str) -> Self:
        """Return these checks with the named one skipped, if it is among them."""
        checks = {other: check for other, check in self.checks.items() if other != name}
        skipped = self.skipped | {name: why} if name in self.checks else self.skipped
        return replace(self, checks=checks, skipped=skipped)

    def score(self, scanned: ScannedSet) -> ScanResult:
        """Score a set whose features have been extracted with the same backbone."""
        if not len(scanned.rows):
            return ScanResult(scanned, {})
        results: dict[str, CheckResult] = {}
        # `duplicate` runs last, since it keeps the copy that the other checks like best.
        for name in sorted(self.checks, key=lambda name: name == "duplicate"):
            results[name] = self.checks[name].score(scanned, results)
        return ScanResult(scanned, {name: results[name] for name in CHECK_NAMES if name in results})

    def to_tensors(self) -> Tensors:
        tensors = {"about": _packed(np.array([self.backbone, self.digest, *self.checks]))}
        if self.precision != FULL:
            tensors["precision"] = _packed(np.array([self.precision]))
        for name, check in self.checks.items():
            for key, array in named(name, vars(check).values()).items():
                tensors[f"{name}.{key}"] = _packed(array)
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        backbone, digest, *names = _unpacked(tensors["about"]).tolist()
        checks = {}
        for name in names:
            if name not in CHECK_NAMES:
                raise RKMError(f"This release lacks the model's check {name}. Upgrade rkm.")
            own = {key.removeprefix(f"{name}."): tensor for key, tensor in tensors.items()}
            checks[name] = check_class(name)(*map(_unpacked, in_order(name, own)))
        precision = _unpacked(tensors["precision"]).item() if "precision" in tensors else FULL
        return cls(checks, backbone, digest, precision)


def _fit_one(kind: type[Check], scanned: ScannedSet) -> Check:
    count = len(scanned.distinct)
    if count < kind.MIN_IMAGES:
        raise NotApplicable(
            f"it needs {kind.MIN_IMAGES} different images to learn from, and there are {count}"
        )
    return kind.fit(scanned)


def _packed(array: np.ndarray) -> torch.Tensor:
    """Return the array as a tensor. Text becomes JSON in uint8, a type that no check uses."""
    if array.dtype.kind == "U":
        array = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    return torch.from_numpy(array.copy())


def _unpacked(tensor: torch.Tensor) -> Any:
    array = tensor.numpy()
    return np.array(json.loads(array.tobytes())) if array.dtype == np.uint8 else array
