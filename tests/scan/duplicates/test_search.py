import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


@pytest.mark.parametrize("channels", [2, 4])
def test_every_channel_has_a_say(channels):
    planes = crops(12)[..., :1]
    images = np.concatenate([planes[[0] * 12]] * (channels - 1) + [planes], 3)
    assert among_images(images).tolist() == list(range(12))


def test_the_smallest_images_are_not_taken_for_each_other(digits):
    assert len(set(among_images(digits.numpy()))) == len(digits)
