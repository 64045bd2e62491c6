"""Combining views under one set of hidden units (Pandey, Schreurs & Suykens 2021)."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import pinvh

from rkm.machines.designs import Design, Features, Projection, Similarities, expansion
from rkm.numerics.kernels import Kernel
from rkm.numerics.subspace import RANK_TOLERANCE


class View(NamedTuple):
    kernel: Kernel
    rows: np.ndarray  # the training rows
    eta: float  # The kernel is divided by this.


class Mixture:
    """The design of (1 − ρ)∑Kᵥ + ρ∏Kᵥ, on tables that hold the views side by side."""

    def __init__(self, views: Sequence[View], rho: float) -> None:
        widths = [view.rows.shape[1] for view in views]
        count = len(views[0].rows)
        self.cuts = np.cumsum(widths)[:-1]  # the columns at which the next view starts
        self.etas = [view.eta for view in views]
        self.rho = rho if len(views) > 1 else 0
        dimension = sum(view.kernel.dimension(view.rows.shape[1]) for view in views)
        self.primal = not self.rho and dimension < count
        self.width = int(dimension) if self.primal else count
        # Centring and multiplying do not commute, so the factors of a product keep their origin.
        self.parts: list[Design] = [
            Features(view.kernel, width)
            if self.primal
            else Similarities(view.kernel, view.rows, centred=not self.rho)
            for view, width in zip(views, widths, strict=True)
        ]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        parts = zip(self.parts, np.hsplit(rows, self.cuts), self.etas, strict=True)
        if self.primal:
            return np.hstack([design(table) / np.sqrt(eta) for design, table, eta in parts])
        kernels = [design(table) / eta for design, table, eta in parts]
        total = reduce(np.add, kernels)
        if not self.rho:
            return total
        return (1 - self.rho) * total + self.rho * reduce(np.multiply, kernels)


class Evidence(NamedTuple):
    """What observed views say about the hidden units: h = (HᵀK̃H + I/C)⁻¹Hᵀk̃(x)."""

    pull: Projection  # x ↦ Hᵀk̃(x)
    precision: np.ndarray  # HᵀK̃H


def fit_evidence(design: Design, rows: np.ndarray, hidden: np.ndarray) -> Evidence:
    """Return the evidence of a design on the `hidden` units of its training rows."""
    raw = expansion(design, rows, hidden - hidden.mean(0))
    pulls = raw(rows)
    mean = pulls.mean(0)
    return Evidence(Projection(design, raw.coef, -mean), hidden.T @ (pulls - mean))


def invert(precision: np.ndarray, C: float) -> np.ndarray:
    """Return the pseudo-inverse of precision + I/C.

    A true inverse may not exist, since the observed views can span fewer directions than there are
    hidden units.
    """
    return pinvh(precision + np.eye(len(precision)) / C, rtol=RANK_TOLERANCE)
