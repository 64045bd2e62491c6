"""What a fitted model finds in a set of images, and the table of `rkm outliers`."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rkm.genrkm.reading import ModelImages
from rkm.io import tables


@dataclass(frozen=True)
class ScoredImages:
    """The readable images of a set, with their outlier scores."""

    images: ModelImages
    scores: np.ndarray
    threshold: float  # An image is flagged if its score is above this.
    explain: Callable[[ModelImages], list[str]]  # gives the reason for each of some images

    @property
    def flagged(self) -> np.ndarray:
        return self.scores > self.threshold


class OutlierTable(dict[str, list[Any]]):
    """The columns of `rkm outliers`, as a dict of lists with one entry for each image given.

    They are `path`, `score`, `flagged`, `reason` and `hash`, and `bit_depth` for a set of 16-bit
    files. An unreadable image is flagged, and has the score None.
    """

    def save(self, path: str | PathLike[str]) -> None:
        """Write the CSV table that `rkm review` opens, with the worst images first."""
        scores = [np.inf if score is None else score for score in self["score"]]
        worst_first = np.argsort(np.negative(scores), kind="stable")
        rounded = [None if score is None else round(score, 3) for score in self["score"]]
        rows = list(zip(*(self | {"score": rounded}).values(), strict=True))
        tables.write_table(Path(path), list(self), (rows[row] for row in worst_first))


def outlier_table(scored: ScoredImages) -> OutlierTable:
    """Return the table of a set. Only the flagged images are given a reason."""
    images, image_set = scored.images, scored.images.image_set
    flagged = images.take(np.flatnonzero(scored.flagged))
    reasons = scored.explain(flagged) if len(flagged) else []
    table = OutlierTable(
        path=list(image_set.names),
        score=images.per_image(scored.scores.astype(object), None).tolist(),
        flagged=images.per_image(scored.flagged, True).tolist(),
        reason=flagged.per_image_reasons(reasons),
    )
    if image_set.deep and image_set.bit_depth:  # A review must show the files as they were read.
        table["bit_depth"] = [image_set.bit_depth] * len(image_set)
    table["hash"] = list(image_set.hashes)
    return table
