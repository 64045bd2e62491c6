import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkm.numerics.groups import connected
from rkm.scan.duplicates.pairs import keeping_apart
from rkm.scan.duplicates.search import among_images
from tests.photos import crops


@settings(max_examples=5)
@given(st.permutations(range(24)))
def test_the_groups_do_not_depend_on_the_order(order):
    images = crops(20)
    images = np.concatenate([images, images[:1], images[:2, :, ::-1], images[2:3] // 5 * 4])
    sources = np.r_[:20, 0, 0, 1, 2][order]
    representatives = among_images(images[order])
    assert np.array_equal(representatives[:, None] == representatives, sources[:, None] == sources)
    assert np.array_equal(sources[representatives], sources)


PAIRS = st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=2, unique=True), max_size=10)


@given(PAIRS, PAIRS)
def test_a_pair_is_refused_only_if_it_would_join_separate_shots(pairs, apart):
    pairs, apart = (np.array(each, int).reshape(-1, 2) for each in (pairs, apart))
    is_accepted = keeping_apart(pairs, np.arange(len(pairs)), apart)
    for index, pair in enumerate(pairs):
        groups = connected(8, np.vstack([pairs[:index][is_accepted[:index]], pair]))
        assert is_accepted[index] == (groups[apart[:, 0]] != groups[apart[:, 1]]).all()


@pytest.mark.parametrize("channels", [2, 4])
def test_every_channel_has_a_say(channels):
    planes = crops(12)[..., :1]
    images = np.concatenate([planes[[0] * 12]] * (channels - 1) + [planes], 3)
    assert among_images(images).tolist() == list(range(12))


def test_the_smallest_images_are_not_taken_for_each_other(digits):
    assert len(set(among_images(digits.numpy()))) == len(digits)
