"""Deep kernel PCA (Tonin, Tao, Patrinos & Suykens 2024) and the deep RKM (Suykens 2017).

The levels are trained together on the Stiefel manifold (Tonin, Patrinos & Suykens 2023). They
minimise J = −∑ⱼ tr(HⱼᵀK̃ⱼHⱼ)/2ηⱼ over hidden units with HⱼᵀHⱼ = I, where Kⱼ is the kernel matrix of
Hⱼ₋₁. With targets Y, an LS-SVM on the last H adds its cost ½tr(YᵀH_top).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from rkm.machines.components import MEMORY_REMEDY, fit_components, leading_components
from rkm.machines.designs import (
    Design,
    Projection,
    Similarities,
    centre_gram,
    gram_matrix,
    make_kernel,
    smaller_design,
)
from rkm.machines.inputs import (
    SEVERAL_KERNELS_CONSTRAINTS,
    TableEstimator,
    decode_classes,
    encode_classes,
    flatten_single,
    new_rows,
    one_each,
)
from rkm.machines.least_squares import DualSystem
from rkm.machines.linalg import check_memory, check_rank, eigenpairs, ridge_factor, signs
from rkm.numerics.kernels import FORMULAS, Kernel, KernelChoice
from rkm.utils.errors import RKMError
from rkm.utils.parameters import (
    COUNT,
    POSITIVE,
    check_parameters,
    integer,
    is_sequence,
    one_or_more,
    optional,
)

DEFAULT_SIZES = (20, 15)  # Larger levels keep more of the data, and make each step slower.
# Every unit counts equally at the next level, so by default faint directions get none.
DEFAULT_MIN_SHARE = 1e-2
# A smaller value couples more strongly, and lets a later level pull the first away from the data.
LATER_ETA = 10.0
# A longer first step must be halved more often. At the shortest, J has stopped falling.
MAX_STEP, MIN_STEP = 0.1, 1e-12
# A larger ridge steadies the units of new rows, and matches those of the training rows less well.
EXTENSION_RIDGE = 1e-3

Sizes = int | Sequence[int | None] | None


class DeepKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Levels of kernel PCA, each on the hidden units of the one before, trained together.

    `transform` returns the units of all levels side by side.

    Parameters
    ----------
    n_components : one int per level, an int or None
        An int gives two levels of that size. None gives two of up to 20 and 15 components,
        leaving out those under 1% of the level's largest eigenvalue.
    kernel, sigma2 : as in `KernelPCA`, or one per level
        A single value sets the first level; later ones are then RBF with the default width.
        Only the first level can take "precomputed" or a function.
    degree : int
        The degree of the polynomial kernel (coef0 + xᵀz)^degree.
    coef0 : float
        The constant in that kernel.
    eta : float or None, or one per level
        The level's term of the objective is divided by this. The default is 1 for the first level
        and 10 for the rest. Here too a single value sets the first.
    max_iter : int
        The most joint steps. Zero leaves the levels as fitted one after the other.

    Attributes
    ----------
    hidden_units_
        Each level's orthonormal units of the training rows, with shape (n_samples, size).
    eigenvalues_
        Each level's eigenvalues, in descending order.
    loss_curve_, n_iter_
        The objective at the start and after each step, and the steps tried.
    sigma2_
        Each level's RBF width, or None.
    """

    _constraints: ClassVar = SEVERAL_KERNELS_CONSTRAINTS | {
        "n_components": one_or_more(optional(COUNT)),
        "eta": one_or_more(optional(POSITIVE)),
        "max_iter": integer(0),
    }

    def __init__(
        self,
        n_components: Sizes = None,
        *,
        kernel: KernelChoice | Sequence[KernelChoice] = "rbf",
        sigma2: float | Sequence[float | None] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        eta: float | Sequence[float | None] | None = None,
        max_iter: int = 100,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.eta = eta
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train the levels. `y` is ignored."""
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        objective, state, first = _train(self, rows)
        self.hidden_units_ = []
        self.eigenvalues_ = []
        # J ignores a rotation of each level, so take the one that makes its multipliers diagonal.
        for units, gradient in zip(state.hidden, objective.gradients(state), strict=True):
            multipliers = -units.T @ gradient
            values, turn = eigenpairs((multipliers + multipliers.T) / 2, len(multipliers))
            self.hidden_units_.append(units @ turn * signs(units @ turn))
            self.eigenvalues_.append(values)
        self._levels = _extensions(first, rows, objective, self.hidden_units_)
        self._n_features_out = sum(map(len, self.eigenvalues_))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the hidden units of any rows, with those of the first level first."""
        outputs = [new_rows(self, X)]
        for level in self._levels:
            outputs.append(level(outputs[-1]))
        return np.hstack(outputs[1:])


class DeepRKMClassifier(ClassifierMixin, TableEstimator):
    """The levels of `DeepKernelPCA` under an LS-SVM classifier, all trained together.

    The parameters are those of `DeepKernelPCA`, and `C` as in `LSSVMClassifier`. The classifier
    is one more level, so a sequence for `kernel`, `sigma2` or `eta` is one longer than
    `n_components`. Its `eta` is 1 by default.

    Attributes
    ----------
    classes_
        The labels, sorted.
    loss_curve_, n_iter_, sigma2_
        These are as in `DeepKernelPCA`.
    """

    _constraints: ClassVar = DeepKernelPCA._constraints | {"C": POSITIVE}

    def __init__(
        self,
        n_components: Sizes = None,
        *,
        C: float = 10.0,
        kernel: KernelChoice | Sequence[KernelChoice] = "rbf",
        sigma2: float | Sequence[float | None] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        eta: float | Sequence[float | None] | None = None,
        max_iter: int = 100,
    ) -> None:
        self.n_components = n_components
        self.C = C
        self.kernel = kernel
        self.sigma2 = sigma2
        self.degree = degree
        self.coef0 = coef0
        self.eta = eta
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train the levels and the classifier."""
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_, targets = encode_classes(labels)
        objective, state, first = _train(self, rows, targets, self.C)
        assert state.intercept is not None
        design = Similarities(objective.kernels[-1], state.hidden[-1])
        top = Projection(design, state.factors[-1] / objective.etas[-1], state.intercept)
        self._levels = [*_extensions(first, rows, objective, state.hidden), top]
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return a score for each row and class. The scores are not probabilities.

        For two classes there is one score a row, which is positive for the second class.
        """
        values = new_rows(self, X)
        for level in self._levels:
            values = level(values)
        return flatten_single(values)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return one of `classes_` for each row."""
        return decode_classes(self.decision_function(X), self.classes_)


class State(NamedTuple):
    """The value of J at some hidden units, with what its gradient needs."""

    value: float
    hidden: list[np.ndarray]
    grams: list[np.ndarray]  # of every level, uncentred
    # Level j's term has derivative −FFᵀ/2ηⱼ in Kⱼ: F is Hⱼ centred, or the LS-SVM's H_top.
    factors: list[np.ndarray]
    intercept: np.ndarray | None


@dataclass(frozen=True)
class Objective:
    """J as a function of every level's hidden units."""

    gram: np.ndarray  # K₁
    kernels: list[Kernel]  # of the later levels, the LS-SVM included
    etas: list[float]  # of all levels
    targets: np.ndarray | None = None
    C: float = 1.0

    def at(self, hidden: list[np.ndarray]) -> State:
        later = zip(self.kernels, hidden, strict=False)
        grams = [self.gram, *(kernel(units, units) for kernel, units in later)]
        factors = [units - units.mean(0) for units in hidden]
        terms = zip(factors, grams, self.etas, strict=False)
        value = -sum(np.vdot(f, gram @ f) / (2 * eta) for f, gram, eta in terms)
        if self.targets is None:
            return State(float(value), hidden, grams, factors, None)
        system = DualSystem(grams[-1] / self.etas[-1], np.ones(len(self.gram)), self.C)
        top, intercept = system.solve(self.targets)
        value += np.vdot(self.targets, top) / 2
        return State(float(value), hidden, grams, [*factors, top], intercept)

    def gradients(self, state: State) -> list[np.ndarray]:
        """Return each ∂J/∂Hⱼ, which has a term from its own level and one from the level above."""
        result = []
        for level, units in enumerate(state.hidden):
            own = state.grams[level] @ state.factors[level] / self.etas[level]
            gradient = own.mean(0) - own
            above = level + 1
            if above < len(state.grams):
                pull = self.kernels[level].gradient(units, state.grams[above], state.factors[above])
                gradient -= pull / (2 * self.etas[above])
            result.append(gradient)
        return result


def descend(
    objective: Objective, hidden: list[np.ndarray], max_steps: int
) -> tuple[State, list[float]]:
    """Minimise J by projected gradient steps. Return the last state, and J along the way."""
    state = objective.at(hidden)
    curve = [state.value]
    step = MAX_STEP
    for _ in range(max_steps):
        pairs = zip(state.hidden, objective.gradients(state), strict=True)
        # Each gradient g is projected onto the manifold's tangent space at the units h.
        moves = [(h, g - h @ (h.T @ g + g.T @ h) / 2) for h, g in pairs]
        while True:
            trial = objective.at([_orthonormalise(h - step * g) for h, g in moves])
            if trial.value < state.value:
                break
            step /= 2
            if step < MIN_STEP:
                return state, curve
        state = trial
        curve.append(state.value)
        step = min(2 * step, MAX_STEP)
    return state, curve


def _orthonormalise(matrix: np.ndarray) -> np.ndarray:
    """Return the nearest matrix with orthonormal columns, which is the polar factor."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _extension(design: Design, rows: np.ndarray, hidden: np.ndarray) -> Projection:
    """Return the map x ↦ Hᵀ(K̃ + εI)⁻¹k̃(x), which gives new rows their hidden units.

    Coupled units are not eigenvectors, so kernel PCA's Λ⁻¹Hᵀk̃(x) would not do.
    """
    gram = gram_matrix(design, rows)
    means = centre_gram(gram, np.full(len(rows), 1 / len(rows)))
    factor = ridge_factor(
        gram, EXTENSION_RIDGE, "Scale the columns, or use a positive semi-definite kernel."
    )
    coef = cho_solve((factor, True), hidden - hidden.mean(0))
    coef -= coef.mean(0)
    return Projection(design, coef, -means @ coef)


def _settings(model: Any, supervised: bool) -> tuple[list, list, list, list[float]]:
    """Return the sizes of the unsupervised levels, and the kernels, widths and etas of all."""
    check_parameters(model)
    sizes = (
        list(model.n_components) if is_sequence(model.n_components) else [model.n_components] * 2
    )
    depth = len(sizes) + supervised
    parts = "levels, the classifier included" if supervised else "levels"

    def per_level(name: str, later: str | None) -> list:
        value = getattr(model, name)
        full = value if is_sequence(value) else [value] + [later] * (depth - 1)
        return one_each(name, full, depth, parts)

    kinds = per_level("kernel", "rbf")
    if any(kind not in FORMULAS for kind in kinds[1:]):
        raise RKMError(
            f"kernel={model.kernel!r} cannot be trained: later levels need the kernel's "
            f"derivative. After the first level, choose from {FORMULAS}."
        )
    defaults = [1.0] + [LATER_ETA] * (len(sizes) - 1) + [1.0] * supervised
    etas = [eta or usual for eta, usual in zip(per_level("eta", None), defaults, strict=True)]
    return sizes, kinds, per_level("sigma2", None), etas


def _train(
    model: Any, rows: np.ndarray, targets: np.ndarray | None = None, C: float = 1.0
) -> tuple[Objective, State, Design]:
    """Fit level by level, then jointly, and record the training on `model`."""
    sizes, kinds, widths, etas = _settings(model, supervised=targets is not None)
    # The current state and two trials each hold a kernel matrix per level.
    check_memory(len(rows), len(rows), max(3 * len(kinds) + 1, 6), MEMORY_REMEDY)
    kernels, inputs = [], [rows]
    for level, (kind, width) in enumerate(zip(kinds, widths, strict=True)):
        kernels.append(make_kernel(model, kind, width, inputs[-1]))
        if level < len(sizes):
            design = smaller_design(kernels[-1], inputs[-1])
            inputs.append(_initial_units(design, inputs[-1], sizes[level], level))
    first = Similarities(kernels[0], rows, centred=True)
    objective = Objective(gram_matrix(first, rows), kernels[1:], etas, targets, C)
    state, model.loss_curve_ = descend(objective, inputs[1:], model.max_iter)
    model.n_iter_ = min(len(model.loss_curve_), model.max_iter)
    model.sigma2_ = tuple(kernel.sigma2 for kernel in kernels)
    return objective, state, first


def _initial_units(design: Design, rows: np.ndarray, size: int | None, level: int) -> np.ndarray:
    """Return a level's hidden units by kernel PCA alone. A size of None takes the default."""
    if size is None:
        found = leading_components(design, rows, DEFAULT_SIZES[min(level, 1)])
        check_rank(None, len(found.eigenvalues))
        size = int(np.sum(found.eigenvalues >= DEFAULT_MIN_SHARE * found.eigenvalues[0]))
    else:
        found = fit_components(design, rows, size)
    return (found.scores / np.sqrt(found.eigenvalues))[:, :size]


def _extensions(
    first: Design, rows: np.ndarray, objective: Objective, hidden: list[np.ndarray]
) -> list[Projection]:
    """Return each level's map from the units below it to its own."""
    inputs = [rows, *hidden[:-1]]
    designs = [first, *map(Similarities, objective.kernels, inputs[1:])]
    return list(map(_extension, designs, inputs, hidden))
