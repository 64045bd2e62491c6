import functools

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from scipy.ndimage import center_of_mass

from rkm.experiments.datasets import SOURCES

load = functools.cache(lambda name: SOURCES[name]())


def distinct(images):
    return {image.tobytes() for image in images}


def hue_steps(pixels):
    return (rgb_to_hsv(pixels / 255)[..., 0] * 10).round().astype(int)


@pytest.mark.parametrize(
    ("name", "shape"), [("sprites", (1024, 64, 64, 1)), ("rooms", (1000, 64, 64, 3))]
)
def test_both_parts_are_the_whole_grid_in_random_order(name, shape):
    train, test, factors, outliers, *_ = load(name)
    assert train.shape == test.shape == shape
    assert outliers.shape == (1000, *shape[1:])
    assert train.dtype == test.dtype == outliers.dtype == np.uint8
    assert distinct(train) == distinct(test)
    assert len(distinct(train) | distinct(outliers)) == shape[0] + 1000
    factors_of = dict(zip((image.tobytes() for image in test), factors, strict=True))
    for part in (train, test):
        first = np.array([factors_of[image.tobytes()] for image in part[:200]])
        assert first.mean(0) == pytest.approx(factors.mean(0), rel=0.15)


def test_the_factors_of_a_sprite_are_its_position():
    _, test, factors, *_ = load("sprites")
    centres = np.array([center_of_mass(image[..., 0]) for image in test])
    assert np.array_equal(centres[:, ::-1], factors + 16)


def test_outlying_sprites_are_binary_larger_and_whole():
    _, test, _, outliers, *_ = load("sprites")
    assert np.unique(np.r_[test, outliers]).tolist() == [0, 255]
    assert outliers.sum((1, 2, 3)).min() > test.sum((1, 2, 3)).max()
    assert outliers[:, 1:-1, 1:-1].sum() == outliers.sum()


def test_the_factors_of_a_room_are_the_hues_of_floor_wall_and_object():
    _, test, factors, outliers, *_ = load("rooms")
    assert np.array_equal(hue_steps(test[:, [60, 15, 40], 32]), factors)
    assert len(np.unique(hue_steps(outliers[:, [60, 15, 40], 32]), axis=0)) == 1000


def test_the_cylinder_is_over_twice_as_large_as_the_cube():
    _, test, _, outliers, *_ = load("rooms")
    areas = []
    for images in (test, outliers):
        row = (hue_steps(images[:, [60, 15, 40], 32]) == (1, 1, 8)).all(1).argmax()
        areas.append((hue_steps(images[row]) == 8).sum())
    assert areas[1] > 2 * areas[0] > 400
