"""A scorer as the named tensors of a model's file, and back."""

from typing import Any

import numpy as np
from torch import Tensor

from rkm.detection.scorers import CodeScorer, ProfileScorer
from rkm.detection.weighting import Scorer
from rkm.runtime import plugins
from rkm.runtime.errors import RKMError
from rkm.runtime.saved_names import in_order, named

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
