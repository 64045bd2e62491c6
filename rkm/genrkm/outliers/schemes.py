"""What a weighting scheme is, and how its scorer is stored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from rkm.genrkm.outliers.scorers import CodeScorer, Evidence, ProfileScorer
from rkm.genrkm.outliers.statistics import Meaning
from rkm.io.checkpoint import in_order, named
from rkm.numerics.robust import hard_weights
from rkm.utils import plugins
from rkm.utils.errors import RKMError


class Scorer(Protocol):
    """A NamedTuple of arrays or numbers, which is saved with the model."""

    def score(self, evidence: Evidence) -> np.ndarray:
        """For each image. Higher is more outlying."""

    def cut(self, alpha: float) -> float:
        """The score that a share `alpha` of ordinary images stays under. Others are flagged."""

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        """For each image, in plain words, why it would be flagged."""


@dataclass(frozen=True)
class Sample:
    """The distinct training images that a scheme is fitted to, and what is known of them."""

    images: np.ndarray  # uint8 (N, H, W, C), in the order of the evidence
    names: list[str]  # by which the user knows them
    meanings: list[Meaning]  # of the columns of the evidence's `appearance`, then of its `misfit`
    support_fraction: float
    contamination: float | None
    seed: int
    # For a fixed camera: the random offset and gain, (N, 2), that each of `images` was given.
    exposure_changes: np.ndarray | None = None


class Weighting(ABC):
    """One instance serves all the rounds of a training."""

    # For the parameters of these names when they are `auto`. These are the paper's.
    alpha = 0.975
    support_fraction = 0.75
    takes_scan = True  # whether the scan's scores join its own, for which its cut must exceed 0
    tolerates_drift = False  # whether a fixed camera's images reach it with their exposure varied

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @abstractmethod
    def fit(self, evidence: Evidence) -> Scorer:
        """Learn what is ordinary, from what the model now says about the sample."""

    def weigh(self, scores: np.ndarray, cut: float) -> np.ndarray:
        """How much each image counts in training. This does not change which are flagged."""
        return hard_weights(scores, cut)


RECORDS: dict[Any, str] = {CodeScorer: "code_scorer", ProfileScorer: "profile_scorer"}
OWN = "schemes."  # then <file>.<class>.<field>, for a scorer that a scheme's file defines


def pack_scorer(scorer: Any) -> dict[str, np.ndarray]:
    kind = type(scorer)
    if kind in RECORDS:
        return named(RECORDS[kind], scorer)
    package, _, file = kind.__module__.rpartition(".")
    if package != "rkm.plugins.schemes" or not hasattr(kind, "_fields"):
        raise RKMError(
            f"The scorer {kind.__name__} cannot be saved. Make it a NamedTuple of arrays, "
            "in its scheme's own file."
        )
    prefix = f"{OWN}{file}.{kind.__name__}."
    return {prefix + field: np.array(value) for field, value in scorer._asdict().items()}


def unpack_scorer(tensors: dict[str, Tensor]) -> Scorer:
    for kind, record in RECORDS.items():
        if parts := in_order(record, tensors):
            return kind(*(part.numpy() for part in parts))
    own = {name: tensor.numpy()[()] for name, tensor in tensors.items() if name.startswith(OWN)}
    _, file, name, _ = next(iter(own)).split(".")
    return plugins.load("schemes", file, name)(**{k.rpartition(".")[2]: v for k, v in own.items()})
