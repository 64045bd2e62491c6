import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from rkm.machines import DeepKernelPCA, DeepRKMClassifier, LSSVMClassifier, deep
from rkm.machines.deep import Objective, descend
from rkm.numerics.kernels import Kernel
from rkm.utils.errors import RKMError


def orthonormal(rng, *sizes):
    return [np.linalg.qr(rng.normal(size=(60, size)))[0] for size in sizes]


def test_the_top_level_adds_the_primal_cost_of_an_lssvm(table, rng, rbf):
    X, y, _ = table
    hidden, kernels = orthonormal(rng, 4, 3), [Kernel("rbf", 0.2), Kernel("rbf", 0.05)]
    state = Objective(rbf(X, X, 5), kernels, [1, 10, 1], y[:, None], C=4).at(hidden)
    added = state.value - Objective(rbf(X, X, 5), kernels[:1], [1, 10]).at(hidden).value
    features = Nystroem(gamma=1 / 0.05, n_components=60).fit_transform(hidden[1])
    ridge = Ridge(1 / 4).fit(features, y)
    w, errors, h = ridge.coef_, y - ridge.predict(features), state.factors[-1][:, 0]
    assert_allclose(added, w @ w / 2 + 4 * errors @ errors / 2, atol=1e-8)
    assert_allclose(added, errors @ h - h @ h / (2 * 4) + w @ w / 2, atol=1e-8)


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("kernel", [Kernel("rbf", 0.2), Kernel("poly"), Kernel("linear")])
def test_gradients_match_finite_differences(kernel, supervised, table, rng, rbf):
    X, hidden = table[0], orthonormal(rng, 4, 3, 2)
    targets = rng.normal(size=(60, 2)) if supervised else None
    etas = [2, 3, 0.5, 1.5][: 3 + supervised]
    objective = Objective(rbf(X, X, 5), [kernel] * (len(etas) - 1), etas, targets, C=4)
    for level, gradient in enumerate(objective.gradients(objective.at(hidden))):
        move = 1e-6 * rng.normal(size=gradient.shape)
        ahead, behind = (
            objective.at([*hidden[:level], hidden[level] + m, *hidden[level + 1 :]]).value
            for m in (move, -move)
        )
        assert_allclose(np.vdot(gradient, move), (ahead - behind) / 2, rtol=1e-6)


def test_before_joint_training_the_first_level_is_kernel_pca(table, monkeypatch, same_up_to_sign):
    X, _, new = table
    monkeypatch.setattr(deep, "EXTENSION_RIDGE", 1e-8)
    model = DeepKernelPCA((4, 2), sigma2=2, eta=(1, 1e12), max_iter=0).fit(X)
    peer = KernelPCA(4, kernel="rbf", gamma=1 / 2).fit(X)
    expected = peer.transform(new) / np.sqrt(peer.eigenvalues_)
    same_up_to_sign(model.transform(new)[:, :4], expected, atol=1e-7)


def test_a_linear_second_level_reaches_its_known_optimum(table, rng, rbf, centre):
    gram = rbf(table[0], table[0], 5)
    objective = Objective(gram, [Kernel("linear")], [2, 0.5])
    state, curve = descend(objective, orthonormal(rng, 3, 2), 3000)
    top = np.linalg.eigvalsh(centre(gram) / 2)[-3:]
    assert_allclose(curve[-1], -(top.sum() + 2 / 0.5) / 2, atol=1e-5)
    first, second = state.hidden
    for matrix, units in (
        (centre(gram) / 2 + second @ second.T / 0.5, first),
        (first @ first.T / 0.5, second),
    ):
        assert_allclose(matrix @ units, units @ (units.T @ matrix @ units), atol=1e-5)


def test_trained_levels_are_coupled_eigenvectors(table, rbf, centre):
    X = table[0]
    model = DeepKernelPCA((3, 2), sigma2=(5, 0.1), max_iter=1500).fit(X)
    (first, second), values = model.hidden_units_, model.eigenvalues_
    assert np.all(np.diff(model.loss_curve_) < 0)
    assert_allclose(first.T @ first, np.eye(3), atol=1e-12)
    upper = rbf(first, first, 0.1)
    pull = Kernel("rbf", 0.1).gradient(first, upper, second - second.mean(0)) / 20
    assert np.abs(pull).max() > 0.01
    assert_allclose(centre(rbf(X, X, 5)) @ first + pull, first * values[0], atol=1e-5)
    assert_allclose(centre(upper) @ second / 10, second * values[1], atol=1e-5)


def test_untrained_the_classifier_is_an_lssvm_on_stacked_levels(table):
    X, y, new = table
    y = np.digitize(y, [4, 5])
    stack = DeepKernelPCA((5, 4), max_iter=0).fit(X)
    top = LSSVMClassifier(C=10 / 2).fit(stack.hidden_units_[1], y)
    model = DeepRKMClassifier((5, 4), eta=(1, 10, 2), max_iter=0).fit(X, y)
    expected = top.decision_function(stack.transform(new)[:, 5:])
    assert_allclose(model.decision_function(new), expected, atol=1e-8)


def test_errors(table):
    X, y, _ = table
    with pytest.raises(RKMError, match="2 entries for 3 levels, the classifier included"):
        DeepRKMClassifier(sigma2=(1, 2)).fit(X, y > 4)
    with pytest.raises(RKMError, match="later levels need the kernel's derivative"):
        DeepKernelPCA(kernel=("rbf", "precomputed")).fit(X)
    with pytest.raises(RKMError, match="n_components=3 is impossible"):
        DeepKernelPCA((2, 3), kernel=("rbf", "linear")).fit(X)
