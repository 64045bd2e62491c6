"""The checks' verdicts on a set, as one score and one table."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rkm.detection.checks.base import Verdicts, unit
from rkm.detection.norms import Norms
from rkm.numerics.robust import cut_at_rate
from rkm.scanning.learning import Measured

UNREADABLE = "unreadable"
Table = dict[str, list[Any]]  # columns; None is an empty cell


class Findings(NamedTuple):
    measured: Measured
    verdicts: dict[str, Verdicts]  # on the readable pictures, by each check that ran

    @classmethod
    def of(cls, measured: Measured, norms: Norms) -> Self:
        return cls(measured, norms.judge(measured.features))

    def scores(self) -> np.ndarray:
        """Each picture's worst: infinite if it is unreadable, and 0 if no check ran."""
        each = [verdicts.scores for verdicts in self.verdicts.values()]
        worst = np.max(each, axis=0) if each else np.zeros(len(self.measured.rows))
        return self.measured.spread(worst, np.inf)

    def cut(self, given: float, contamination: float | None) -> float:
        if contamination is None or not self.verdicts:
            return given
        return cut_at_rate(self.scores()[self.measured.rows], contamination, given)

    def reasons(self, cut: float) -> list[str]:
        """Those of each check past the cut or, if none is, of the one nearest to it."""
        pictures = self.measured.pictures
        reasons = [""] * len(pictures)
        for index, row in enumerate(self.measured.rows if self.verdicts else []):
            own = [(v.scores[index], str(v.reasons[index])) for v in self.verdicts.values()]
            reasons[row] = "; ".join(text for score, text in own if score > cut) or max(own)[1]
        for row, cause in pictures.unreadable.items():
            reasons[row] = f"{UNREADABLE}: {cause}"
        return reasons

    def embeddings(self) -> np.ndarray:
        """float32 at unit length, and NaN for an unreadable picture."""
        subjects = self.measured.features.subjects
        return self.measured.spread(unit(subjects, np.float32), np.nan)

    def table(self, checks: Sequence[str], cut: float) -> Table:
        """In the pictures' order. A skipped check has an empty column."""
        measured, pictures = self.measured, self.measured.pictures

        def column(values: np.ndarray) -> list[Any]:
            return measured.spread(values.astype(object), None).tolist()

        empty = [None] * len(pictures)
        each = {name: column(verdicts.scores) for name, verdicts in self.verdicts.items()}
        findings = [
            UNREADABLE
            if row in pictures.unreadable
            else " ".join(name for name, scores in each.items() if scores[row] > cut)
            for row in range(len(pictures))
        ]
        reasons = zip(self.reasons(cut), findings, strict=True)
        return {
            "path": list(pictures.names),
            "score": column(self.scores()[measured.rows]) if each else list(empty),
            "flagged": list(map(bool, findings)),
            "reason": [reason if found else "" for reason, found in reasons],
            "findings": findings,
            **{name: each.get(name, list(empty)) for name in checks},
            "width": column(measured.sizes[:, 0]),
            "height": column(measured.sizes[:, 1]),
            "hash": list(pictures.hashes),
        }
