from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from rkm.numerics import neighbours
from rkm.numerics.robust import best_of


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 12))
def test_a_small_set_gets_what_sorting_all_cosines_gives(seed, size, count):
    vectors = unit(np.random.default_rng(seed).normal(size=(size, 8)))
    cosines = vectors @ vectors.T - 9 * np.eye(size)
    found, count = neighbours.nearest(vectors, count), min(count, size - 1)
    assert found.cosines == pytest.approx(-np.sort(-cosines)[:, :count], abs=1e-5)
    assert np.take_along_axis(cosines, found.rows, 1) == pytest.approx(found.cosines, abs=1e-5)


def test_queries_find_their_nearest_across_blocks():
    vectors = unit(np.random.default_rng(0).normal(size=(neighbours.BLOCK + 3, 16)))
    queries = vectors[[5, -2]]
    expected = np.argsort(-queries @ vectors.T)[:, :6]
    assert np.array_equal(neighbours.nearest_to(queries, vectors, 6).rows, expected)


def test_the_index_of_a_large_set_finds_most_of_them(monkeypatch):
    vectors = unit(load_digits().data - 4)
    exact = neighbours.nearest(vectors, 10)
    for name, value in {"MAX_EXACT": 100, "LIST_SIZE": 40, "PROBED_LISTS": 6}.items():
        monkeypatch.setattr(neighbours, name, value)
    found = neighbours.nearest(vectors, 10)
    assert 0.95 < (exact.rows[:, :, None] == found.rows[:, None]).any(2).mean() < 1
    assert (found.rows != np.arange(len(vectors))[:, None]).all()
    assert found.cosines[:, 0] == pytest.approx(exact.cosines[:, 0], abs=0.05)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1))
def test_the_best_of_a_group_is_its_minimum(rows):
    groups, *preferences = np.array(rows).T
    expected = [min((row, at) for at, row in enumerate(rows) if row[0] == g)[1] for g in groups]
    assert best_of(groups, preferences).tolist() == expected


@given(st.integers(0, 1000), st.integers(2, 60), st.integers(1, 12), st.integers(1, 70))
def test_the_gpus_search_finds_the_same_in_blocks_of_any_size(seed, size, count, block):
    vectors, count = unit(np.random.default_rng(seed).normal(size=(size, 8))), min(count, size - 1)
    with patch.object(neighbours, "GPU_BLOCK", block):
        found = neighbours.by_products(vectors, count, torch.device("cpu"))
    expected = neighbours.nearest(vectors, count)
    assert found.cosines == pytest.approx(expected.cosines, abs=1e-5)
    assert np.array_equal(found.rows, expected.rows)
