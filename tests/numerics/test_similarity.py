import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from rkm.numerics import similarity
from rkm.numerics.similarity import Views, evenly


def test_the_most_similar_are_those_by_the_cosine_about_the_sets_centre(monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK", 7)
    embeddings = np.random.default_rng(0).normal(1, 1, (30, 6)).astype(np.float16)
    unit = normalize(embeddings[:-1].astype(float))
    cosines = cosine_similarity(unit - unit.mean(0))[0]
    embeddings[-1] = 0  # This image has no features.
    found = Views.of(embeddings, embeddings).most_similar([0, 29], "subject", 100)
    assert sorted(found) == list(range(1, 29))
    np.testing.assert_allclose(cosines[found], np.sort(cosines)[-2::-1], atol=2e-3)


@pytest.mark.parametrize("view", similarity.VIEWS)
def test_each_part_of_a_selection_brings_its_like_in_the_chosen_view(view):
    rng = np.random.default_rng(0)
    kinds = {"subject": np.arange(100) % 10, "texture": np.arange(100) // 10}
    features = (np.eye(10)[each] + rng.normal(0, 0.05, (100, 10)) for each in kinds.values())
    found = Views.of(*features).most_similar([11, 55], view, 18)
    assert sorted(kinds[view][found]) == [1] * 9 + [5] * 9


@given(st.integers(1, 5), st.sampled_from([0, 1]))
def test_a_few_equal_images_or_none_with_features_give_finite_views(count, value):
    features = np.full((count, 4), value, np.float16)
    views = Views.of(features, features)
    assert np.isfinite(views.joined(slice(None))).all()
    assert views.known.tolist() == [bool(value)] * count


@given(st.integers(0, 50), st.integers(1, 50))
def test_an_even_sample_has_no_row_twice(total, count):
    assert len(set(evenly(np.arange(total), count))) == min(total, count)
