"""The weighting schemes by name, the paper's own scheme, and how a scheme's scorer is saved."""

import sys
from typing import Any

import numpy as np
import torch
from scipy.stats import chi2

from rkm.genrkm.outliers.base import Evidence, Scorer, Weighting
from rkm.genrkm.outliers.profile import UNUSUAL_SUBJECT, ProfileScheme, ProfileScorer
from rkm.genrkm.outliers.statistics import Meaning
from rkm.io.checkpoint import Tensors, in_order, named
from rkm.numerics.mcd import Ellipsoid, fast_mcd
from rkm.utils import plugins
from rkm.utils.errors import RKMError, setting


class CodeScorer(Ellipsoid):
    """It scores an image by the squared MCD distance of its code (eq. 10)."""

    def score(self, evidence: Evidence) -> np.ndarray:
        return self.distances(evidence.codes)

    def cut(self, alpha: float) -> float:
        return float(chi2.ppf(alpha, len(self.location)))

    def reasons(self, evidence: Evidence, meanings: list[Meaning]) -> list[str]:
        return [UNUSUAL_SUBJECT] * len(evidence.codes)


class PaperScheme(Weighting):
    """Eq. 9 and 10 of Pandey et al. (2020) to the letter: MCD on the codes."""

    takes_scan = False

    def fit(self, evidence: Evidence) -> Scorer:
        return CodeScorer(*fast_mcd(evidence.codes, self.sample.support_fraction, self.sample.seed))


SCHEMES: dict[str, type[Weighting]] = {"profile": ProfileScheme, "paper": PaperScheme}


def scheme_class(scheme: str | type[Weighting]) -> type[Weighting]:
    """Return the built-in scheme or plug-in of this name. A class stands for itself."""
    found: Any = scheme
    if isinstance(scheme, str):
        found = SCHEMES.get(scheme) or plugins.load("schemes", scheme)
    if not (isinstance(found, type) and issubclass(found, Weighting)):
        raise RKMError(
            f"{setting('scheme', scheme)} is no subclass of rkm.extend.Weighting. Give such a "
            f"class, not an instance of it, or one of {', '.join(SCHEMES)}."
        )
    return found


# The built-in scorers' fields are saved under the names of these records in `rkm.io.checkpoint`.
RECORDS: dict[Any, str] = {CodeScorer: "code_scorer", ProfileScorer: "profile_scorer"}
# The fields of a user's scorer are saved as `schemes.<file>.<class>.<field>`.
USERS_PREFIX = "schemes."


def pack_scorer(scorer: Any) -> Tensors:
    """Return a scorer's fields under the names by which `unpack_scorer` finds its class again."""
    scorer_class = type(scorer)
    if scorer_class in RECORDS:
        fields = named(RECORDS[scorer_class], scorer)
        return {name: torch.as_tensor(value) for name, value in fields.items()}
    if not _can_be_found_again(scorer_class) or not all(map(_is_numeric, scorer)):
        raise RKMError(
            f"The scorer {scorer_class.__name__} cannot be saved. Make it a NamedTuple of arrays "
            "or numbers, at the top level of its scheme's own file."
        )
    file = scorer_class.__module__.rpartition(".")[2]
    prefix = f"{USERS_PREFIX}{file}.{scorer_class.__name__}."
    return {
        prefix + field: torch.as_tensor(np.array(value))
        for field, value in scorer._asdict().items()
    }


def unpack_scorer(tensors: Tensors, scheme: type[Weighting] | None = None) -> Scorer:
    """Undo `pack_scorer`. A user's scorer is sought beside `scheme`, or else among the plug-ins."""
    for built_in, record in RECORDS.items():
        parts = in_order(record, tensors)
        if parts:
            return built_in(*(part.numpy() for part in parts))
    keys = [key for key in tensors if key.startswith(USERS_PREFIX)]
    if not keys or keys[0].count(".") != 3:
        raise RKMError("This release cannot read the model's detector. Upgrade rkm.")
    _, file, class_name, _ = keys[0].split(".")
    # Indexing by () turns an array of no dimensions back into a number.
    fields = {key.rpartition(".")[2]: tensors[key].numpy()[()] for key in keys}
    scorer_class = _find_scorer(file, class_name, scheme)
    # The name comes from the model file, which must not be able to call just any function.
    if not _is_scorer_class(scorer_class) or set(scorer_class._fields) != fields.keys():
        raise RKMError(
            f"The model was fitted with the scorer {class_name}({', '.join(sorted(fields))}) of "
            f"{file}.py, which this scheme does not define. Use the scheme as it was then, or "
            "fit again."
        )
    return scorer_class(**fields)


def _find_scorer(file: str, class_name: str, scheme: type[Weighting] | None) -> Any:
    """Return what has this name in the scheme's module, in a parent's, or in the plug-in `file`."""
    if scheme is not None:
        modules = [sys.modules.get(parent.__module__) for parent in scheme.__mro__]
        found = [getattr(module, class_name) for module in modules if hasattr(module, class_name)]
        return found[0] if found else None
    try:
        return plugins.load("schemes", file, class_name)
    except RKMError as error:
        raise RKMError(
            f"{error} A scheme that was given to RobustGenRKM as a class is given again to open "
            "the model, as in RobustGenRKM.load(path, scheme=...)."
        ) from error


def _is_scorer_class(candidate: object) -> bool:
    is_tuple = isinstance(candidate, type) and issubclass(candidate, tuple)
    return is_tuple and hasattr(candidate, "_fields") and hasattr(candidate, "score")


def _can_be_found_again(scorer_class: type) -> bool:
    module = scorer_class.__module__
    is_helper = module.startswith(f"{plugins.PACKAGE}.schemes._")
    is_top_level = scorer_class.__qualname__ == scorer_class.__name__
    return _is_scorer_class(scorer_class) and is_top_level and not is_helper


def _is_numeric(value: object) -> bool:
    return np.asarray(value).dtype.kind in "biuf"
