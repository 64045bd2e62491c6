"""The scan as a scikit-learn estimator."""

import json
import warnings
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from rkm.io.arrays import at_rows, write_array
from rkm.io.decisions.finding import SetDecisions, SetIndex, check_decisions_file, decisions_for
from rkm.io.image_set import ImageSet
from rkm.io.labels import read_labels
from rkm.io.layouts.annotations import AUTO, layout_names
from rkm.io.sources import announced
from rkm.scan import cache
from rkm.scan.backbone import Backbone
from rkm.scan.checks import OF_ANNOTATIONS, WITHOUT_NETWORK, chosen_checks
from rkm.scan.checks.base import unit_in_blocks
from rkm.scan.duplicates.search import ONLY_EXACT
from rkm.scan.feedback import Feedback
from rkm.scan.gate import FailOn, summarise
from rkm.scan.heat_maps import check_heat_map_folder, write_heat_maps
from rkm.scan.reference import Learnt, learn_from_reference, remembering_files
from rkm.scan.result import Columns, ScanResult
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import link_to, write_table
from rkm.training import job
from rkm.utils.atomic import atomic_path
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError, parameter
from rkm.utils.parameters import (
    BIT_DEPTH,
    CONTAMINATION,
    POSITIVE,
    bit_depth_of,
    check_parameters,
    contamination_of,
)
from rkm.utils.paths import writing
from rkm.utils.precision import preferring
from rkm.utils.progress import plural, showing

Labels = ArrayLike | str | PathLike[str] | None


class CheckWarning(UserWarning):
    """A check was skipped or weakened. `Scanner.summary` says so too."""


