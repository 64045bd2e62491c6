import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from rkm.numerics.logistic import Examples, Model, averaged, fit


def examples(truth, count=200, error_rate=0.0):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(count, len(truth)))
    labels = (rng.random(count) < expit(inputs @ truth)) ^ (rng.random(count) < error_rate)
    return Examples(inputs, labels, 0, max(error_rate, 1e-12))


def test_without_wrong_labels_it_is_scikit_learns_regression():
    given = examples([2, -1, 0])
    peer = LogisticRegression(C=4, fit_intercept=False, tol=1e-8).fit(*given[:2])
    coefficients = fit(Model(1, np.zeros(3), np.full(3, 2)), given)[0]
    np.testing.assert_allclose(coefficients, peer.coef_[0], atol=2e-3)


def test_the_mode_and_the_evidence_agree_with_a_search_and_an_integral():
    given = examples([2, 1], error_rate=0.1)._replace(offset=0.3)

    def log_joint(value):
        chances = 0.1 + 0.8 * expit(given.inputs @ [value, 1] + 0.3)
        likelihood = np.log(np.where(given.labels, chances, 1 - chances)).sum()
        return likelihood + norm.logpdf(value, 0.5, 2)

    coefficients, evidence = fit(Model(1, np.array([0.5, 1]), np.array([2, 0])), given)
    mode = minimize(lambda x: -log_joint(x[0]), 0).x[0]
    assert coefficients == pytest.approx([mode, 1], abs=0.02)
    integral = logsumexp([*map(log_joint, np.arange(-5, 15, 0.02))], b=0.02)
    assert evidence == pytest.approx(integral, abs=0.2)


@pytest.mark.parametrize(("truth", "best"), [([2, 0], 0), ([2, 2], 1)])
def test_a_further_input_counts_only_if_it_predicts_the_labels(truth, best):
    models = [Model(1, np.zeros(2), np.array([3, free])) for free in (0, 3)]
    assert averaged(models, examples(truth))[1][best] > 0.8
