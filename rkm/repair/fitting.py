"""Learning to repair from a set's sound pictures."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from rkm.corruptions import CORRUPTIONS
from rkm.io import checkpoint, decoding
from rkm.io.image_set import ImageSet
from rkm.repair import network, practice
from rkm.repair.network import RestorationNetwork
from rkm.scan.backbone import Backbone
from rkm.scan.checks.damaged import UNKNOWN
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.fitting import fit_checks
from rkm.scan.result import ScanResult
from rkm.scan.scales import Scales, read_scales
from rkm.scan.scanned_set import measure
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural, progress, say
from rkm.utils.seeds import derive_seed

MENDABLE = {CORRUPTIONS.photos[name].reason for name in ("noise", "dithered", "speckles", "jpeg")}
SOUND = "sound"
UNNAMED = "noise or blocks that the scan did not name"
LEAST_CHANGE = 1.0  # levels of 255; less is not worth a new file


def can_help(finding: str) -> bool:
    """`finding` is the scan's reason, and empty if it passed the image."""
    return finding in {"", UNKNOWN, *MENDABLE}


def verdict(finding: str, change: float, plain_change: float) -> tuple[bool, str]:
    """Whether to mend, and why. `change` is what the network would do to the image.

    The scan misses some noise and blocks, which the network then shows by changing much.
    """
    if not can_help(finding):
        return False, f"{finding}, which repair cannot mend"
    if finding in MENDABLE and change >= LEAST_CHANGE:
        return True, finding
    if change >= plain_change:
        return True, UNNAMED
    return False, f"{finding}, but repair would change little" if finding else SOUND


# Minutes of a CPU. In that time, larger batches would mean fewer steps.
STEPS, BATCH_SIZE, LEARNING_RATE = 6000, 16, 1e-3
MAX_PAIRS, MAX_TEACHERS = 32_000, 1000  # 440 MB of crops
TRUSTED = 0.8  # of the scan's cut: a mildly spoiled teacher costs more than a sound one adds
# The scan judges a set by itself, so it passes a fault that most of the set has. These do not.
MAX_NOISE = 9  # levels of 255
MAX_JPEG_STEP = 80  # the mean of the brightness table, which quality 36 has
# An image that the scan passed is still mended if the change is this many levels, and this many
# times that of nine in ten teachers.
PLAIN_CHANGE, PLAIN_FACTOR, CALIBRATED = 3.0, 2.0, 50


@dataclass(frozen=True)
class FittedRepair:
    mender: RestorationNetwork
    norms: FittedChecks  # without a check if the set was too small to scan
    plain_change: float  # from which the network's own change shows damage
    teachers: int

    def save(self, path: Path, parameters: dict[str, Any]) -> None:
        groups = {"repair": self.mender.to_tensors(), "scan": self.norms.to_tensors()}
        facts = {"plain_change": self.plain_change, "teachers": self.teachers}
        checkpoint.write(path, groups, {"kind": "repair", **facts, "parameters": parameters})

    @classmethod
    def load(cls, path: Path) -> tuple[Self, dict[str, Any]]:
        groups, settings = checkpoint.read(path)
        if settings.get("kind") != "repair":
            raise RKMError(
                f"{path} was not learnt for repair. Give the repair.safetensors of an earlier run."
            )
        parts = (
            RestorationNetwork.from_tensors(groups["repair"]),
            FittedChecks.from_tensors(groups["scan"]),
        )
        return cls(*parts, settings["plain_change"], settings["teachers"]), settings["parameters"]


def learn_repair(
    pictures: ImageSet,
    signs: np.ndarray,
    backbone: Backbone,
    steps: int,
    seed: int,
    resume_file: Path | None,
) -> FittedRepair:
    """`signs` has a decision for each picture: 1 to keep, -1 to reject, 0 for none.

    A rejected picture teaches neither the scan nor the network. A kept one is taken for sound,
    unless it has the very damage that the network is to remove.
    """
    if (signs < 0).all():
        raise RKMError("The decisions reject every image. Keep some to learn from.")
    if (signs < 0).any():
        pictures, signs = pictures.take(np.flatnonzero(signs >= 0)), signs[signs >= 0]
    measured = measure(pictures, backbone)
    norms, skipped = fit_checks(measured, ["damaged"])
    rows = measured.rows[measured.distinct]
    if skipped and len(rows):
        few = plural(len(rows), "image")
        warnings.warn(f"{few} cannot be scanned, so all are taken for sound.", stacklevel=3)
    findings = ScanResult.of(measured, norms)
    is_sound = findings.scores() <= TRUSTED
    if (signs > 0).any():
        kept = {pictures.hashes[row] for row in np.flatnonzero(signs > 0)}
        reasons = findings.table([], 1.0)["reason"]
        is_sound[rows] |= [
            pictures.hashes[row] in kept and reasons[row] not in MENDABLE for row in rows
        ]
    with decoding.own_limits():
        teachers = _teachers(pictures, rows[is_sound[rows]])
        say(f"Learning to repair from {plural(len(teachers), 'sound image')}.")
        pairs = _pairs(pictures, teachers, min(MAX_PAIRS, steps * BATCH_SIZE), seed)
        mender = RestorationNetwork(seed).to(backbone.device)
        schedule = Schedule.of_steps(steps, LEARNING_RATE, BATCH_SIZE, seed)
        Trainer(mender, pairs, schedule, [], resume_file).run_until(schedule.epochs, "train")
        sound = (
            np.asarray(read_scales(pictures, row)[0].close_up) for row in teachers[:CALIBRATED]
        )
        usual = np.quantile([network.change(mender, colours) for colours in sound], 0.9)
    return FittedRepair(
        mender, norms, max(PLAIN_CHANGE, PLAIN_FACTOR * float(usual)), len(teachers)
    )


def _teachers(pictures: ImageSet, candidates: np.ndarray) -> list[int]:
    teachers: list[int] = []
    for row in progress(
        "choose", len(candidates), "image", iterable=candidates, delay=3, leave=False
    ):
        if len(teachers) == MAX_TEACHERS:
            break
        if _is_clean(read_scales(pictures, row)[0]):
            teachers.append(int(row))
    if len(teachers) <= len(candidates) / 10 and len(teachers) < MAX_TEACHERS:
        raise RKMError(
            "There are too few sound images to learn from: nearly all are unreadable, noisy or "
            "heavily compressed. Learn from other photos, with `rkm repair --learn-from DIR`."
        )
    return teachers


def _is_clean(scales: Scales) -> bool:
    """The noise is that of Donoho & Johnstone (1994): from the median finest diagonal wavelet."""
    grey = np.asarray(scales.close_up.convert("L"), np.float32)
    noise = np.median(abs(np.diff(np.diff(grey, axis=0), axis=1))) / 2 / 0.6745
    step = np.mean(next(iter(scales.jpeg_tables.values()))) if scales.jpeg_tables else 0
    return bool(noise <= MAX_NOISE and step <= MAX_JPEG_STEP)


def _pairs(pictures: ImageSet, teachers: list[int], count: int, seed: int) -> torch.Tensor:
    pairs = np.empty((count, practice.SIDE, practice.SIDE, 6), np.uint8)
    rng = np.random.default_rng(derive_seed(seed, "pairs"))
    shares = zip(teachers, np.array_split(pairs, len(teachers)), strict=True)
    for row, own in progress(
        "spoil", len(teachers), "image", iterable=shares, delay=3, leave=False
    ):
        if len(own):
            own[:] = practice.pairs(read_scales(pictures, row)[0], len(own), rng)
    return torch.from_numpy(pairs)
