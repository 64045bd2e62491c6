"""A claim's verdict follows from each seed, and not from the means."""

import pandas as pd
import pytest

from paper.claim_tables import _compared, _found


def runs(**by_method):
    rows = [
        (method, seed, value, value)
        for method, values in by_method.items()
        for seed, value in enumerate(values)
    ]
    return pd.DataFrame(rows, columns=["method", "seed", "fd", "recall"])


@pytest.mark.parametrize(
    ("robust", "expected"),
    [
        ([1, 2], "**Yes**: 1.5 against 10.0"),
        ([1, 11], "On 1 of 2 seeds: 6.0 against 10.0"),
        ([9.99, 12.01], "**No**: 11.0 against 10.0"),
    ],
)
def test_a_claim_holds_only_if_it_does_on_every_seed(robust, expected):
    assert _compared(runs(robust=robust, gen_rkm=[10, 10]), "fd", ["gen_rkm"]) == expected


def test_the_best_rival_counts_on_the_seeds_that_it_has():
    table = runs(robust=[5, 1], vae=[9], beta_vae=[4])
    assert _compared(table, "fd", ["vae", "beta_vae"]) == "**No**: 5.0 against 4.0"
    assert _compared(table, "fd", ["vae", "beta_vae"], True) == "**No**: 5.0 against 9.0"


def test_outliers_are_found_only_with_a_high_recall():
    assert _found(runs(robust=[1, 0.5], gen_rkm=[1, 1])) == "On 1 of 2 seeds: 0.75"
