"""The checks' verdicts on a set, as one score and one table."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rkm.numerics.robust import threshold_at_rate
from rkm.scan.checks.base import NONE, CheckResult, directions
from rkm.scan.checks.defect import Defect
from rkm.scan.checks.wrong_label import WrongLabel
from rkm.scan.columns import CHECK_NAMES, UNREADABLE
from rkm.scan.duplicates.groups import CopyGroups
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.patches import heat_of
from rkm.scan.scanned_set import ScannedSet
from rkm.utils.progress import plural

Table = dict[str, list[Any]]  # columns; None is an empty cell
CLASSES_NAMED = 3


class ScanResult(NamedTuple):
    measured: ScannedSet
    verdicts: dict[str, CheckResult]  # on the readable pictures, by each check that ran
    groups: CopyGroups | None = None
    heat: np.ndarray = NONE
    unchecked_classes: tuple[str, ...] = ()  # which `wrong_label` cannot tell from the others

    @classmethod
    def of(cls, measured: ScannedSet, norms: FittedChecks, copies: bool = False) -> Self:
        features, groups = measured.features, None
        if not len(measured.rows):
            return cls(measured, {})
        if isinstance(defect := norms.checks.get("defect"), Defect):
            heat = heat_of(
                measured.pictures, measured.backbone, measured.rows, features.keys, defect
            )
            features = features._replace(heat=heat)
        verdicts = norms.judge(features)
        if copies:
            groups = CopyGroups.of(measured, verdicts)
            verdicts["duplicate"] = groups.result
        ordered = {name: verdicts[name] for name in CHECK_NAMES if name in verdicts}
        unchecked: set[str] = set()
        if isinstance(labels := norms.checks.get("wrong_label"), WrongLabel):
            unchecked = set(features.labels) - {"", *labels.names[labels.telling]}
        return cls(measured, ordered, groups, features.heat, tuple(sorted(unchecked)))

    def scores(self) -> np.ndarray:
        """Each picture's worst: infinite if it is unreadable, and 0 if no check ran."""
        each = [verdicts.scores for verdicts in self.verdicts.values()]
        worst = np.max(each, axis=0) if each else np.zeros(len(self.measured.rows))
        return self.measured.spread(worst, np.inf)

    def cut(self, given: float, contamination: float | None) -> float:
        if contamination is None or not self.verdicts:
            return given
        return threshold_at_rate(self.scores()[self.measured.rows], contamination, given)

    def reasons(self, cut: float) -> list[str]:
        """Those of each check past the cut or, if none is, of the one nearest to it."""
        pictures = self.measured.pictures
        reasons = [""] * len(pictures)
        for index, row in enumerate(self.measured.rows if self.verdicts else []):
            own = [(v.scores[index], name) for name, v in self.verdicts.items()]
            # The 0 of a check that saw nothing says less than another's score below 0.
            nearest = max(own, key=lambda pair: (pair[0] != 0, pair[0]))[1]
            names = [name for score, name in own if score > cut] or [nearest]
            reasons[row] = "; ".join(self._reason(name, index) for name in names)
        for row, cause in pictures.unreadable.items():
            reasons[row] = f"{UNREADABLE}: {cause}"
        return reasons

    def notes(self) -> dict[str, str]:
        """For each check that gave up on a part of its work or was weakened, how and why."""
        notes = {}
        if self.groups and self.measured.nearness[1].note:
            notes["duplicate"] = self.measured.nearness[1].note
        if self.unchecked_classes:
            unchecked = set(self.unchecked_classes)
            count = sum(label in unchecked for label in self.measured.features.labels)
            names = ", ".join(map(repr, self.unchecked_classes[:CLASSES_NAMED]))
            if (more := len(self.unchecked_classes) - CLASSES_NAMED) > 0:
                names += f" and {more:,} more"
            notes["wrong_label"] = (
                f"it left {plural(count, 'image')} unchecked, since it could not learn to tell "
                f"{names} from the other classes"
            )
        return notes

    def embeddings(self, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        """float32 at unit length, and NaN for an unreadable picture."""
        return directions(
            self.measured.spread(self.measured.features.subjects, np.nan)[order], np.float32
        )

    def heat_maps(self, norms: FittedChecks) -> np.ndarray | None:
        """float32, (N, side, side), and NaN for an unreadable picture."""
        if not isinstance(defect := norms.checks.get("defect"), Defect) or self.heat is NONE:
            return None
        return self.measured.spread(defect.maps(self.heat), np.nan)

    def table(self, checks: Sequence[str], cut: float) -> Table:
        """In the pictures' order. A skipped check has an empty column."""
        measured, pictures = self.measured, self.measured.pictures

        def column(values: np.ndarray, missing: object = None) -> list[Any]:
            return measured.spread(values.astype(object), missing).tolist()

        empty, blank = [None] * len(pictures), np.full(len(measured.rows), "", object)
        past = {name: verdicts.scores > cut for name, verdicts in self.verdicts.items()}
        originals = better = blank
        if self.groups:
            past |= {name: rows & past["duplicate"] for name, rows in self.groups.spans.items()}
            originals = np.where(past["duplicate"], self.groups.names, "")
        if "wrong_label" in past:
            better = np.where(past["wrong_label"], self.verdicts["wrong_label"].labels, "")
        words = blank.copy()
        for name, rows in past.items():
            words[rows] += f" {name}"
        findings = [text.strip() for text in column(words, UNREADABLE)]
        reasons = zip(self.reasons(cut), findings, strict=True)
        each = {name: column(verdicts.scores) for name, verdicts in self.verdicts.items()}
        return {
            "path": list(pictures.names),
            "score": column(self.scores()[measured.rows]) if each else list(empty),
            "flagged": list(map(bool, findings)),
            "reason": [reason if found else "" for reason, found in reasons],
            "findings": findings,
            **{name: each.get(name, list(empty)) for name in checks},
            "width": column(measured.features.sizes[:, 0]),
            "height": column(measured.features.sizes[:, 1]),
            "hash": list(pictures.hashes),
            "label": column(measured.features.labels, ""),
            "suggested_label": column(better, ""),
            "duplicate_of": column(originals, ""),
        }

    def _reason(self, check: str, index: int) -> str:
        if check == "duplicate" and self.groups:
            return self.groups.reason(index)
        return str(self.verdicts[check].reasons[index])
