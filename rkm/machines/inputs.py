"""What the machines share at their edge: checks of parameters and data, and coding of labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rkm.numerics.kernels import FORMULAS
from rkm.utils.errors import RKMError
from rkm.utils.parameters import (
    COUNT,
    POSITIVE,
    Constraint,
    is_sequence,
    number,
    one_of,
    one_or_more,
    optional,
)

KERNEL = one_of(*FORMULAS, "precomputed") | Constraint(callable, "a function of two tables")
POSITIVE_OR_INFINITE = number(lambda value: value > 0, "a number above 0, or infinity")
# Every machine has these parameters.
KERNEL_CONSTRAINTS = {
    "kernel": KERNEL,
    "sigma2": optional(POSITIVE),
    "degree": COUNT,
    "coef0": number(lambda value: 0 <= value < np.inf, "a finite number of 0 or more"),
}
# A machine with several views or levels may have a kernel for each.
SEVERAL_KERNELS_CONSTRAINTS = KERNEL_CONSTRAINTS | {
    "kernel": one_or_more(KERNEL),
    "sigma2": one_or_more(optional(POSITIVE)),
}


class TableEstimator(BaseEstimator):
    """An estimator whose X is a table of rows, or their kernel matrix."""

    kernel: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        first = self.kernel[0] if is_sequence(self.kernel) and len(self.kernel) else self.kernel
        # Cross-validation must then cut the columns as well as the rows.
        tags.input_tags.pairwise = isinstance(first, str) and first == "precomputed"
        return tags


def one_each(name: str, value: Any, count: int, parts: str) -> list:
    """Return a parameter's value for each of `count` views or levels, repeating a single one."""
    if not is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise RKMError(
            f"{name}={value!r} has {len(value)} entries for {count} {parts}. Give one for each."
        )
    return list(value)


def new_rows(estimator: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Return X as float64, after checking that the estimator was fitted on the same columns."""
    check_is_fitted(estimator, "sigma2_")
    return validate_data(estimator, X, dtype=np.float64, reset=False)


def as_table(values: ArrayLike, name: str) -> np.ndarray:
    """Return the values as a finite float64 table. A vector becomes one column."""
    table = check_array(values, dtype=np.float64, ensure_2d=False, input_name=name)
    return table.reshape(len(table), -1)


class Columns:
    """The columns that a view had in `fit`. scikit-learn remembers those of X only."""

    def __init__(self, values: ArrayLike, table: np.ndarray, name: str) -> None:
        self.name = name
        self.count = table.shape[1]
        self.labels = list(getattr(values, "columns", ()))

    def check(self, values: ArrayLike) -> np.ndarray:
        """Return the values as a table, after checking that they have these columns."""
        table = as_table(values, self.name)
        labels = list(getattr(values, "columns", ()))
        if table.shape[1] != self.count:
            raise RKMError(
                f"{self.name} has {table.shape[1]} columns but had {self.count} in fit. Pass the "
                "same columns, with one row per sample."
            )
        if labels and self.labels and labels != self.labels:
            raise RKMError(
                f"{self.name} has the columns {labels} but had {self.labels} in fit. Pass the same "
                "columns in the same order."
            )
        return table


def check_paired(tables: list[np.ndarray]) -> None:
    """Refuse views that differ in their number of rows."""
    lengths = [len(table) for table in tables]
    if len(set(lengths)) > 1:
        raise RKMError(
            f"The views have {lengths} rows. Row i of each view must describe the same sample, so "
            "they need equally many."
        )


def check_weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray:
    """Return a copy of the weights of `count` rows as float64, or ones for None."""
    if sample_weight is None:
        return np.ones(count)
    weights = np.asarray(sample_weight)
    if weights.shape != (count,):
        raise RKMError(
            f"sample_weight has shape {weights.shape} for {count} rows. Give one weight per row."
        )
    weights = as_table(weights, "sample_weight")[:, 0].copy()
    if weights.min() < 0 or not weights.any():
        raise RKMError(
            f"sample_weight runs from {weights.min():g} to {weights.max():g}. No weight may be "
            "negative, and at least one must be above zero."
        )
    return weights


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and a column of ±1 for each. Two classes share one column."""
    check_classification_targets(y)
    classes, index = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise RKMError(f"y holds one class, {classes[0]}. Add rows of another class.")
    targets = np.where(index[:, None] == np.arange(len(classes)), 1.0, -1.0)
    return classes, targets[:, 1:] if len(classes) == 2 else targets


def decode_classes(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the class of each row, from scores for the columns of `encode_classes`."""
    return classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]


def flatten_single(columns: np.ndarray) -> np.ndarray:
    """Return a single column as a vector, and several as they are."""
    return columns[:, 0] if columns.shape[1] == 1 else columns
