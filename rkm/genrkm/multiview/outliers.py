"""Scoring the samples of a multi-view model. Every score is scaled so that its threshold is 1.

A sample can be bad in two ways. Its views may disagree, as with a wrong label. Or one view may be
unlike that view of the other samples, as a noisy image is, however well it agrees with the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import median_abs_deviation
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rkm.genrkm.models.base import MIN_IMAGES, Model
from rkm.genrkm.models.inference import in_chunks
from rkm.genrkm.multiview.model import MultiView
from rkm.genrkm.multiview.views import (
    Images,
    Labels,
    Vectors,
    View,
    as_table,
    classes_of,
    split_rows,
)
from rkm.genrkm.outliers.fitting import Criteria, DetectorFitter
from rkm.genrkm.outliers.profile import ProfileScheme, profile_threshold
from rkm.genrkm.outliers.scan_detector import TrainingScan
from rkm.io.image_set import ImageSet
from rkm.io.pixels import count_distinct
from rkm.io.sources import as_image_set
from rkm.machines.outliers import distance_inliers
from rkm.numerics.kernels import Kernel

THRESHOLD = 1.0
PROFILE_THRESHOLD = profile_threshold(ProfileScheme.alpha)
DEVIATIONS = 3  # Fewer flag more mismatches, and more samples that are merely hard.
FLOOR = 1e-12  # This keeps logarithms and quotients finite.
# A group of vectors that lies far from the rest is flagged if it is under a quarter of them.
SUPPORT_FRACTION = 0.75
MIN_CLASS = 5  # A smaller class cannot show what is ordinary for it.


class Screened(NamedTuple):
    """The training data, with what can be told of each view before any model is trained."""

    views: list[View]
    stored: Tensor
    vector_scores: list[np.ndarray]
    scans: dict[int, TrainingScan | None]  # by the index of each view of images that is scored


def screen(
    views: Sequence[View],
    stored: Tensor,
    data: Sequence[Any],
    scan: Callable[[np.ndarray, ImageSet | None], TrainingScan | None],
    weighs: bool,
) -> Screened:
    """Score each view of vectors, and `scan` each view of images.

    `data` holds the views as the user gave them. If training `weighs` the samples, vectors are
    standardised anew without their outliers, since one wild value would flatten its column. That
    changes `stored` in place.
    """
    views, parts = list(views), split_rows(views, stored)
    classes = classes_of(views, stored).numpy()
    found, scans = [], {}
    for index, (view, part) in enumerate(zip(views, parts, strict=True)):
        # A view with a handful of different values is a set of classes, and has no outliers.
        if isinstance(view, Labels) or count_distinct(part, MIN_IMAGES) < MIN_IMAGES:
            continue
        if isinstance(view, Images):
            originals = as_image_set(data[index], view.bit_depth) if view.resizes else None
            scans[index] = scan(part.unflatten(1, view.shape).contiguous().numpy(), originals)
            continue
        scores = within_classes(vector_scores(view.prepare(part).double().numpy()), classes)
        found.append(scores)
        if weighs and (scores > THRESHOLD).any():
            table = as_table(data[index])
            inliers = table[scores <= THRESHOLD]
            views[index] = Vectors.fit(inliers)
            # Even a weight of 1e-4 would not tame the square of a wild value.
            rows = views[index].store(table.clip(inliers.min(0), inliers.max(0)))
            part.copy_(torch.from_numpy(rows.view(np.uint8)))
    return Screened(views, stored, found, scans)


class SampleScorer:
    """Scores the training samples, as often as the model changes."""

    def __init__(
        self, model: MultiView, data: Screened, contamination: float | None, seed: int
    ) -> None:
        self.model, self.stored, self.vector_scores = model, data.stored, data.vector_scores
        self.classes = classes_of(data.views, data.stored).numpy()
        self.disagreements: list[np.ndarray] = []
        self.fitters: dict[int, DetectorFitter] = {}
        parts = split_rows(data.views, data.stored)
        for index, view in enumerate(data.views):
            if isinstance(view, Images) and index in data.scans:
                criteria = Criteria(contamination=contamination, scan=data.scans[index])
                self.fitters[index] = DetectorFitter(
                    parts[index].unflatten(1, view.shape), criteria, seed
                )

    def score(self) -> np.ndarray:
        """Return each sample's worst score, by the model as it is now.

        The disagreement is the mean over all calls, since the networks come to memorise any
        mismatch that is not flagged.
        """
        self.disagreements.append(disagreement(self.model, self.stored))
        own = list(self.vector_scores)
        for index, fitter in self.fitters.items():
            found = fitter.fit(_ImagesAlone(self.model, index))
            scores = within_classes(found.scores / PROFILE_THRESHOLD, self.classes)
            # These are turned back into bits, the unit of a label's score. Otherwise an ordinary
            # image would outrank a doubtful label.
            own.append(THRESHOLD + PROFILE_THRESHOLD * (scores - THRESHOLD))
        return np.max([np.mean(self.disagreements, axis=0), *own], axis=0)


class _ImagesAlone(Model):
    """One view of images as a model of its own, which the detector of `RobustGenRKM` can take."""

    def __init__(self, whole: MultiView, index: int) -> None:
        view = whole.views[index]
        assert isinstance(view, Images)
        height, width, colours = view.shape
        architecture = replace(whole.architecture, height=height, width=width, colours=colours)
        super().__init__(architecture, whole.encoder[index], nn.Identity())
        self.whole, self.index, self.shape = whole, index, view.shape

    def encode(self, batch: Tensor) -> Tensor:
        given = [index == self.index for index in range(len(self.whole.views))]
        features = self.whole.mean.repeat(len(batch), 1)
        features[:, self.whole.owners == self.index] = self.encoder(batch)
        return self.whole.codes_given(features, given)

    def decode(self, codes: Tensor) -> Tensor:
        rows = self.whole.decode_view(self.index, codes)
        return rows.unflatten(1, self.shape).permute(0, 3, 1, 2)

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError("Only the whole model trains.")


def vector_scores(rows: np.ndarray) -> np.ndarray:
    """Score standardised rows above 1 if they are isolated or remote, as robust kernel PCA does.

    Those are ranked by their distance from the median row. The others score minus infinity.
    """
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    usable = np.ones(len(distinct), bool)
    inliers = distance_inliers(Kernel("linear"), distinct, usable, SUPPORT_FRACTION)
    distances = np.linalg.norm(distinct - np.median(distinct, axis=0), axis=1)
    scores = np.where(inliers, -np.inf, 1 + np.log(2 + distances))
    return scores[places.ravel()]


def within_classes(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Where most of a class would be flagged, compare its members with each other instead.

    Such a class stands apart for a reason that its label gives, and could otherwise never be
    learnt. `classes` has a column for each view of labels.
    """
    scores = scores.copy()
    for column in classes.T:
        flagged = np.bincount(column, scores > THRESHOLD)
        sizes = np.bincount(column)
        for label in np.flatnonzero((2 * flagged > sizes) & (sizes >= MIN_CLASS)):
            members = scores[column == label]
            spread = median_abs_deviation(members, scale="normal")
            scores[column == label] = (members - np.median(members)) / max(DEVIATIONS * spread, 1)
    return scores


