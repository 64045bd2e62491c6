"""Forecasting with recurrent and multi-view RKMs (Pandey et al. 2022, 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_is_fitted

from rkm.machines.components import fit_components, leading_components
from rkm.machines.designs import (
    Design,
    Projection,
    Similarities,
    centre_gram,
    gram_matrix,
    make_kernel,
    smaller_design,
)
from rkm.machines.inputs import KERNEL_CONSTRAINTS, POSITIVE_OR_INFINITE, as_table
from rkm.machines.linalg import check_count, check_eigen_memory, check_rank, eigenpairs
from rkm.machines.preimage import Decoder, fit_decoder
from rkm.machines.views import Mixture, View, fit_evidence, invert
from rkm.numerics.kernels import Kernel, KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import COUNT, check_parameters, number, one_of, one_or_more, optional

MEMORY_REMEDY = "Fit on the most recent part of the series."
# By default there is one component for this many windows, up to a limit for each method.
WINDOWS_PER_COMPONENT = 5
DEFAULT_LIMITS = {"multiview": 200, "latent": 50}
# A forecast this many times the size of the series has left the data for good.
DIVERGED = 1e12
# Training units are below 1. Averaged neighbours would hide any growth past this, and be wrong.
MAX_UNIT = 10.0


class RecurrentRKM(BaseEstimator):
    """A forecaster that continues a time series from its sliding windows.

    Parameters
    ----------
    n_components : int or None
        Fewer components smooth more. None takes one per five windows, within the rank of the
        kernel matrix, and at most 200 for "multiview" or 50 for "latent".
    window : int
        The number of consecutive values that the model sees at once.
    method : "multiview" or "latent"
        "multiview" infers the next value as a missing view of the window and feeds it back.
        "latent" couples the hidden units of successive windows, runs that recursion on, and
        decodes it; it is usually less accurate.
    C : float or None
        For "multiview": one over the ridge on that inference, without which noise in the series
        is amplified. None chooses it by the leave-one-out error of one-step predictions.
    kernel : "rbf", "linear", "poly" or a function of two tables of windows
        A function returns the whole matrix of values.
    sigma2 : float or None
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between windows.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    lag_weights : float or sequence of floats
        For "latent": the coupling of hidden units 1, 2, … steps apart. The last cannot be zero,
        and more than one can make the recursion diverge.
    n_neighbors : int
        For "latent": the most training windows that a decoded one averages.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues, in descending order.
    C_
        The C that was used, or None for "latent".
    sigma2_
        The RBF width that was used, or None for another kernel.
    """

    _constraints: ClassVar = KERNEL_CONSTRAINTS | {
        "n_components": optional(COUNT),
        "window": COUNT,
        "method": one_of("multiview", "latent"),
        "C": optional(POSITIVE_OR_INFINITE),
        "lag_weights": one_or_more(number(np.isfinite, "finite numbers")),
        "n_neighbors": COUNT,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        window: int = 20,
        method: str = "multiview",
        C: float | None = None,
        kernel: KernelChoice = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        lag_weights: float | Sequence[float] = 0.1,
        n_neighbors: int = 5,
    ) -> None:
        self.n_components = n_components
        self.window = window
        self.method = method
        self.C = C
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.lag_weights = lag_weights
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to evenly spaced values in time order: (n_steps,) or (n_steps, n_channels)."""
        check_parameters(self)
        if y is not None:
            raise RKMError(
                "RecurrentRKM forecasts X itself and has no use for y. Call fit(series)."
            )
        if self.kernel == "precomputed":
            raise RKMError(
                "kernel='precomputed' cannot forecast, as future windows have no kernel values "
                "yet. Pass the kernel as a function."
            )
        series = as_table(X, "X")
        latent = self.method == "latent"
        lags = np.atleast_1d(np.asarray(self.lag_weights, dtype=np.float64))
        if latent and not lags[-1]:
            raise RKMError(
                f"lag_weights={self.lag_weights!r} ends in zero, and the recursion divides by the "
                "last weight. Drop the trailing zeros."
            )
        least = self.window + (2 * len(lags) if latent else 2)
        if len(series) < least:
            raise RKMError(
                f"The series has {len(series)} steps, and window={self.window} needs at least "
                f"{least}. Shorten the window, and pass time along the first axis."
            )
        # A window starts with its oldest step, and holds the channels of one step side by side.
        windows = sliding_window_view(series, self.window, axis=0).transpose(0, 2, 1)
        windows = windows.reshape(len(windows), -1).copy()
        kernel = make_kernel(self, self.kernel, self.sigma2, windows)
        default_count = int(
            np.clip(len(windows) // WINDOWS_PER_COMPONENT, 1, DEFAULT_LIMITS[self.method])
        )
        self._forecaster: _Feedback | _Recursion
        self.C_: float | None = None
        if latent:
            self._fit_latent(kernel, windows, lags, default_count, series.shape[1])
        else:
            self._fit_multiview(kernel, windows, series[self.window :], default_count)
        self._step_shape = np.shape(X)[1:]
        self.sigma2_ = kernel.sigma2
        return self

    def forecast(self, steps: int) -> np.ndarray:
        """Return the `steps` values that follow the training series, shaped like it."""
        check_is_fitted(self, "sigma2_")
        COUNT.check("steps", steps)
        return self._forecaster.run(steps).reshape(steps, *self._step_shape)

    def _fit_multiview(
        self, kernel: Kernel, windows: np.ndarray, following: np.ndarray, default_count: int
    ) -> None:
        past = windows[:-1]
        # Equal variance in both views frees the model from the units of the series.
        variances = following.var(0).sum(), _feature_variance(kernel, past)
        eta = variances[0] / variances[1] if min(variances) > 0 else 1.0
        views = [View(kernel, past, 1.0), View(Kernel("linear"), following, eta)]
        design = Mixture(views, 0)
        table = np.hstack([past, following])
        check_eigen_memory(design.width, self.n_components or default_count, MEMORY_REMEDY)
        if self.n_components is None:
            found = leading_components(design, table, default_count)
            check_rank(None, len(found.eigenvalues))
        else:
            found = fit_components(design, table, self.n_components)
        hidden = found.scores / np.sqrt(found.eigenvalues)
        observed = smaller_design(kernel, past)
        C = self.C or _choose_C(observed, past, following, hidden.shape[1])
        evidence = fit_evidence(observed, past, hidden)
        mean = following.mean(0)
        to_values = invert(evidence.precision, C) @ hidden.T @ (following - mean)
        step = evidence.pull.then(to_values)
        bound = DIVERGED * np.abs(windows).max()
        self._forecaster = _Feedback(step, mean, windows[-1].copy(), bound)
        self.eigenvalues_ = found.eigenvalues
        self.C_ = C

    def _fit_latent(
        self,
        kernel: Kernel,
        windows: np.ndarray,
        lags: np.ndarray,
        default_count: int,
        channels: int,
    ) -> None:
        limit = len(windows) - 2 * len(lags)
        check_count(self.n_components, limit, f"the recursion is fitted on {limit} windows")
        check_eigen_memory(len(windows), self.n_components or default_count, MEMORY_REMEDY)
        design = smaller_design(kernel, windows)
        # The coupling gives every direction an eigenvalue, so the data's own rank is found apart.
        uncoupled = leading_components(design, windows, self.n_components or default_count)
        rank = len(uncoupled.eigenvalues)
        check_rank(self.n_components, rank)
        dual = Similarities(kernel, windows, centred=True)
        self.eigenvalues_, hidden = coupled_eigenpairs(dual, windows, lags, rank)
        decoder = fit_decoder(kernel, design, windows, hidden, self.n_neighbors)
        recent = hidden[-2 * len(lags) :].copy()
        bound = DIVERGED if kernel.kind == "linear" else MAX_UNIT
        transition = _fit_transition(hidden, lags)
        self._forecaster = _Recursion(transition, lags, recent, decoder, channels, bound)


def coupled_eigenpairs(
    design: Design, windows: np.ndarray, lags: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (K̃ + A)H = HΛ for the largest eigenvalues. A has lags[l − 1] on its diagonals ±l."""
    matrix = gram_matrix(design, windows)
    size = len(windows)
    centre_gram(matrix, np.full(size, 1 / size))
    for lag, weight in enumerate(lags, start=1):
        index = np.arange(size - lag)
        matrix[index, index + lag] += weight
        matrix[index + lag, index] += weight
    return eigenpairs(matrix, count)


def _fit_transition(hidden: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Fit M in hₜM = ∑ₗaₗ(hₜ₋ₗ + hₜ₊ₗ), by least squares on the steps that have all neighbours.

    HᵀAH would solve it as if h were zero past both ends, and forecasts would fade.
    """
    inner = np.arange(len(lags), len(hidden) - len(lags))
    sums = sum(a * (hidden[inner - lag] + hidden[inner + lag]) for lag, a in enumerate(lags, 1))
    return np.linalg.lstsq(hidden[inner], sums, rcond=None)[0]


def _choose_C(design: Design, past: np.ndarray, following: np.ndarray, count: int) -> float:
    """Choose C by ridge regression on the windows' components, which have not seen the targets."""
    found = leading_components(design, past, count)
    check_rank(None, len(found.eigenvalues))
    search = RidgeCV(alphas=found.eigenvalues[0] * np.logspace(-13, 0, 27), gcv_mode="svd")
    return 1 / float(search.fit(found.scores, following).alpha_)


def _feature_variance(kernel: Kernel, rows: np.ndarray) -> float:
    """Estimate the mean of ‖φ − mean(φ)‖² from up to 500 rows."""
    some = rows[np.random.default_rng(0).permutation(len(rows))[:500]]
    gram = Similarities(kernel, some, centred=True)(some)
    return gram.diagonal().mean() - gram.mean()


def _check_bounded(values: np.ndarray, bound: float, step: int) -> None:
    if not np.abs(values).max() <= bound:
        raise RKMError(
            f"The forecast diverges by step {step + 1}. Ask for fewer steps, lower n_components, "
            "or use method='multiview' with kernel='rbf', which stays bounded."
        )


@dataclass(frozen=True)
class _Feedback:
    """The "multiview" forecaster, which appends each predicted value to its window."""

    step: Projection  # maps a window to the next value, less its mean
    mean: np.ndarray
    last_window: np.ndarray
    bound: float

    def run(self, steps: int) -> np.ndarray:
        window = self.last_window
        values = np.empty((steps, len(self.mean)))
        for index in range(steps):
            values[index] = self.mean + self.step(window[None])[0]
            _check_bounded(values[index], self.bound, index)
            window = np.concatenate([window[len(self.mean) :], values[index]])
        return values


@dataclass(frozen=True)
class _Recursion:
    """The "latent" forecaster, which runs the recursion of the hidden units and decodes them."""

    transition: np.ndarray
    lags: np.ndarray
    recent: np.ndarray  # the last 2p hidden units, for p lags
    decoder: Decoder
    channels: int
    bound: float

    def run(self, steps: int) -> np.ndarray:
        order = len(self.lags)
        # These are the weights of hₜ₋ₚ … hₜ₊ₚ₋₁ in the equation that is solved for hₜ₊ₚ.
        known = np.concatenate([self.lags[::-1], [0], self.lags[:-1]])
        units = np.vstack([self.recent, np.empty((steps, self.recent.shape[1]))])
        for index in range(steps):
            past = units[index : index + 2 * order]
            remainder = past[order] @ self.transition - known @ past
            units[index + 2 * order] = remainder / self.lags[-1]
            _check_bounded(units[index + 2 * order], self.bound, index)
        return self.decoder(units[2 * order :])[:, -self.channels :]
