"""Training the restoration network on the clean images of a set, and deciding where it helps.

The scan picks the clean images. Crops of those are corrupted on purpose, and the network learns to
undo that. Later the scan and the network decide together which images are worth repairing.
A camera's own noise is left to a network that is trained already.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image

from rkm.corruptions import CORRUPTIONS
from rkm.io import checkpoint, decoding
from rkm.io.decisions import SetDecisions
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.repair import network as restoration
from rkm.repair.camera import CameraNetwork, noise_level, removed_noise, shipped_network
from rkm.repair.network import RestorationNetwork, change
from rkm.scan.backbone import Backbone
from rkm.scan.checks.damaged import UNKNOWN, Damaged
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.result import ScanResult
from rkm.scan.scales import TILE, Scales, read_scales
from rkm.training.loop import Schedule, Trainer
from rkm.utils.errors import RKMError, parameter
from rkm.utils.progress import plural, progress, say
from rkm.utils.seeds import derive_seed

# The training takes minutes of a CPU. In that time, larger batches would mean fewer steps.
STEPS = 9000
BATCH_SIZE = 16
LEARNING_RATE = 1e-3
MAX_PAIRS = 32_000  # These take 440 MB.
MAX_TRAINING_IMAGES = 1000

# A training image must score below this share of the scan's threshold. A mildly corrupted one costs
# more than a clean one adds.
MAX_SCAN_SCORE = 0.8
# The scan compares a set with itself, so it passes a fault that most of the set has. These two
# limits are absolute.
MAX_NOISE = 9  # in levels of 255
MAX_JPEG_STEP = 80  # This is the mean of the brightness table at quality 36.

CROP_SIDE = 48  # A larger crop shows more of the surroundings, and takes its square in time.
OVERVIEW_SHARE = 0.25  # This share of a large image's crops is cut from its shrunken overview.
GREY_SHARE = 0.08  # This share of the crops is turned grey.
CORRUPTION_SHARES = {
    "unchanged": 0.16,
    "noise": 0.3,
    "noise_then_jpeg": 0.13,
    "speckles": 0.03,
    "jpeg": 0.38,
}

# The changes below are those that the network makes, as a root mean square in levels of 255.
MIN_CHANGE = 1.0  # Less is not worth a new file.
# An image that the scan passes is still repaired if its change is at least PLAIN_CHANGE, and at
# least PLAIN_FACTOR times that of nine in ten of the first CALIBRATION_IMAGES training images.
PLAIN_CHANGE = 3.0
PLAIN_FACTOR = 3.0
CALIBRATION_IMAGES = 50
NO_PLAIN_CHANGE = 255.0  # Without clean images to compare with, no change shows damage.

# These are the scan's reasons for the damage that the network can undo.
RESTORABLE = {CORRUPTIONS.photos[name].reason for name in ("noise", "dithered", "speckles", "jpeg")}
CLEAN = "sound"  # Users' tables have this reason for an image that needs no repair.
UNNAMED = "noise or blocks that the scan did not name"
CAMERA_NOISE = "a camera's noise"
UNLEARNT = "heavy noise or JPEG blocks, but there were too few clean images to learn from"


@dataclass(frozen=True)
class FittedRepair:
    """All that a `Repairer` has learnt."""

    network: RestorationNetwork  # If nothing was learnt, this is `camera`.
    camera: CameraNetwork | None  # Repairers that were stored before it existed have none.
    checks: FittedChecks  # It holds no check if the set was too small to scan.
    plain_change: float  # A change of this size shows damage, whatever the scan says.
    n_training_images: int
    path: Path | None = None  # the file that it was loaded from

    @property
    def networks(self) -> list[RestorationNetwork]:
        return [self.network, self.camera] if self.camera else [self.network]

    def move_to(self, device: torch.device) -> None:
        for network in self.networks:
            network.to(device)

    def measure(self, colours: np.ndarray) -> tuple[float, bool]:
        """Return what repair would change in levels of 255, and whether that is a camera's noise.

        Some heavy noise passes for a camera's. It goes to the network that removes more of it.
        """
        noise = removed_noise(self.camera, colours) if self.camera else 0
        if noise and self.network is self.camera:
            return noise, True
        learnt = change(self.network, colours)
        is_camera_noise = noise > 0 and learnt < max(noise, self.plain_change)
        return (noise if is_camera_noise else learnt), is_camera_noise

    def restore(self, colours: np.ndarray, is_camera_noise: bool | None = None) -> np.ndarray:
        """Restore an image, (H, W, C), with the network that suits it. None has it measured."""
        if self.camera and is_camera_noise is None:
            is_camera_noise = self.measure(colours)[1]
        if self.camera and is_camera_noise:
            return restoration.restore(self.camera.told(noise_level(self.camera, colours)), colours)
        return restoration.restore(self.network, colours)

    def scan(
        self, images: ImageSet, backbone: str | PathLike[str] | None, device: torch.device
    ) -> list[str]:
        """Return the scan's reason for flagging each image, or an empty string if it passes."""
        if self.network is self.camera:
            return [_unlearnt_damage(images, row) for row in range(len(images))]
        if not self.checks.checks:
            return [""] * len(images)
        return _reasons(self.checks.scan(images, backbone, device))

    def save(self, path: Path, parameters: dict[str, Any]) -> None:
        groups = {"scan": self.checks.to_tensors()}
        if self.network is not self.camera:
            groups["repair"] = self.network.to_tensors()
        if self.camera:  # It is stored too, so that new weights in rkm change no saved repairer.
            groups["camera"] = self.camera.to_tensors()
        facts = {"plain_change": self.plain_change, "teachers": self.n_training_images}
        checkpoint.write(path, groups, {"kind": "repair", **facts, "parameters": parameters})

    @classmethod
    def load(cls, path: Path) -> tuple[Self, dict[str, Any]]:
        """Return what `save` stored, and the estimator's parameters that it was given."""
        groups, settings = checkpoint.read(path)
        if settings.get("kind") != "repair":
            raise RKMError(
                f"{path} was not learnt for repair. Give the repair.safetensors of an earlier run."
            )
        camera = CameraNetwork.from_tensors(groups["camera"]) if "camera" in groups else None
        if camera and "repair" not in groups:
            network: RestorationNetwork = camera
        else:
            network = RestorationNetwork.from_tensors(groups["repair"])
        checks = FittedChecks.from_tensors(groups["scan"])
        fitted = cls(network, camera, checks, settings["plain_change"], settings["teachers"], path)
        return fitted, settings["parameters"]


