import numpy as np
import pytest

from rkm.experiments.metrics.samples import Reference, compare

FEATURES = np.random.default_rng(0).normal(size=(60, 8))


@pytest.mark.parametrize(
    ("tests", "samples", "missing"),
    [
        (9, 9, set()),
        (8, 9, {"distance", "precision"}),
        (9, 8, {"distance", "recall"}),
        (2, 2, {"distance", "precision", "recall"}),
    ],
)
def test_a_measure_that_a_small_set_would_inflate_is_none(tests, samples, missing):
    found = compare(Reference.of(FEATURES[:tests]), FEATURES[-samples:])
    assert {name for name, value in found.items() if value is None} == missing


def test_copies_do_not_make_a_test_set_large_enough():
    assert compare(Reference.of(FEATURES[:8].repeat(5, 0)), FEATURES)["distance"] is None


def test_a_whole_distribution_needs_no_more_rows():
    """Samples that repeat each of its rows equally often have all but its very moments."""
    grid = np.random.default_rng(0).normal(size=(200, 300))
    found = compare(Reference.of(grid, complete=True), grid.repeat(2, 0) + 0.5)
    assert found["distance"] == pytest.approx(300 * 0.5**2, rel=1e-4)
