"""`Repairer`, the scikit-learn estimator behind `rkm repair`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rkm.io import decoding
from rkm.io.arrays import as_array, as_images
from rkm.io.decisions import REJECT, SetDecisions, check_decisions_file, decisions_for
from rkm.io.formats.errors import NotAnImage, Unreadable
from rkm.io.image_set import ImageSet
from rkm.io.sources import announced
from rkm.repair.camera import shipped_network
from rkm.repair.fitting import STEPS, FittedRepair, fit_repair_network, is_mostly_camera_noise
from rkm.repair.folder import repair_into, write_table
from rkm.repair.protection import check_output, check_run
from rkm.repair.record import REPAIRER, TABLE, WORKING, Entry, Record
from rkm.repair.sheet import write_sheet
from rkm.scan.backbone import Backbone
from rkm.scan.checks.damaged import Damaged
from rkm.training.resuming import job_key
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError, parameter
from rkm.utils.parameters import (
    BIT_DEPTH,
    COUNT,
    RANDOM_STATE,
    Seed,
    bit_depth_of,
    check_parameters,
    instance_of,
    one_of,
    optional,
    plain_parameters,
    seed_of,
)
from rkm.utils.paths import writing
from rkm.utils.precision import PRECISIONS, preferring
from rkm.utils.progress import plural, say, showing

Decisions = str | PathLike[str] | Sequence[str | None] | None
Table = dict[str, list[Any]]


class Repairer(BaseEstimator):
    """Removes noise and JPEG blocks from images of any size, told neither kind nor strength.

    It learns from those images of a set that the scan finds clean. For a camera's own noise it has
    a second network, which needs no learning. Wherever a method takes `images`, that may be the
    path of a folder, .npy or .npz; a list of image files' paths or of Pillow images; an array or a
    tensor; or a torch or Hugging Face data set.

    Parameters
    ----------
    steps
        The number of training steps. The default takes minutes on a CPU, and more restore a little
        better.
    backbone
        The scan's network, as for `rkm.Scanner`.
    bit_depth
        How many bits the 16-bit files use, if they do not say. None finds it from the set.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        The precision of the networks: "float32", "bfloat16", or "auto" for bfloat16 where that is
        quicker.
    verbose
        Whether to show progress bars, and which decisions are used.
    random_state
        The seed of the training. With None, each fit differs.

    Attributes
    ----------
    n_sound_
        How many clean images it learnt from, at most 1,000. With 0, it removes only camera noise.
    """

    _constraints: ClassVar = {
        "steps": COUNT,
        "backbone": optional(instance_of(str | PathLike, "a name or the path of a folder")),
        "bit_depth": BIT_DEPTH,
        "precision": one_of(*PRECISIONS),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        steps: int = STEPS,
        backbone: str | PathLike[str] | None = None,
        bit_depth: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        verbose: bool = False,
        random_state: Seed = 0,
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
        decisions: Decisions = None,
        resume_file: Path | None = None,
    ) -> Self:
        """Scan the images, and learn from the clean ones.

        Parameters
        ----------
        images
            The images to learn from.
        y
            Ignored.
        decisions
            The path of a review's decisions, or "keep", "reject" or "" for each image. None finds
            the reviews of these images, and an empty list uses none. Nothing is learnt from a
            rejected image. A kept one counts as clean, unless it is noisy or blocky.
        resume_file
            The file from which an interrupted fit goes on. Give each job a path of its own.
        """
        with self._running() as device:
            _check_early(decisions)
            training = announced(images, bit_depth_of(self))
            decided = _decided(training, decisions)
            self._fit(training, decided, seed_of(self.random_state), device, resume_file)
        return self

    def repair(
        self,
        images: Any,
        output: str | PathLike[str] = "repaired",
        *,
        every: bool = False,
        force: bool = False,
    ) -> Table:
        """Write the images whose damage it can undo to a folder, as `rkm repair --repairer` does.

        Earlier results for these images are brought up to date, and no other image is touched.

        Parameters
        ----------
        images
            The images to repair. A folder, .npy or .npz is a whole set, which has the output folder
            to itself. Anything else is a batch: several may share one folder, and none gets a
            `repair.csv`.
        output
            The folder for the results, for the sheet `repair.html` and for the table `repair.csv`.
        every
            Whether to take every image, even if it is clean or beyond repair.
        force
            Whether to replace a sheet or a table that was edited or belongs to other images.

        Returns
        -------
        dict of lists
            The columns `path`, `repaired`, `reason` and `change` of the table, and `earlier`, which
            marks the results that were up to date already.
        """
        check_is_fitted(self)
        folder = Path(output)
        with self._running() as device:
            check_output(folder, images)
            image_set = announced(images, bit_depth_of(self))
            record = Record(folder)
            files = [self._fitted.path] if self._fitted.path else []
            check_run(record, image_set, files, force)
            with writing(folder, parameter("output")):
                return self._repair(record, image_set, device, every)

    def fit_repair(
        self,
        images: Any,
        output: str | PathLike[str] = "repaired",
        *,
        learn_from: Any = None,
        decisions: Decisions = None,
        every: bool = False,
        force: bool = False,
    ) -> Table:
        """Learn and then repair, as `rkm repair` does. It returns what `repair` returns.

        What it learns is saved in the folder, as `repair.safetensors`. The same call again uses
        that file, and goes on after an interruption. Every check is made before the training.

        Parameters
        ----------
        images, output, every
            As for `repair`.
        learn_from
            Other images to learn from. They are needed if `images` are too few to scan, or if
            nearly all are noisy or heavily compressed, unless that is a camera's own noise.
        decisions
            As for `fit`. They concern the images that it learns from.
        force
            As for `repair`. It also allows `repair.safetensors` to be replaced.
        """
        folder = Path(output)
        with self._running() as device:
            check_output(folder, images, learn_from)
            _check_early(decisions)
            image_set = training = announced(images, bit_depth_of(self))
            if learn_from is not None:
                training = announced(learn_from, bit_depth_of(self))
            decided = _decided(training, decisions, [folder.parent])
            record = Record(folder)
            check_run(record, image_set, list(decided.files), force, training)
            if learn_from is None:
                _check_enough(image_set, decided, device)
            with writing(folder, parameter("output")):
                self._fit_once(record, image_set, training, decided, device)
                return self._repair(record, image_set, device, every)

    def transform(self, images: Any) -> np.ndarray | list[np.ndarray]:
        """Return every image restored, as float32 in [0, 1].

        An array, a tensor, or a list of images of one size gives one array, with any channels
        last. A second or fourth channel is opacity, and stays as it is.

        Any other source gives a list with an array for each image, of shape (H, W) or (H, W, 3).
        These are the images as a viewer shows them: upright, in sRGB and without transparency.
        """
        check_is_fitted(self)
        with self._running() as device:
            self._fitted.move_to(device)
            if _is_one_array(images):
                return self._restore_array(as_array(images))
            image_set = announced(images, bit_depth_of(self))
            return [self._restore_row(image_set, row) for row in range(len(image_set))]

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file. Unlike a pickle, it will open in later releases."""
        check_is_fitted(self)
        self._fitted.save(Path(path), plain_parameters(self, ("steps", "random_state")))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a file that `save`, `fit_repair` or `rkm repair` wrote."""
        fitted, parameters = FittedRepair.load(Path(path))
        repairer = cls(**parameters)
        repairer._set_fitted(fitted)
        return repairer

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_fitted"):
            self._fitted.move_to(torch.device("cpu"))  # The pickle must open without a GPU.
        return super().__getstate__()

    @contextmanager
    def _running(self) -> Iterator[torch.device]:
        """Check the parameters, apply `verbose` within the block, and yield the device."""
        check_parameters(self)
        with showing(bool(self.verbose)):
            yield resolve_device(str(self.device))

    def _set_fitted(self, fitted: FittedRepair) -> None:
        self._fitted = fitted
        self.n_sound_ = fitted.n_training_images

    def _fit(
        self,
        training: ImageSet,
        decided: SetDecisions,
        seed: int,
        device: torch.device,
        resume_file: Path | None,
    ) -> None:
        with preferring(self.precision), torch.enable_grad():
            backbone = Backbone(self.backbone, device)
            steps = int(self.steps)
            fitted = fit_repair_network(training, decided, backbone, steps, seed, resume_file)
        self._set_fitted(fitted)

    def _fit_once(
        self,
        record: Record,
        images: ImageSet,
        training: ImageSet,
        decided: SetDecisions,
        device: torch.device,
    ) -> None:
        """Fit and save in the output folder, unless an earlier run has saved the very same fit."""
        seed = seed_of(self.random_state)
        identities = map(training.identity, range(len(training)))
        data = sorted(zip(identities, decided.words, strict=True))
        backbone = self.backbone and os.fspath(self.backbone)
        key = job_key((int(self.steps), seed, backbone, self.precision, data), [])
        path = record.folder / REPAIRER
        if record.is_of(images) and record.holds(REPAIRER, key):
            say(f"Going on with what an earlier run learnt, in {path}.")
            self._set_fitted(FittedRepair.load(path)[0])
            return
        resume_file = record.folder / WORKING / f"{key}.resume"
        self._fit(training, decided, seed, device, resume_file)
        record.adopt(images)
        with record.writing(REPAIRER, Entry(recipe=key)) as scratch:
            self.save(scratch)
        resume_file.unlink(missing_ok=True)
        with suppress(OSError):  # The folder stays if it holds anything else.
            resume_file.parent.rmdir()

    def _repair(self, record: Record, images: ImageSet, device: torch.device, every: bool) -> Table:
        self._fitted.move_to(device)
        with preferring(self.precision):
            scan_reasons = None if every else self._fitted.scan(images, self.backbone, device)
        results = repair_into(record, self._fitted, images, scan_reasons)
        if record.has_changed_images:
            record.remove(TABLE)  # It describes the earlier results.
        write_sheet(record, images, results)
        if images.source:
            write_table(record, images, results)
        record.save()
        columns = {name: [getattr(row, name) for row in results] for name in results[0]._fields}
        return {"path": list(images.names), **columns}

    def _restore_array(self, array: np.ndarray) -> np.ndarray:
        stored = as_images(array)
        if array.dtype.kind == "f":  # Floats have more levels than the 256 of `stored`.
            result = array.astype(np.float32).clip(0, 1).reshape(stored.shape)
        else:
            result = stored / np.float32(255)
        n_colours = 1 if stored.shape[3] < 3 else 3
        for colours in result[..., :n_colours]:
            colours[:] = self._fitted.restore(colours)
        return result.reshape(array.shape)

    def _restore_row(self, images: ImageSet, row: int) -> np.ndarray:
        try:
            with decoding.own_limits(), images.open(row) as opened:
                pixels = np.asarray(opened.image) / np.float32(255)
        except (Unreadable, NotAnImage) as error:
            cause = images.unreadable.get(row, error)
            raise RKMError(
                f"The image {images.names[row]} is unreadable: {cause}. Leave it out, or use "
                "`repair`, which passes over such files."
            ) from error
        return self._fitted.restore(np.atleast_3d(pixels)).reshape(pixels.shape)


def _check_early(decisions: Decisions) -> None:
    """Refuse a faulty file of decisions before the images are read, which can take long."""
    if isinstance(decisions, str | PathLike):
        check_decisions_file(Path(decisions))


def _decided(images: ImageSet, decisions: Decisions, near: Sequence[Path] = ()) -> SetDecisions:
    """Return the decisions on the images, and say which files they came from."""
    decided = decisions_for(images, decisions, near)
    if decided.describe():
        say(decided.describe())
    return decided


def _check_enough(images: ImageSet, decided: SetDecisions, device: torch.device) -> None:
    """Refuse to learn from the images under repair if they are too few for the scan to sort.

    A camera's noise needs no learning, so a few photos that have it are let through.
    """
    usable = images.take(np.flatnonzero(~decided.rejected))
    count = len(set(usable.hashes))
    if count < Damaged.MIN_IMAGES and not is_mostly_camera_noise(
        usable, shipped_network().to(device)
    ):
        besides = " besides the rejected" if REJECT in decided.words else ""
        raise RKMError(
            f"{images.source or 'The set'} holds {plural(count, 'different image')}{besides}, and "
            f"it takes {Damaged.MIN_IMAGES} to tell which are clean. Name a folder of clean photos "
            f"with {parameter('learn_from')}, or the {REPAIRER} of an earlier run with "
            f"{parameter('repairer', 'Repairer.load')}."
        )


def _is_one_array(images: Any) -> bool:
    """Return whether these are pixels in memory, with one shape for all the images."""
    if not isinstance(images, list | tuple):
        # A Hugging Face data set has a `shape` too, which counts its rows and columns.
        return len(getattr(images, "shape", ())) > 1 and not hasattr(images, "features")
    if any(isinstance(item, str | PathLike | tuple | Mapping) for item in images):
        return False
    return len({np.shape(item) for item in images}) == 1
