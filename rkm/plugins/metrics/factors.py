"""Disentanglement, for the sets with known factors."""

from rkm.metrics.outcome import Outcome
from rkm.runtime.seeds import derive_seed


def measure(outcome: Outcome) -> dict[str, float]:
    if not outcome.factors.size:
        return {}
    from rkm.metrics.disentanglement import dci  # only these sets wait for scikit-learn

    return dci(outcome.outputs["test_codes"], outcome.factors, derive_seed(outcome.seed, "dci"))
