"""The scan as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from rkm.io.image_set import ImageSet
from rkm.io.sources import announced
from rkm.scan.backbone import Backbone
from rkm.scan.checks.wrong_label import NO_CLASSES
from rkm.scan.duplicates.search import ONLY_EXACT
from rkm.scan.fitted_checks import chosen_checks, same_backbone
from rkm.scan.fitting import fit_checks
from rkm.scan.result import ScanResult, Table
from rkm.scan.scanned_set import measure
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.parameters import bit_depth_of, contamination_of, require
from rkm.utils.precision import preferring
from rkm.utils.progress import showing


class Scanner(OutlierMixin, BaseEstimator):
    """Finds what is wrong with a set of images. It learns what is normal from the set itself.

    `images` is the path of a folder, .npy or .npz; a list of image files' paths; or an array,
    (N, H, W) or (N, H, W, C), of uint8 or of floats in [0, 1]. Results follow that order; a
    folder's files are sorted by path.

    Parameters
    ----------
    checks
        Some of "damaged", "off_topic", "duplicate", "wrong_label", "odd_size" and "defect". None is
        all but the last.
    cut
        An image is flagged if a check scores it above this. A typical image scores 0.
    contamination
        The share of bad images, from 0 to 0.5, if you know it. It replaces `cut`.
    classes
        Whether the files' folders are classes, which are checked and have their own subjects.
    backbone
        The network, as `owner/model[@revision]` on the Hugging Face Hub or as a folder. None is
        DINOv2-small, which is downloaded once.
    bit_depth
        How many bits the 16-bit files use, if they do not say. None finds it from the set.
    device
        "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:<index>" or "mps".
    precision
        The networks': "float32", "bfloat16", or "auto" for bfloat16 where it is quicker.
    verbose
        Whether to show progress bars.

    Attributes
    ----------
    table_
        The columns of `rkm scan`, as a dict of lists.
    outlier_scores_
        Each image's worst score; infinite for an unreadable file.
    outlier_mask_
        Whether it is flagged.
    offset_
        Minus the cut. `predict` gives -1 where `score_samples` is below it.
    embeddings_
        What each image shows, at unit length; NaN for an unreadable file.
    bit_depth_
        The depth that 16-bit files were read at, and later ones will be; or None.
    heat_maps_
        With "defect", (N, side, side): each place's score, over the image made square.
    skipped_
        The checks that could not judge the set, each with the reason.
    limited_
        The checks that gave up on a part of their work or were weakened, each with the reason.
    """

    def __init__(
        self,
        checks: str | Sequence[str] | None = None,
        *,
        cut: float = 1.0,
        contamination: float | str = "auto",
        classes: bool = True,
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
        self.backbone = backbone
        self.bit_depth = bit_depth
        self.device = device
        self.precision = precision
        self.verbose = verbose

    def fit(self, images: Any, y: ArrayLike | None = None) -> Self:
        """Learn the set's norms and judge it by them. `y` gives classes, in place of folders."""
        checks, contamination = chosen_checks(self.checks), contamination_of(self)
        require(isinstance(self.cut, Real) and 0 < self.cut < np.inf, "cut", self.cut, "above 0")
        with showing(bool(self.verbose)), preferring(self.precision):
            pictures = announced(images, bit_depth_of(self))
            labels = self._labels(pictures, y, bool(self.classes))
            backbone = Backbone(self.backbone, resolve_device(str(self.device)))
            measured = measure(pictures, backbone, labels)
            norms, self.skipped_ = fit_checks(measured, checks)
            findings = ScanResult.of(measured, norms, "duplicate" in checks)
        if self.checks is None and self.skipped_.get("wrong_label") == NO_CLASSES:
            del self.skipped_["wrong_label"]
        for name, why in self.skipped_.items():
            warnings.warn(f"Skipped the check {name}: {why}.", stacklevel=2)
        self.limited_ = findings.notes()
        if self.limited_.get("duplicate") == ONLY_EXACT:
            warnings.warn(f"In the check duplicate, {ONLY_EXACT}.", stacklevel=2)
        self._norms, self._checks, self.bit_depth_ = norms, checks, pictures.bit_depth
        self.offset_ = -findings.cut(float(self.cut), contamination)
        self.table_ = findings.table(checks, -self.offset_)
        self.outlier_scores_ = findings.scores()
        self.outlier_mask_ = np.array(self.table_["flagged"])
        self.embeddings_, self.heat_maps_ = findings.embeddings(), findings.heat_maps(norms)
        self._by_folders = bool(self.classes) and y is None
        return self

    def fit_predict(self, images: Any, y: ArrayLike | None = None) -> np.ndarray:
        """-1 for a flagged image and 1 for any other."""
        return np.where(self.fit(images, y).outlier_mask_, -1, 1)

    def scan(self, images: Any, y: ArrayLike | None = None) -> Table:
        """Like `table_`, for any images: by the fitted norms, and as copies of each other."""
        return self._findings(images, y).table(self._checks, -self.offset_)

    def score_samples(self, images: Any) -> np.ndarray:
        """Minus the worst score: higher is more normal."""
        return -self._findings(images).scores()

    def decision_function(self, images: Any) -> np.ndarray:
        """Negative for a flagged image."""
        return self.score_samples(images) - self.offset_

    def predict(self, images: Any) -> np.ndarray:
        """-1 for a flagged image and 1 for any other."""
        return np.where(self.decision_function(images) < 0, -1, 1)

    def explain(self, images: Any) -> list[str]:
        """For each image, in plain words, what is wrong with it or comes nearest to being so."""
        return self._findings(images).reasons(-self.offset_)

    def _findings(self, images: Any, y: ArrayLike | None = None) -> ScanResult:
        check_is_fitted(self)
        with showing(bool(self.verbose)), preferring(self.precision):
            pictures = announced(images, self.bit_depth_)
            backbone = same_backbone(self._norms, self.backbone, resolve_device(str(self.device)))
            measured = measure(pictures, backbone, self._labels(pictures, y, self._by_folders))
            return ScanResult.of(measured, self._norms, "duplicate" in self._checks)

    def _labels(self, pictures: ImageSet, y: ArrayLike | None, by_folders: bool) -> list[str]:
        if y is None:
            return pictures.labels() if by_folders else [""] * len(pictures)
        if np.shape(y) != (len(pictures),):
            raise RKMError(
                f"y has shape {np.shape(y)}, for {len(pictures):,} images. Give a class for each."
            )
        return [
            "" if each is None or each != each else str(each) for each in np.asarray(y).tolist()
        ]
