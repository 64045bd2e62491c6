"""A set's groups of copies: which image of each stays, and which span splits or classes."""

from typing import NamedTuple, Self

import numpy as np

from rkm.detection.checks import duplicate
from rkm.detection.checks.base import Verdicts
from rkm.detection.names import SPANS
from rkm.images.labels import numbered
from rkm.numerics.robust import best_of
from rkm.scanning.measuring import Measured

SOUNDNESS = ("damaged", "defect", "odd_size", "wrong_label")  # copies share their subject
TRIFLE = 0.15  # of the score for damage, by which copies differ for no reason


class CopyGroups(NamedTuple):
    """A row for each readable picture."""

    verdicts: Verdicts
    keepers: np.ndarray  # the row that stays of its group
    names: np.ndarray  # that one's
    spans: dict[str, np.ndarray]  # whether the group has each of SPANS

    @classmethod
    def of(cls, measured: Measured, others: dict[str, Verdicts]) -> Self:
        features, pictures, copies = measured.features, measured.pictures, measured.copies()
        keepers, spans = np.arange(len(measured.rows)), {}
        members = np.flatnonzero(np.bincount(copies.groups)[copies.groups] > 1)
        rows, groups = measured.rows[members].tolist(), copies.groups[members]
        split_of = pictures.folders.split_of
        splits = np.array([split_of(pictures.places[row]).lower() for row in rows], object)
        scores = {name: others[name].scores[members] for name in SOUNDNESS if name in others}
        damage = scores.get("damaged", np.zeros(len(rows)))
        preferences = [
            *(
                np.where(each > 1, each if name == "wrong_label" else np.floor(each), 0)
                for name, each in scores.items()
            ),
            -features.sizes[members].prod(1),
            (damage - damage[best_of(groups, [damage])]) // TRIFLE,
            np.array([-pictures.stored_size(row) for row in rows]),
            np.array([split.startswith("train") for split in splits]),  # a test set stays whole
            np.array([len(pictures.names[row]) for row in rows]),  # "a.jpg" before "a (copy).jpg"
            features.keys[members],
        ]
        keepers[members] = members[best_of(groups, preferences)]
        for name, values in zip(SPANS, (splits, features.labels[members]), strict=True):
            spans[name] = np.isin(copies.groups, _mixed(groups, values))
        verdicts = duplicate.judge(copies, keepers, features.keys, features.sizes)
        return cls(
            verdicts, keepers, np.array(pictures.names, object)[measured.rows[keepers]], spans
        )

    def reason(self, row: int) -> str:
        if self.keepers[row] == row:
            return str(self.verdicts.reasons[row])
        spans = [
            f"a {name} between {what}" for name, what in SPANS.items() if self.spans[name][row]
        ]
        return ", ".join([f"{self.verdicts.reasons[row]} of {self.names[row]}", *spans])


def _mixed(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The groups with two different values, not counting the empty one."""
    kinds = np.unique(np.column_stack([groups, numbered(values)[1]])[values != ""], axis=0)
    return np.flatnonzero(np.bincount(kinds[:, 0]) > 1)
