"""Bayesian logistic regression on labels of which some are wrong, and averaging over its priors.

Each step of the fit is a weighted LS-SVM with a linear kernel, solved in the primal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_STEPS = 20
TOLERANCE = 1e-3  # The fit ends once a step gains less than this in the log posterior.


class Model(NamedTuple):
    """A Gaussian prior on the coefficients, and how likely it is before any label is seen."""

    probability: float
    means: np.ndarray
    deviations: np.ndarray  # A coefficient with a deviation of 0 stays at its mean.


class Examples(NamedTuple):
    inputs: np.ndarray  # (N, d)
    labels: np.ndarray  # booleans
    offset: float  # This is added to every logit.
    error_rate: float  # the chance that a label is the opposite of the truth

    def log_likelihood(self, logits: np.ndarray) -> float:
        chances = sigmoid(np.where(self.labels, logits, -logits))
        return float(np.log(self.error_rate + (1 - 2 * self.error_rate) * chances).sum())


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def averaged(models: Sequence[Model], examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients' mean over the models, and each model's posterior probability."""
    coefficients, evidence = zip(*(fit(model, examples) for model in models), strict=True)
    logs = np.log([model.probability for model in models]) + evidence
    shares = np.exp(logs - logs.max())
    shares /= shares.sum()
    return shares @ np.array(coefficients), shares


def fit(model: Model, examples: Examples) -> tuple[np.ndarray, float]:
    """Return the likeliest coefficients, and the logarithm of the labels' marginal likelihood.

    The first come from Fisher scoring, and the second from Laplace's approximation at them.
    """
    free = model.deviations > 0
    inputs = examples.inputs[:, free] * model.deviations[free]  # On these the prior is N(0, I).
    start = examples.inputs @ model.means + examples.offset
    error_rate = examples.error_rate

    def log_posterior(values: np.ndarray) -> float:
        return examples.log_likelihood(start + inputs @ values) - values @ values / 2

    values = np.zeros(inputs.shape[1])
    best = log_posterior(values)
    for _ in range(MAX_STEPS):
        true = sigmoid(start + inputs @ values)
        seen = error_rate + (1 - 2 * error_rate) * true
        slope = (1 - 2 * error_rate) * true * (1 - true)
        factors = slope / (seen * (1 - seen))
        weighted = inputs * np.sqrt(factors * slope)[:, None]
        precision = weighted.T @ weighted + np.eye(len(values))
        step = np.linalg.solve(precision, inputs.T @ (factors * (examples.labels - seen)) - values)
        # Wrong labels make the posterior other than concave, so a full step can overshoot.
        for length in (1, 0.5, 0.1, 0):
            gain = log_posterior(values + length * step) - best
            if gain >= 0:
                break
        values, best = values + length * step, best + gain
        if gain < TOLERANCE:
            break
    coefficients = model.means.astype(float)
    coefficients[free] += values * model.deviations[free]
    return coefficients, best - np.linalg.slogdet(precision)[1] / 2