class Scanner(OutlierMixin, BaseEstimator):
    """Finds what is wrong with a set of images. It learns what is normal from the set itself.

    `images` is the path of a folder, .npy or .npz; a list of image files' paths; an array or a
    tensor, of uint8 or of floats in [0, 1]; a list of Pillow images of any sizes; or a torch or
    Hugging Face data set. Results follow that order, and a folder's files are sorted by path.

    Parameters
    ----------
    checks
        Some of "damaged", "low_quality", "off_topic", "duplicate", "wrong_label", "odd_size",
        "bad_annotation" and "defect". None runs all but the last.
    cut
        The threshold: an image is flagged if a check scores it higher. A typical image scores 0.
    contamination
        The share of bad images, from 0 to 0.5, if you know it. It replaces `cut`.
    classes
        Whether subfolders, or a data set's own labels, are classes. Those are then checked, and
        each may have a topic of its own.
    layout
        How a folder is annotated: "auto" recognises it, and "folders" takes it for bare images.
        Otherwise give some of "yolo", "coco", "voc", "masks", "metadata", "captions" and "lists".
    backbone
        The network, as `owner/model[@revision]` on the Hugging Face Hub or as a folder. None is
        DINOv2-small, which is downloaded once.
    bit_depth
        How many bits the 16-bit files use, if they do not say. None finds it from the set.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        That of the network: "float32", "bfloat16" or "auto". That is int8 for the default network
        on a CPU, and otherwise bfloat16 where it is quicker.
    verbose
        Whether to show progress bars.

    Attributes
    ----------
    table_
        The columns of `rkm scan`, as a dict of lists. "learnt_rank" is the order by `decisions`.
    outlier_scores_
        Each image's worst score, which is infinite for an unreadable file.
    outlier_mask_
        Whether each image is flagged.
    offset_
        Minus the threshold. `predict` gives -1 where `score_samples` is below it.
    bit_depth_
        The depth that 16-bit files were read at, and later ones will be; or None.
    heat_maps_
        With "defect", the score of each place in each image made square, as (N, side, side).
    n_distinct_
        How many different readable images the checks had to learn from.
    skipped_
        The checks that did not apply to the set, each with the reason.
    limited_
        The checks that were weakened or left a part of their work undone, each with the reason.
    """

    _constraints: ClassVar = {
        "cut": POSITIVE,
        "contamination": CONTAMINATION,
        "bit_depth": BIT_DEPTH,
    }
    _reference: ImageSet | None = None  # the images of `learn_from`, if `fit` had one

    def __init__(
        self,
        checks: str | Sequence[str] | None = None,
        *,
        cut: float = 1.0,
        contamination: float | str = "auto",
        classes: bool = True,
        layout: str = AUTO,
        backbone: str | PathLike[str] | None = None,
        bit_depth: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.checks = checks
        self.cut = cut
        self.contamination = contamination
        self.classes = classes
        self.layout = layout
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.device = device
        self.precision = precision
        self.verbose = verbose

    def fit(
        self,
        images: Any,
        y: Labels = None,
        *,
        learn_from: Any = None,
        decisions: str | PathLike[str] | Sequence[str | None] | None = None,
    ) -> Self:
        """Learn what is normal, and score the images by it.

        `y` gives their classes in place of their folders: one for each image, or the path of a CSV
        table with the columns path and label. With `learn_from`, what is normal is learnt from that
        reference set, and copies and look-alikes are sought there too. What is learnt of it is
        cached. The attributes and `contamination` still concern `images`.

        `decisions` is a table that `rkm review` wrote, or has "keep", "reject" or "" for each
        image. The undecided images are then ranked by the scan and the decisions together, and
        those like the rejected or relabelled ones get a finding. No flag or outlier score changes.
        """
        check_parameters(self)
        chosen_checks(self.checks)
        layout_names(self.layout)
        by_folders = bool(self.classes)
        if isinstance(decisions, str | PathLike):
            job.run_once(lambda: check_decisions_file(Path(decisions)))
        with showing(bool(self.verbose)), preferring(self.precision):
            reference = None
            if learn_from is not None:
                with remembering_files(learn_from):
                    reference = announced(learn_from, bit_depth_of(self))
            self._learn_from, self._reference = learn_from, reference
            depth = reference.bit_depth if reference else bit_depth_of(self)
            image_set = self._or_reference(announced(images, depth, self.layout), images)
            image_set.annotations.check()
            checks = chosen_checks(self.checks, image_set.annotations.can_be_checked)
            labels = _labels(image_set, y, by_folders)
            decided = None
            if decisions is not None:
                decided = job.run_once(lambda: decisions_for(image_set, decisions))
            needs_network = decided or not set(checks) <= set(WITHOUT_NETWORK)
            backbone = self._backbone() if needs_network else None
            scanned = ScannedSet.of(image_set, backbone, labels)
            if reference is None:
                learnt = Learnt.of(scanned, checks)
            else:
                classes = _labels(reference, None, by_folders)
                learnt = learn_from_reference(reference, classes, checks, backbone)
            self._fitted = learnt.checks
            if not image_set.annotations.can_be_checked:
                self._fitted = self._fitted.without(OF_ANNOTATIONS, "no annotations were found")
            result = self._fitted.score(scanned)
        self._checks = checks
        self._by_folders = by_folders and (y is None or learn_from is not None)
        self.n_distinct_ = learnt.n_distinct
        self.skipped_ = dict(self._fitted.skipped)
        if self.checks is None and not learnt.has_classes:
            self.skipped_.pop("wrong_label", None)  # Nobody expects it of a set without classes.
        self._keep(result, decided)
        for name, why in self.skipped_.items():
            # Many sets are no photographs. That is worth a warning only if the check was named.
            if name != "low_quality" or self.checks is not None:
                warnings.warn(f"Skipped the check {name}: {why}.", CheckWarning, stacklevel=2)
        if self.limited_.get("duplicate") == ONLY_EXACT:
            warnings.warn(f"In the check duplicate, {ONLY_EXACT}.", CheckWarning, stacklevel=2)
        return self

    def fit_predict(self, images: Any, y: Labels = None) -> np.ndarray:
        """Fit, and return -1 for a flagged image and 1 for any other."""
        return np.where(self.fit(images, y).outlier_mask_, -1, 1)

    @cached_property
    def embeddings_(self) -> np.ndarray:
        """What each image shows, as float32 at unit length, with NaN for an unreadable file."""
        # They take twice the memory of the scan's own, so they are made only if they are wanted.
        check_is_fitted(self)
        embeddings, rows = self._embeddings, self._readable_rows
        if self._images_to_embed is not None:
            with showing(bool(self.verbose)), preferring(self.precision):
                scanned = ScannedSet.of(self._images_to_embed, self._backbone())
            embeddings, rows = scanned.features.embeddings, scanned.rows
        every = at_rows(embeddings, rows, len(self.outlier_scores_), np.nan)
        return unit_in_blocks(every, np.float32)

    def summary(self) -> str:
        """Return what `rkm scan` prints: how many images each check flagged in `fit`, and why."""
        check_is_fitted(self)
        return self._summary

    def gate(self, fail_on: FailOn = "any") -> dict[str, Any]:
        """Return the summary that `rkm scan --json` writes, whose entry "failed" is the verdict.

        The images of `fit` fail if one has a finding that `fail_on` names, as a list or as a text
        such as "damaged,duplicate". They also fail if the check for such a finding was skipped.
        """
        check_is_fitted(self)
        about = {
            "reference_images": len(self._reference) if self._reference else None,
            "layout": self._layout_summary,
            "threshold": float(-self.offset_),
            "limited": dict(self.limited_),
        }
        return summarise(self.table_, self._checks, self._fitted.skipped, about, fail_on)

    def write_json(self, path: str | PathLike[str], fail_on: FailOn = None) -> None:
        """Write what `gate` returns, as `rkm scan --json` does. Any file at `path` is replaced."""
        text = json.dumps(self.gate(fail_on), indent=2) + "\n"
        with writing(Path(path), parameter("json", "`path`")), atomic_path(Path(path)) as scratch:
            scratch.write_bytes(text.encode())

    def write_table(
        self, path: str | PathLike[str], heat_maps: Sequence[Path | None] | None = None
    ) -> None:
        """Write `table_` as `rkm scan` does: as CSV, worst first, for the review and the export.

        `heat_maps` is what `write_heat_maps` returned. Any file at `path` is replaced.
        """
        check_is_fitted(self)
        count = len(self.outlier_scores_)
        files = [None] * count if heat_maps is None else heat_maps
        if isinstance(files, str | PathLike) or len(files) != count:
            raise RKMError("heat_maps is not valid. Pass the list that `write_heat_maps` returned.")
        links = [link_to(file, Path(path)) if file else "" for file in files]
        columns = self.table_ | {"heat_map": links}
        if self._has_deep_files and self.bit_depth_:
            columns["bit_depth"] = [self.bit_depth_] * count  # The review reads them alike.
        if self._layout != AUTO:
            columns["layout"] = [self._layout] * count
        with writing(Path(path), parameter("output", "`path`")):
            write_table(Path(path), columns, self._order)

    def write_embeddings(self, path: str | PathLike[str]) -> None:
        """Write `embeddings_` as a .npy file, in the order of the rows of `write_table`."""
        check_is_fitted(self)
        with writing(Path(path), parameter("embeddings", "`path`")):
            write_array(Path(path), self.embeddings_[self._order])

    def write_heat_maps(
        self, images: Any, folder: str | PathLike[str], *, force: bool = False
    ) -> list[Path | None]:
        """Paint `heat_maps_` over the images that `fit` was given, as PNG files in a folder.

        Returns each image's file, or None if it is unreadable. Only earlier heat maps are ever
        replaced, and those of another set only with `force`.
        """
        check_is_fitted(self)
        if self.heat_maps_ is None:
            raise RKMError('There are no heat maps, since the check "defect" did not run.')
        with showing(bool(self.verbose)):
            image_set = announced(images, self.bit_depth_, self.layout)
            if image_set.hashes != self.table_["hash"]:
                raise RKMError("These are not the images that `fit` was given. Pass those again.")
            check_heat_map_folder(Path(folder), image_set, force)
            return write_heat_maps(Path(folder), image_set, self.heat_maps_)

    def scan(self, images: Any, y: Labels = None) -> Columns:
        """Return a table like `table_` for any images.

        Copies are sought among these, and in the `learn_from` of `fit` if it had one.
        """
        return self._score(images, y).table(self._checks, -self.offset_)

    def score_samples(self, images: Any) -> np.ndarray:
        """Return minus each image's worst score, so that higher is more normal."""
        return -self._score(images).scores()

    def decision_function(self, images: Any) -> np.ndarray:
        """Return a value that is negative for a flagged image."""
        return self.score_samples(images) - self.offset_

    def predict(self, images: Any) -> np.ndarray:
        """Return -1 for a flagged image and 1 for any other."""
        return np.where(self.decision_function(images) < 0, -1, 1)

    def explain(self, images: Any) -> list[str]:
        """Say in plain words what is wrong with each image, or comes nearest to being so."""
        return self._score(images).reasons(-self.offset_)

    @staticmethod
    def clear_cache() -> None:
        """Remove the features that all scans have cached, as `rkm cache --clear` does."""
        cache.clear()

    def _backbone(self) -> Backbone:
        return Backbone(self.backbone, resolve_device(str(self.device)))

    def _or_reference(self, images: ImageSet, given: Any) -> ImageSet:
        """Return the reference for a set of its very data, which would pass for a copy of it."""
        reference = self._reference
        if reference and given is self._learn_from and images.hashes == reference.hashes:
            return reference
        return images

    def _keep(self, result: ScanResult, decided: SetDecisions | None) -> None:
        """Set the attributes that describe the images."""
        scanned = result.scanned
        # The images are held only if no check ran the network, since `embeddings_` then must.
        self._images_to_embed = None if scanned.network else scanned.images
        threshold = result.threshold(float(self.cut), contamination_of(self))
        self.offset_ = -threshold
        self.table_ = result.table(self._checks, threshold)
        self.outlier_scores_ = result.scores()
        self.outlier_mask_ = np.array(self.table_["flagged"])
        self.heat_maps_ = result.heat_maps()
        self.limited_ = result.notes()
        self.bit_depth_ = scanned.images.bit_depth
        self._summary = result.summary(threshold, self._fitted.skipped)
        annotations = scanned.images.annotations
        self._layout, self._layout_summary = annotations.chosen, annotations.as_json()
        self._order = np.argsort(-self.outlier_scores_, kind="stable")
        if decided:
            self.table_, self._order, lines = Feedback.of(result, self.table_, threshold, decided)
            self._summary += f"\n{lines}"
        self._has_deep_files = bool(scanned.images.deep)
        self._embeddings, self._readable_rows = scanned.features.embeddings, scanned.rows
        self.__dict__.pop("embeddings_", None)  # Those of an earlier fit may have been cached.

    def _score(self, images: Any, y: Labels = None) -> ScanResult:
        check_is_fitted(self)
        with showing(bool(self.verbose)), preferring(self.precision):
            image_set = self._or_reference(announced(images, self.bit_depth_, self.layout), images)
            image_set.annotations.check()
            labels = _labels(image_set, y, self._by_folders)
            device = resolve_device(str(self.device))
            return self._fitted.scan(image_set, self.backbone, device, labels)


def _labels(images: ImageSet, y: Labels, by_folders: bool) -> list[str]:
    """Return each image's class as text, which is empty if it has none."""
    if y is None:
        return images.labels() if by_folders else [""] * len(images)
    if isinstance(y, str | PathLike):
        return _labels_from_table(images, Path(y))
    if np.shape(y) != (len(images),):
        raise RKMError(
            f"y has shape {np.shape(y)}, for {len(images):,} images. Give a class for each."
        )
    # NaN, which pandas has for an empty cell, is the one value that differs from itself.
    return ["" if each is None or each != each else str(each) for each in np.asarray(y).tolist()]


def _labels_from_table(images: ImageSet, table: Path) -> list[str]:
    index = SetIndex(images)
    by_name = dict(zip(index.names, read_labels(table, index), strict=True))
    labels = [by_name[name] for name in index.name_of_row]
    if "" in labels:
        count, example = plural(labels.count(""), "image"), images.names[labels.index("")]
        warnings.warn(f"{table} has no label for {count}, such as {example!r}.", stacklevel=4)
    return labels
