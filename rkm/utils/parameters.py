"""Validation and conversion of the estimators' arguments.

An estimator says what each of its parameters may be in a class attribute, and calls
`check_parameters` at the start of `fit`:

    class Smoother(BaseEstimator):
        _constraints: ClassVar = {"steps": optional(COUNT), "mode": one_of("mean", "median")}

This is the manner of scikit-learn's `_parameter_constraints`. The attribute has another name
because scikit-learn reads that one itself, and expects its own private classes there.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rkm.utils.errors import RKMError, parameter, setting

Seed = int | np.random.RandomState | None


@dataclass(frozen=True)
class Constraint:
    """The values that a parameter may take. `first | second` allows those of either.

    `expected` describes the values that `accepts` passes, so as to complete "Pass ...".
    """

    accepts: Callable[[Any], bool]
    expected: str
    allows_none: bool = False
    allows_sequence: bool = False

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.expected}, or {other.expected}",
            self.allows_none or other.allows_none,
            self.allows_sequence or other.allows_sequence,
        )

    def check(self, name: str, value: Any) -> None:
        """Raise an error that names the parameter, its value and what to pass instead."""
        if self.allows_sequence and is_sequence(value) and len(value):
            for index, item in enumerate(value):
                self._check_one(f"{name}[{index}]", item)
        else:
            self._check_one(name, value)

    def _check_one(self, name: str, value: Any) -> None:
        if (value is None and self.allows_none) or self.accepts(value):
            return
        # A flag cannot be given the value None, so a command does not offer it.
        is_flag = parameter(name) != name
        or_none = ", or None" if self.allows_none and not is_flag else ""
        raise RKMError(f"{setting(name, value)} is not valid. Pass {self.expected}{or_none}.")


def check_parameters(estimator: Any) -> None:
    """Check each parameter of the estimator that has an entry in its `_constraints`."""
    for name, value in estimator.get_params(deep=False).items():
        if name in estimator._constraints:
            estimator._constraints[name].check(name, value)


def integer(low: int, high: int | None = None) -> Constraint:
    """Allow whole numbers from `low` to `high`, both included."""
    bounds = f"of {low} or more" if high is None else f"from {low} to {high}"
    upper = math.inf if high is None else high
    return Constraint(
        lambda value: _is_number(value, Integral) and low <= value <= upper,
        f"a whole number {bounds}",
    )


def number(accepts: Callable[[Any], bool], expected: str) -> Constraint:
    """Allow the real numbers that pass a test."""
    return Constraint(lambda value: _is_number(value, Real) and accepts(value), expected)


def between(low: float, high: float) -> Constraint:
    """Allow real numbers from `low` to `high`, both included."""
    return number(lambda value: low <= value <= high, f"a number from {low:g} to {high:g}")


def one_of(*names: str) -> Constraint:
    """Allow these strings."""
    expected = " or ".join(repr(name) for name in names)
    return Constraint(lambda value: isinstance(value, str) and value in names, expected)


def instance_of(kind: Any, expected: str) -> Constraint:
    """Allow instances of a class, or of a union of classes."""
    return Constraint(lambda value: isinstance(value, kind), expected)


def optional(constraint: Constraint) -> Constraint:
    """Allow None as well."""
    return replace(constraint, allows_none=True)


def one_or_more(constraint: Constraint) -> Constraint:
    """Allow a list, tuple or vector of such values as well as a single one."""
    return replace(constraint, allows_sequence=True)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


COUNT = integer(1)
POSITIVE = number(lambda value: 0 < value < math.inf, "a finite number above 0")
BOOLEAN = instance_of(bool | np.bool_, "True or False")
RANDOM_STATE = optional(integer(0, 2**32 - 1) | instance_of(np.random.RandomState, "a RandomState"))
CONTAMINATION = one_of("auto") | between(0, 0.5)
BIT_DEPTH = optional(integer(8, 16))
LEARNING_RATE = number(lambda value: 0 < value <= 1, "a number above 0, up to 1")


def contamination_of(estimator: Any) -> float | None:
    """Return the share of the images that the estimator is told to flag, or None for "auto"."""
    CONTAMINATION.check("contamination", estimator.contamination)
    return None if estimator.contamination == "auto" else float(estimator.contamination)


def bit_depth_of(estimator: Any) -> int | None:
    """Return the estimator's `bit_depth` as a plain integer, or None if it has none set."""
    BIT_DEPTH.check("bit_depth", estimator.bit_depth)
    return None if estimator.bit_depth is None else int(estimator.bit_depth)


def seed_of(random_state: Seed) -> int:
    """Return an integer seed: the one given, or else one drawn from the generator."""
    if isinstance(random_state, int | np.integer):
        RANDOM_STATE.check("random_state", random_state)
        return int(random_state)
    # scikit-learn is slow to import, and some commands need nothing else of it.
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))


def plain_parameters(estimator: Any, names: Iterable[str]) -> dict[str, Any]:
    """Return those of the named parameters that JSON can hold. The rest load as their defaults."""
    values = {name: np.asarray(getattr(estimator, name)).item() for name in names}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}


def as_codes(codes: ArrayLike, n_components: int) -> np.ndarray:
    """Return latent codes as a finite float32 array of shape (N, n_components)."""
    rows = np.array(codes, np.float32)
    if rows.shape[1:] != (n_components,) or not len(rows) or not np.isfinite(rows).all():
        raise RKMError(
            f"Expected finite codes of shape (N, {n_components}), as `transform` gives them, "
            f"but got {rows.shape}."
        )
    return rows
