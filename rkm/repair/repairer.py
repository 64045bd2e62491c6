"""Repair as a scikit-learn estimator."""

import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rkm.io.arrays import as_array, as_images
from rkm.io.image_set import ImageSet
from rkm.io.sources import announced
from rkm.repair import network
from rkm.repair.fitting import STEPS, FittedRepair, learn_repair
from rkm.repair.folder import check_targets, repair_into
from rkm.repair.record import SHEET, TABLE, Record
from rkm.repair.sheet import write_sheet
from rkm.scan.backbone import Backbone
from rkm.scan.fitted_checks import same_backbone
from rkm.scan.result import ScanResult, Table
from rkm.scan.scanned_set import measure
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.parameters import (
    COUNT,
    Seed,
    as_decisions,
    bit_depth_of,
    is_count,
    plain_parameters,
    require,
    seed_of,
)
from rkm.utils.paths import check_apart
from rkm.utils.precision import preferring
from rkm.utils.progress import showing


class Repairer(BaseEstimator):
    """Mends noise and JPEG blocks in images of any size, told neither kind nor strength.

    It learns from the images of a set that the scan finds sound. `images` is the path of a folder,
    .npy or .npz; a list of image files' paths; or an array, (N, H, W) or (N, H, W, C).

    Parameters
    ----------
    steps
        Training steps. The default takes minutes on a CPU; more mend a little better.
    backbone
        The scan's network, as for `rkm.Scanner`.
    bit_depth
        How many bits the 16-bit files use, if they do not say. None finds it from the set.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        The networks': "float32", "bfloat16", or "auto" for bfloat16 where it is quicker.
    verbose
        Whether to show progress bars.
    random_state
        An integer makes `fit` repeatable.

    Attributes
    ----------
    n_sound_
        How many images it learnt from, at most 1,000.
    """

    def __init__(
        self,
        *,
        steps: int = STEPS,
        backbone: str | PathLike[str] | None = None,
        bit_depth: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.steps = steps
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.device = device
        self.precision = precision
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        images: Any,
        y: object = None,
        *,
        decisions: Sequence[str | None] | None = None,
        resume_file: Path | None = None,
    ) -> Self:
        """Scan the images, and learn from the sound ones. `y` is ignored.

        `decisions` has "keep", "reject" or "" for each image; for a folder, in the order of the
        sorted paths. Nothing is learnt from a rejected image. A kept one is taken for sound,
        unless it is noisy or blocky.

        An interrupted fit goes on from `resume_file`. Give each job a path of its own.
        """
        require(is_count(self.steps), "steps", self.steps, COUNT)
        with showing(bool(self.verbose)), preferring(self.precision), torch.enable_grad():
            pictures, seed = announced(images, bit_depth_of(self)), seed_of(self.random_state)
            signs = as_decisions(decisions, len(pictures))
            backbone = Backbone(self.backbone, resolve_device(str(self.device)))
            learnt = learn_repair(pictures, signs, backbone, int(self.steps), seed, resume_file)
            return self._adopt(learnt)

    def repair(self, images: Any, output: str | PathLike[str], *, every: bool = False) -> Table:
        """Write the images whose damage it can mend, or `every` one, and a sheet to a folder.

        Returns the columns `path`, `repaired`, `reason`, `change` and `earlier`, as a dict of
        lists. Earlier results for these images are brought up to date, and no other file is
        touched. `earlier` marks the results that were up to date already.
        """
        learnt, folder = self._placed(), Path(output)
        if isinstance(images, str | PathLike):
            check_apart(folder, Path(images), "`output`")
        with showing(bool(self.verbose)):
            pictures = announced(images, bit_depth_of(self))
            record = Record(folder)
            check_targets(record, pictures)
            if os.path.lexists(folder / SHEET) and not record.owns(SHEET):
                raise RKMError(
                    f"{folder / SHEET} is not as an earlier repair left it. Move it away, or give "
                    "`output` a new folder."
                )
            findings = None if every else self._findings(pictures)
            outcomes = repair_into(record, learnt, pictures, findings)
            if record.has_changed_images:
                record.remove(TABLE)  # the command's, which describes the earlier results
            write_sheet(record, pictures, outcomes)
            record.save()
        columns = map(list, zip(*outcomes, strict=True))
        return {"path": list(pictures.names)} | dict(zip(outcomes[0]._fields, columns, strict=True))

    def transform(self, images: ArrayLike) -> np.ndarray:
        """Every image of an array, mended: in the same layout, as float32 in [0, 1].

        A second or fourth channel is opacity, and stays as it is.
        """
        mender, given = self._placed().mender, as_images(images)
        if (array := as_array(images)).dtype.kind == "f":  # keep more than its 256 levels
            result = array.astype(np.float32).clip(0, 1).reshape(given.shape)
        else:
            result = given / np.float32(255)
        with showing(bool(self.verbose)):
            for colours in result[..., : 1 if given.shape[3] < 3 else 3]:
                colours[:] = network.restore(mender, colours)
        return result.reshape(array.shape)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file. Unlike a pickle, it will open in later releases."""
        check_is_fitted(self)
        self._learnt.save(Path(path), plain_parameters(self, ("steps", "random_state")))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a saved repairer."""
        learnt, parameters = FittedRepair.load(Path(path))
        return cls(**parameters)._adopt(learnt)

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_learnt"):
            self._learnt.mender.cpu()  # so that the pickle opens without a GPU
        return super().__getstate__()

    def _adopt(self, learnt: FittedRepair) -> Self:
        self._learnt, self.n_sound_ = learnt, learnt.teachers
        return self

    def _placed(self) -> FittedRepair:
        check_is_fitted(self)
        self._learnt.mender.to(resolve_device(str(self.device)))
        return self._learnt

    def _findings(self, pictures: ImageSet) -> list[str]:
        if not (norms := self._learnt.norms).checks:
            return [""] * len(pictures)
        with preferring(self.precision):
            backbone = same_backbone(norms, self.backbone, self._learnt.mender.device)
        return ScanResult.of(measure(pictures, backbone), norms).table([], 1.0)["reason"]
