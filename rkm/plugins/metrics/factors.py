"""Disentanglement, for the sets with known factors."""

from rkm.experiments.metrics.outcome import Results
from rkm.utils.seeds import derive_seed


def measure(outcome: Results) -> dict[str, float]:
    if not outcome.factors.size:
        return {}
    from rkm.experiments.metrics.disentanglement import dci  # only these sets wait for scikit-learn

    return dci(outcome.outputs["test_codes"], outcome.factors, derive_seed(outcome.seed, "dci"))
