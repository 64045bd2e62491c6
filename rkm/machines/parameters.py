"""What each parameter may be. A name means the same in every machine, so one table serves."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rkm.numerics.kernels import FORMULAS
from rkm.utils.errors import RKMError


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise RKMError(f"{name}={value!r} is not valid. Pass {self.wording}.")


def _number(kind: type, accepts: Callable[[Any], bool], wording: str) -> Rule:
    return Rule(lambda v: isinstance(v, kind) and not isinstance(v, bool) and accepts(v), wording)


def _one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


def optional(rule: Rule) -> Rule:
    return Rule(lambda v: v is None or rule.accepts(v), f"{rule.wording}, or None")


COUNT = _number(Integral, lambda v: v >= 1, "a whole number of 1 or more")
POSITIVE = _number(Real, lambda v: 0 < v < np.inf, "a finite number above 0")
UP_TO_INFINITY = _number(Real, lambda v: v > 0, "a number above 0, or infinity")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
NAMED_KERNEL = _one_of(*FORMULAS, "precomputed")

RULES = {
    "C": POSITIVE,
    "center": FLAG,
    "coef0": _number(Real, lambda v: 0 <= v < np.inf, "a finite number of 0 or more"),
    "compatibility": _one_of("polar", "pinv", "identity"),
    "degree": COUNT,
    "eta": optional(POSITIVE),
    "kernel": Rule(
        lambda v: callable(v) or NAMED_KERNEL.accepts(v),
        f"{NAMED_KERNEL.wording}, or a function of two tables",
    ),
    "lag_weights": _number(Real, np.isfinite, "finite numbers"),
    "landmark_selection": _one_of("uniform", "entropy"),
    "max_iter": _number(Integral, lambda v: v >= 0, "a whole number of 0 or more"),
    "method": _one_of("multiview", "latent"),
    "n_clusters": COUNT,
    "n_components": optional(COUNT),
    "n_landmarks": optional(COUNT),
    "n_neighbors": COUNT,
    "rho": _number(Real, lambda v: 0 <= v <= 1, "a number from 0 to 1"),
    "robust": FLAG,
    "sigma2": optional(POSITIVE),
    "support_fraction": _number(Real, lambda v: 0.5 <= v <= 1, "a number from 0.5 to 1"),
    "window": COUNT,
}


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def check_parameters(estimator: Any, sequences: tuple[str, ...] = (), **own: Rule) -> None:
    """Check every parameter. Those named in `sequences` may hold one value per view or level."""
    rules = RULES | own
    for name, value in estimator.get_params(deep=False).items():
        if name == "random_state":  # scikit-learn checks it
            continue
        if name in sequences and is_sequence(value) and len(value):
            for index, item in enumerate(value):
                rules[name].check(f"{name}[{index}]", item)
        else:
            rules[name].check(name, value)


def one_each(name: str, value: Any, count: int, parts: str) -> list:
    """A value for each of `count` views or levels; a single one is repeated."""
    if not is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise RKMError(
            f"{name}={value!r} has {len(value)} entries for {count} {parts}. Give one for each."
        )
    return list(value)
