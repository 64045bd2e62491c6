"""What a scan has learnt of a set: its fitted checks, to apply to any images and to save."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import torch

from rkm.detection.checks import CHECKS
from rkm.detection.checks.base import Check, Features, Verdicts
from rkm.detection.names import CHECK_NAMES, DEFAULT_CHECKS
from rkm.runtime.checkpoint import Tensors
from rkm.runtime.errors import RKMError, setting
from rkm.runtime.precision import FULL
from rkm.runtime.progress import progress
from rkm.runtime.saved_names import in_order, named

BLOCK = 10_000  # images judged at a time


@dataclass(frozen=True)
class Norms:
    checks: dict[str, Check]
    backbone: str
    digest: str  # of the backbone's files
    precision: str = FULL  # in which it worked

    def judge(self, features: Features) -> dict[str, Verdicts]:
        count, parts = len(features.keys), []
        with progress("judge", count, "image", delay=3, leave=False) as bar:
            for start in range(0, count, BLOCK):
                block = features.take(slice(start, start + BLOCK))
                parts.append([check.judge(block) for check in self.checks.values()])
                bar.update(len(block.keys))
        return {
            name: Verdicts(*map(np.concatenate, zip(*verdicts, strict=True)))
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
