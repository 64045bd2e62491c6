import numpy as np

from rkm.figures import mosaic


def test_mosaic_fills_row_by_row_and_leaves_the_rest_white():
    images = np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1)
    expected = [[0, 255, 1], [255, 255, 255], [2, 255, 255]]
    assert np.array_equal(mosaic(images, 2, 2), np.dstack([expected] * 3))
