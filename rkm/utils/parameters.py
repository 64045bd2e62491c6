"""Checks and conversions of the estimators' arguments."""

import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from torch import Tensor

from rkm.utils.errors import RKMError, setting

Seed = int | np.random.RandomState | None
COUNT = "a whole number, 1 or more"


def require(valid: bool, name: str, value: object, expected: str) -> None:
    if not valid:
        raise RKMError(f"{setting(name, value)} is not valid. It must be {expected}.")


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def check_shared_parameters(estimator: Any) -> None:
    count, epochs = estimator.n_components, estimator.epochs
    lr = estimator.learning_rate
    require(is_count(count), "n_components", count, COUNT)
    require(epochs is None or is_count(epochs), "epochs", epochs, f"None or {COUNT}")
    contamination_of(estimator)
    require(isinstance(lr, Real) and 0 < float(lr) <= 1, "learning_rate", lr, "above 0, up to 1")


def contamination_of(estimator: Any) -> float | None:
    rate = estimator.contamination
    valid = rate == "auto" or (isinstance(rate, Real) and 0 <= float(rate) <= 0.5)
    require(valid, "contamination", rate, '"auto" or a share from 0 to 0.5')
    return None if rate == "auto" else float(rate)


def bit_depth_of(estimator: Any) -> int | None:
    bits = estimator.bit_depth
    valid = bits is None or (is_count(bits) and 8 <= bits <= 16)
    require(valid, "bit_depth", bits, "None or a whole number from 8 to 16")
    return bits and int(bits)


def plain_parameters(estimator: Any, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named parameters that JSON can hold. The others load as their defaults."""
    values = {name: np.asarray(getattr(estimator, name)).item() for name in names}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}


def as_codes(codes: ArrayLike, count: int) -> np.ndarray:
    rows = np.array(codes, np.float32)
    if rows.shape[1:] != (count,) or not len(rows) or not np.isfinite(rows).all():
        raise RKMError(
            f"Expected finite codes of shape (N, {count}), as `transform` gives them, "
            f"but got {rows.shape}."
        )
    return rows


def seed_of(random_state: Seed) -> int:
    rng = check_random_state(random_state)
    return int(random_state if isinstance(random_state, int | np.integer) else rng.randint(2**31))


def as_tensor(array: np.ndarray) -> Tensor:
    """Shares the memory, even of a read-only memory map: nothing writes to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


SIGNS = {"keep": 1, "reject": -1, "": 0, None: 0}


def as_decisions(decisions: Any, count: int) -> np.ndarray:
    if decisions is None:
        return np.zeros(count, np.int8)
    if np.shape(decisions) != (count,) or not set(decisions) <= SIGNS.keys():
        raise RKMError(
            f'decisions is not valid. Give "keep", "reject" or "" for each of the {count:,} images.'
        )
    return np.array([SIGNS[word] for word in decisions], np.int8)
