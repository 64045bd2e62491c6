"""Least squares support vector machines (Suykens et al. 2002)."""

import warnings
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from rkm.machines.designs import make_kernel, smaller_design
from rkm.machines.inputs import (
    KERNEL_CONSTRAINTS,
    TableEstimator,
    as_table,
    check_weights,
    decode_classes,
    encode_classes,
    flatten_single,
    new_rows,
)
from rkm.machines.least_squares import Nystroem, choose_landmarks, solve
from rkm.machines.outliers import class_weights, regression_weights
from rkm.numerics.kernels import KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import BOOLEAN, COUNT, POSITIVE, check_parameters, one_of, optional

MAX_ROUNDS = 50  # Each round of reweighting is a whole fit.
WEIGHT_TOLERANCE = 1e-4  # The rounds end once every weight moves by less than the least weight.


class _LSSVM(TableEstimator):
    """The base of the regressor and the classifier, which differ in y and in robust weights."""

    _read: Callable[[ArrayLike, ArrayLike], tuple[np.ndarray, np.ndarray]]
    _robust_factors: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    _constraints: ClassVar = KERNEL_CONSTRAINTS | {
        "C": POSITIVE,
        "robust": BOOLEAN,
        "n_landmarks": optional(COUNT),
        "landmark_selection": one_of("uniform", "entropy"),
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        robust: bool = False,
        n_landmarks: int | None = None,
        landmark_selection: str = "uniform",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.robust = robust
        self.n_landmarks = n_landmarks
        self.landmark_selection = landmark_selection
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the linear system. A weight of k counts a row k times."""
        self._fit(X, y, sample_weight, leave_one_out=False)
        return self

    def loo_residuals(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Return each row's target minus its prediction by a model fitted without that row.

        The result is exact, and costs about two fits. This estimator is left as it is. The width,
        the landmarks and any robust weights are those of the fit on all rows. A classifier's
        targets are ±1, shaped like `decision_function`.
        """
        return clone(self)._fit(X, y, sample_weight, leave_one_out=True)

    def _fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, leave_one_out: bool
    ) -> np.ndarray | None:
        check_parameters(self)
        rows, shaped = self._read(X, y)
        targets = shaped.reshape(len(rows), -1)
        given = check_weights(sample_weight, len(rows))
        if leave_one_out and np.count_nonzero(given) < 2:
            raise RKMError("Leaving out the only weighted row leaves nothing to fit. Add rows.")
        kernel = make_kernel(self, self.kernel, self.sigma2, rows, given)
        if self.n_landmarks is None:
            landmarks = None
            design = smaller_design(kernel, rows)
        else:
            rng = check_random_state(self.random_state)
            usable = np.flatnonzero(given)
            landmarks = choose_landmarks(
                kernel, rows, usable, self.n_landmarks, self.landmark_selection, rng
            )
            design = Nystroem(kernel, rows, landmarks)

        factors = np.ones(len(rows))
        solution = solve(design, rows, targets, given, self.C, leave_one_out)
        if self.robust:
            for _ in range(MAX_ROUNDS):
                revised = self._robust_factors(solution.residuals, targets, given)
                change = np.abs(revised - factors)[given > 0].max()
                if change < WEIGHT_TOLERANCE:
                    break
                factors = revised
                solution = solve(design, rows, targets, given * factors, self.C, leave_one_out)
            else:
                warnings.warn(
                    f"The robust weights still moved by {change:.2g} in round {MAX_ROUNDS}; the "
                    "last ones are used. A smaller C usually lets them settle.",
                    ConvergenceWarning,
                    stacklevel=3,
                )

        self._predictor = solution.predictor
        self._outputs = shaped.shape[1:]
        self.weights_ = given * factors
        self.landmarks_ = landmarks
        alpha = self.C * self.weights_[:, None] * solution.residuals
        self.dual_coef_ = alpha.reshape(shaped.shape)
        # A linear kernel may have been evaluated about another origin.
        linear = kernel.kind == "linear"
        intercept = self._predictor(np.zeros_like(rows[:1])) if linear else self._predictor.offset
        self.intercept_ = np.reshape(intercept, self._outputs)[()]
        self.sigma2_ = kernel.sigma2
        loo = solution.loo_residuals
        return None if loo is None else loo.reshape(shaped.shape)

    def _evaluate(self, X: ArrayLike) -> np.ndarray:
        rows = new_rows(self, X)
        return self._predictor(rows).reshape(len(rows), *self._outputs)


class LSSVMRegressor(MultiOutputMixin, RegressorMixin, _LSSVM):
    """Kernel ridge regression with an intercept, for one output or several.

    Parameters
    ----------
    C : float
        The weight of the squared errors. It is 1/alpha in scikit-learn's ridge models.
    kernel : "rbf", "linear", "poly", "precomputed" or a function of two tables
        A function returns the whole matrix of values. With "precomputed", X is that matrix.
    sigma2 : float or None
        The width in the RBF kernel exp(−‖x − z‖²/sigma2). None takes the mean squared distance
        between rows.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    robust : bool
        Weigh down rows with outlying residuals and fit again, until the weights settle.
    n_landmarks : int or None
        Approximate the kernel from this many rows, so that cost grows linearly with the rest.
    landmark_selection : "uniform" or "entropy"
        "entropy" spreads the landmarks out by random swaps, which favours outliers.
    random_state : int, RandomState or None
        The seed of the choice of landmarks.

    Attributes
    ----------
    dual_coef_, intercept_
        The dual coefficients α, shaped like y, and the intercept b.
    weights_ : ndarray of shape (n_samples,)
        Each row's `sample_weight` times its robust weight.
    landmarks_
        The row indices of the landmarks, or None.
    sigma2_
        The RBF width that was used, or None for another kernel.
    """

    _robust_factors = staticmethod(regression_weights)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return one prediction per row, shaped like the y of `fit`."""
        return self._evaluate(X)

    def _read(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        rows, targets = validate_data(self, X, y, dtype=np.float64, multi_output=True)
        return rows, as_table(targets, "y").reshape(targets.shape)


class LSSVMClassifier(ClassifierMixin, _LSSVM):
    """LS-SVM regression on a ±1 column per class; the highest score wins.

    It has the parameters and attributes of `LSSVMRegressor`, and `classes_`. With `robust=True`
    it weighs down rows that score far below the rest of their class, such as mislabelled ones.
    """

    _robust_factors = staticmethod(class_weights)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return a score for each row and class. The scores are not probabilities.

        For two classes there is one score a row, which is positive for the second class.
        """
        return self._evaluate(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return one of `classes_` for each row."""
        return decode_classes(self._evaluate(X), self.classes_)

    def _read(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_, targets = encode_classes(labels)
        return rows, flatten_single(targets)