def disagreement(model: MultiView, stored: Tensor) -> np.ndarray:
    """Return for each row the worst score of a view against its estimate from the others."""
    scores = []
    for index in model.inferable:
        score = _label_scores if isinstance(model.views[index], Labels) else _error_scores
        scores.append(score(model, stored, index))
    return np.max(scores, axis=0).astype(float)


def _label_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """Return log₂(the label's mean probability over all rows / its probability in this row).

    This passes the threshold once the other views halve the label's probability. If it were
    compared with the label's frequency, a rare class that is not yet learnt would be flagged whole,
    and so never be learnt.
    """
    totals = torch.zeros(model.views[index].n_outputs, dtype=torch.float64)

    def measure(chunk: Tensor) -> Tensor:
        labels, logits = _held_out(model, chunk, index)
        totals.add_(logits.cpu().double().softmax(1).sum(0))
        return torch.stack([labels.float(), cross_entropy(logits, labels, reduction="none")], 1)

    labels, nll = in_chunks(model, measure, stored, "score").T
    mean_probabilities = (totals / len(stored)).clamp(min=FLOOR)[labels.long()]
    return ((nll + mean_probabilities.log()) / np.log(2)).numpy()


def _error_scores(model: MultiView, stored: Tensor, index: int) -> np.ndarray:
    """Return the root mean squared error, scaled so that the median is 0 and the threshold is 1.

    The threshold lies `DEVIATIONS` robust standard deviations above the median, and at least
    halfway to the error of guessing without the other views.
    """

    def measure(chunk: Tensor) -> Tensor:
        batch, inferred = _held_out(model, chunk, index)
        blind = model.decode_view(index, torch.zeros_like(model.eigenvalues)[None])
        guesses = inferred, blind.expand_as(inferred)
        return torch.stack([model.views[index].errors(batch, guess)[1] for guess in guesses], 1)

    errors, blind = in_chunks(model, measure, stored, "score").sqrt().T.numpy()
    typical = np.median(errors)
    spread = median_abs_deviation(errors, scale="normal")
    return (errors - typical) / max(DEVIATIONS * spread, (np.median(blind) - typical) / 2, FLOOR)


def _held_out(model: MultiView, stored: Tensor, index: int) -> tuple[Tensor, Tensor]:
    """Return a view as it was given, and as decoded from the others."""
    codes = model.encode_given(stored, [i != index for i in range(len(model.views))])
    return list(model.encoder.unpack(stored))[index], model.decode_view(index, codes)