def can_help(scan_reason: str) -> bool:
    """Return False if the scan names damage that the network cannot undo, such as blur."""
    return scan_reason in {"", UNKNOWN, *RESTORABLE}


def should_repair(scan_reason: str, change: float, plain_change: float) -> tuple[bool, str]:
    """Return whether to repair an image, and why. `change` is what the network would do to it.

    The scan misses some noise and blocks, which the network then shows by changing much.
    """
    if scan_reason == UNLEARNT:
        return False, UNLEARNT
    if not can_help(scan_reason):
        return False, f"{scan_reason}, which repair cannot undo"
    if scan_reason in RESTORABLE and change >= MIN_CHANGE:
        return True, scan_reason
    if change >= plain_change:
        return True, UNNAMED
    if scan_reason:
        return False, f"{scan_reason}, but repair would change little"
    return False, CLEAN


def fit_repair_network(
    images: ImageSet,
    decided: SetDecisions,
    backbone: Backbone,
    steps: int,
    seed: int,
    resume_file: Path | None,
) -> FittedRepair:
    """Scan the images, and train a network on the clean ones. Rejected ones serve for neither."""
    rejected, kept = decided.rejected, decided.kept
    if rejected.all():
        raise RKMError("The decisions reject every image. Keep some to learn from.")
    if rejected.any():
        images = images.take(np.flatnonzero(~rejected))
        kept = kept[~rejected]
    camera = shipped_network().to(backbone.device)
    if is_mostly_camera_noise(images, camera):
        # The scan compares a set with itself, so among all the photos it would flag the clean ones.
        others = _clean_rows(images, _distinct_rows(images), camera)
        if len(others) < Damaged.MIN_IMAGES:
            warnings.warn(
                "Nearly all the images have a camera's noise, which is removed without learning. "
                "To have JPEG blocks and other noise removed too, give clean photos to "
                f"{_learn_from()}.",
                stacklevel=4,
            )
            return FittedRepair(camera, camera, FittedChecks({}, "", ""), NO_PLAIN_CHANGE, 0)
        images, kept = images.take(np.array(others)), kept[others]
    checks, result = FittedChecks.fit(images, ["damaged"], backbone)
    candidates = _passed_by_scan(images, result, kept)
    if not checks.checks and len(candidates):
        few = plural(len(candidates), "image")
        warnings.warn(f"{few} cannot be scanned, so all are taken for clean.", stacklevel=4)
    with decoding.own_limits():
        rows = _training_rows(images, candidates, camera)
        say(f"Learning to repair from {plural(len(rows), 'clean image')}.")
        pairs = _all_pairs(images, rows, min(MAX_PAIRS, steps * BATCH_SIZE), seed)
        network = RestorationNetwork(seed).to(backbone.device)
        schedule = Schedule.of_steps(steps, LEARNING_RATE, BATCH_SIZE, seed)
        Trainer(network, pairs, schedule, [], resume_file).run_until(schedule.epochs, "train")
        plain_change = _plain_change(network, images, rows[:CALIBRATION_IMAGES])
    return FittedRepair(network, camera, checks, plain_change, len(rows))


