import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

from rkm.experiments.datasets.folder import hold_out, with_test_set
from rkm.scan.duplicates import search
from rkm.utils.errors import RKMError


def recoded(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return Image.open(file)


COPIERS = (
    recoded,
    ImageOps.mirror,
    lambda image: image.point(lambda level: 0.85 * level),
    lambda image: image.resize((48, 48), box=(3, 0, 48, 45)),
)


@pytest.fixture(scope="module")
def pairs():
    """Forty different images, then a near copy of each."""
    fields = gaussian_filter(np.random.default_rng(0).normal(size=(40, 48, 48, 3)), (0, 3, 3, 0))
    images = (128 + 40 * fields / fields.std()).clip(0, 255).astype(np.uint8)
    copies = [np.array(COPIERS[row % 4](Image.fromarray(x))) for row, x in enumerate(images)]
    return np.concatenate([images, copies])


def rows_of(part, images):
    rows = {image.tobytes(): row for row, image in enumerate(images)}
    return np.array([rows[image.tobytes()] for image in part])


@pytest.mark.parametrize(("sizes", "counts"), [((None, None), (64, 16)), ((30, 9), (30, 9))])
def test_no_test_image_has_its_twin_in_training(pairs, sizes, counts):
    split = hold_out(pairs, sizes)
    assert (len(split.train), len(split.test)) == counts
    assert np.array_equal(split.train, pairs[split.train_rows])
    assert not set(split.train_rows % 40) & set(rows_of(split.test, pairs) % 40)


def test_the_twins_of_a_given_test_set_are_not_trained_on(pairs):
    with pytest.warns(UserWarning, match="12 of the images are in the test set too"):
        split = with_test_set(pairs[:40], pairs[40:52])
    assert sorted(split.train_rows) == list(range(12, 40))
    assert sorted(rows_of(split.test, pairs)) == list(range(40, 52))
    with pytest.raises(RKMError, match="Every image is in the test set too"):
        with_test_set(pairs[:12], pairs[40:52])


def test_no_exact_copy_of_a_held_out_image_is_trained_on(digits):
    images = digits[:100].numpy().repeat(3, axis=0)
    train, test, *_ = hold_out(images)
    assert (len(train), len(test)) == (240, 60)
    assert not {image.tobytes() for image in train} & {image.tobytes() for image in test}
    with pytest.raises(RKMError, match="Only 10 different"):
        hold_out(images[:30])


def labelled(groups):
    """Different images, each of which holds its group's number and its row."""
    return np.column_stack([groups, range(len(groups))]).astype(np.uint8).reshape(-1, 1, 2, 1)


def by_label(images, **_):
    _, firsts, places = np.unique(images[:, 0, 0, 0], return_index=True, return_inverse=True)
    return firsts[places]


@given(st.lists(st.integers(0, 40), min_size=40, max_size=90), st.integers(2, 20), st.booleans())
def test_groups_that_show_only_in_the_cut_parts_do_not_leak_either(groups, size, faint):
    images = labelled([*groups, 100, 101])

    def finder(some, **_):
        return np.arange(len(some)) if faint and len(some) == len(images) else by_label(some)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "among_images", finder)
        train, test, *_ = hold_out(images, (size, None))
    assert len(train) == size
    assert 2 <= len(test) <= len(images) // 5
    assert not set(train[:, 0, 0, 0]) & set(test[:, 0, 0, 0])


def test_a_set_of_two_large_groups_cannot_be_split(monkeypatch):
    monkeypatch.setattr(search, "among_images", by_label)
    with pytest.raises(RKMError, match="copies of a few"):
        hold_out(labelled([0, 1] * 20))
