"""The benchmark of disentanglement scores what it says it does."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from benchmarks.disentanglement import PRESETS, score, train_all, with_best_origins
from rkm.experiments.datasets import SOURCES
from rkm.experiments.metrics.disentanglement import dci

HUES = np.array(list(product(range(10), repeat=3)))


@given(st.tuples(*[st.integers(0, 9)] * 3))
def test_hues_are_counted_from_where_the_axes_start(origins):
    counted = (HUES - origins) % 10
    assert_array_equal(with_best_origins(HUES, -counted[:, ::-1]), counted)


def test_lasso_misses_perfect_axes_that_start_at_another_hue():
    codes = (HUES - 8) % 10
    scores = dci(codes, HUES, 0)
    assert scores["dci_forest_disentanglement"] > 0.99
    assert scores["dci_lasso_informativeness"] == pytest.approx(1, abs=0.02)
    assert dci(codes, with_best_origins(HUES, codes), 0)["dci_lasso_disentanglement"] > 0.99


def test_the_methods_differ_only_in_their_weights_and_the_embedding():
    preset, split = deepcopy(PRESETS["sprites"]), SOURCES["sprites"]()
    preset["data"]["train_size"], preset["model"]["channels"] = 100, [4, 4, 4]
    preset["train"]["epochs"] = preset["reweight"]["epochs"] = 1
    models = dict(train_all(split, preset, 0))
    assert [each.model.options.get("isomap") for each in models.values()] == [0.3, 0.3, None]
    assert [each.detector is None for each in models.values()] == [False, True, False]
    assert {len(each.history) for each in models.values()} == {2}
    assert models["robust"].history[0] == models["gen_rkm"].history[0]
    assert [row["axes"] for row in score(models["robust"], split, False, 0)] == [
        "rotated",
        "principal",
    ]