def is_mostly_camera_noise(images: ImageSet, camera: CameraNetwork) -> bool:
    """Return whether most of a sample of the different, readable images have a camera's noise."""
    found = []
    for row in _distinct_rows(images)[:CALIBRATION_IMAGES]:
        with suppress(Unreadable, NotAnImage), decoding.own_limits():
            found.append(_has_camera_noise(read_scales(images, row)[0], camera))
    return 2 * sum(found) > len(found)


def training_pairs(scales: Scales, count: int, rng: Generator) -> np.ndarray:
    """Return random crops of a clean image, as uint8 of shape (count, CROP_SIDE, CROP_SIDE, 6).

    The first three channels hold a corrupted copy of the last three.
    """
    is_small = scales.close_up is scales.overview
    overview, close_up = _padded(scales.overview), _padded(scales.close_up)
    names, shares = list(CORRUPTION_SHARES), list(CORRUPTION_SHARES.values())
    pairs = np.empty((count, CROP_SIDE, CROP_SIDE, 6), np.uint8)
    for pair in pairs:
        if is_small or rng.random() < OVERVIEW_SHARE:
            crop = _random_crop(overview, rng)
        else:
            # The close-up is a mosaic, so a crop must lie within one of its tiles.
            top, left = (TILE * rng.integers(max(1, side // TILE)) for side in close_up.shape[:2])
            crop = _random_crop(close_up[top : top + TILE, left : left + TILE], rng)
        if rng.random() < GREY_SHARE or (crop == crop[..., :1]).all():
            crop = crop[..., 1:2]
        corruption = CORRUPTIONS.crops[names[rng.choice(len(names), p=shares)]]
        pair[..., :3] = corruption(crop, rng)
        pair[..., 3:] = crop
    return pairs


def _distinct_rows(images: ImageSet) -> list[int]:
    """Return a row for each different image, in an order that does not depend on their names."""
    rows = {digest: row for row, digest in enumerate(images.hashes)}
    return [rows[digest] for digest in sorted(rows)]


def _unlearnt_damage(images: ImageSet, row: int) -> str:
    with suppress(Unreadable, NotAnImage), decoding.own_limits():
        return "" if _is_within_limits(read_scales(images, row)[0]) else UNLEARNT
    return ""


def _reasons(result: ScanResult) -> list[str]:
    return result.table([], 1.0)["reason"]


def _passed_by_scan(images: ImageSet, result: ScanResult, kept: np.ndarray) -> np.ndarray:
    """Return a row for each different image that the scan finds clean or a reviewer has kept.

    A kept image is still left out if it has the very damage that the network is to remove.
    """
    rows = result.scanned.rows[result.scanned.distinct]
    is_clean = result.scores() <= MAX_SCAN_SCORE
    if kept.any():
        kept_hashes = {images.hashes[row] for row in np.flatnonzero(kept)}
        reasons = _reasons(result)
        for row in rows:
            is_clean[row] |= images.hashes[row] in kept_hashes and reasons[row] not in RESTORABLE
    return rows[is_clean[rows]]


def _clean_rows(images: ImageSet, candidates: Sequence[int], camera: CameraNetwork) -> list[int]:
    """Return the first candidates that are within the absolute limits and have no camera noise."""
    rows: list[int] = []
    bar = progress("choose", len(candidates), "image", iterable=candidates, delay=3, leave=False)
    for row in bar:
        with suppress(Unreadable, NotAnImage), decoding.own_limits():
            scales = read_scales(images, row)[0]
            if _is_within_limits(scales) and not _has_camera_noise(scales, camera):
                rows.append(row)
        if len(rows) == MAX_TRAINING_IMAGES:
            break
    return rows


def _training_rows(images: ImageSet, candidates: np.ndarray, camera: CameraNetwork) -> list[int]:
    rows = _clean_rows(images, candidates.tolist(), camera)
    if len(rows) <= len(candidates) / 10 and len(rows) < MAX_TRAINING_IMAGES:
        raise RKMError(
            "There are too few clean images to learn from: nearly all are unreadable, noisy or "
            f"heavily compressed. Give other photos to {_learn_from()}."
        )
    return rows


def _learn_from() -> str:
    return parameter("learn_from", "`fit`, or as `learn_from`")


def _has_camera_noise(scales: Scales, camera: CameraNetwork) -> bool:
    return removed_noise(camera, np.asarray(scales.close_up)) > 0


def _is_within_limits(scales: Scales) -> bool:
    # Donoho and Johnstone (1994) estimate noise by the median of the finest diagonal wavelet.
    grey = np.asarray(scales.close_up.convert("L"), np.float32)
    diagonal = np.diff(np.diff(grey, axis=0), axis=1) / 2
    noise = np.median(abs(diagonal)) / 0.6745
    jpeg_step = np.mean(next(iter(scales.jpeg_tables.values()))) if scales.jpeg_tables else 0
    return bool(noise <= MAX_NOISE and jpeg_step <= MAX_JPEG_STEP)


def _all_pairs(images: ImageSet, rows: list[int], count: int, seed: int) -> torch.Tensor:
    """Return `count` training pairs, with an equal share from each of these images."""
    pairs = np.empty((count, CROP_SIDE, CROP_SIDE, 6), np.uint8)
    rng = np.random.default_rng(derive_seed(seed, "pairs"))
    shares = zip(rows, np.array_split(pairs, len(rows)), strict=True)
    bar = progress("corrupt", len(rows), "image", iterable=shares, delay=3, leave=False)
    for row, share in bar:
        if len(share):
            share[:] = training_pairs(read_scales(images, row)[0], len(share), rng)
    return torch.from_numpy(pairs)


def _plain_change(network: RestorationNetwork, images: ImageSet, clean_rows: list[int]) -> float:
    close_ups = (np.asarray(read_scales(images, row)[0].close_up) for row in clean_rows)
    usual = np.quantile([change(network, colours) for colours in close_ups], 0.9)
    return max(PLAIN_CHANGE, PLAIN_FACTOR * float(usual))


def _padded(image: Image.Image) -> np.ndarray:
    """Return an RGB image's pixels, mirrored at the edges if they are too few for a crop."""
    below, beside = (max(0, CROP_SIDE - side) for side in (image.height, image.width))
    return np.pad(np.asarray(image), [(0, below), (0, beside), (0, 0)], "symmetric")


def _random_crop(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a crop from a random place. Half of the crops are flipped from left to right."""
    top, left = (rng.integers(side - CROP_SIDE + 1) for side in pixels.shape[:2])
    crop = pixels[top : top + CROP_SIDE, left : left + CROP_SIDE]
    return crop[:, :: rng.choice([1, -1])]
