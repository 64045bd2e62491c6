"""What a scan has learnt of a set: its fitted checks, to apply to any images and to save."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import torch

from rkm.io.checkpoint import Tensors, in_order, named
from rkm.scan.backbone import Backbone
from rkm.scan.checks import CHECKS
from rkm.scan.checks.base import Check, CheckResult, Features
from rkm.scan.columns import CHECK_NAMES, DEFAULT_CHECKS
from rkm.utils.errors import RKMError, setting
from rkm.utils.precision import FULL, preferring
from rkm.utils.progress import progress

BLOCK = 10_000  # images judged at a time


@dataclass(frozen=True)
class FittedChecks:
    checks: dict[str, Check]
    backbone: str
    digest: str  # of the backbone's files
    precision: str = FULL  # in which it worked

    def judge(self, features: Features) -> dict[str, CheckResult]:
        count, parts = len(features.keys), []
        with progress("judge", count, "image", delay=3, leave=False) as bar:
            for start in range(0, count, BLOCK):
                block = features.take(slice(start, start + BLOCK))
                parts.append([check.judge(block) for check in self.checks.values()])
                bar.update(len(block.keys))
        return {
            name: CheckResult(*map(np.concatenate, zip(*verdicts, strict=True)))
            for name, verdicts in zip(self.checks, zip(*parts, strict=True), strict=False)
        }

    def to_tensors(self) -> Tensors:
        tensors = {"about": _packed(np.array([self.backbone, self.digest, *self.checks]))}
        if self.precision != FULL:
            tensors["precision"] = _packed(np.array([self.precision]))
        for name, check in self.checks.items():
            fields = named(name, astuple(check))  # type: ignore[call-overload]
            tensors |= {f"{name}.{field}": _packed(array) for field, array in fields.items()}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        backbone, digest, *names = _unpacked(tensors["about"]).tolist()
        checks = {}
        for name in names:
            if name not in CHECKS:
                raise RKMError(f"This release lacks the model's check {name}. Upgrade rkm.")
            own = {key.removeprefix(f"{name}."): tensor for key, tensor in tensors.items()}
            checks[name] = CHECKS[name](*map(_unpacked, in_order(name, own)))
        precision = _unpacked(tensors["precision"]).item() if "precision" in tensors else FULL
        return cls(checks, backbone, digest, precision)


def chosen_checks(names: str | Sequence[str] | None) -> list[str]:
    """In their own order, from a list or from names between commas. None is the default."""
    if names is None:
        return list(DEFAULT_CHECKS)
    given = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    if not given or not set(CHECK_NAMES) >= set(given):
        raise RKMError(
            f"{setting('checks', names)} is not valid. Choose from {', '.join(CHECK_NAMES)}."
        )
    return [name for name in CHECK_NAMES if name in given]


def _packed(array: np.ndarray) -> torch.Tensor:
    """Text becomes JSON in bytes, which no check uses for anything else."""
    if array.dtype.kind == "U":
        array = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    return torch.from_numpy(array.copy())


def _unpacked(tensor: torch.Tensor) -> Any:
    array = tensor.numpy()
    return np.array(json.loads(array.tobytes())) if array.dtype == np.uint8 else array


def same_backbone(norms: FittedChecks, name: Any, device: torch.device) -> Backbone:
    """The one that the norms were learnt with. `name` may say where it lies now.

    What was learnt in float32 is always applied in it, so that a saved model's scores stay.
    """
    with preferring(FULL) if norms.precision == FULL else nullcontext():
        backbone = Backbone(name or norms.backbone, device)
    if backbone.digest != norms.digest:
        raise RKMError(
            f"The scan learnt with the backbone {norms.backbone}, and the files of "
            f"{backbone.name} differ from those. Name a copy of that one, or fit again."
        )
    return backbone
