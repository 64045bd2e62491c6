from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from rkm import RobustGenRKM
from rkm.genrkm.classes import Classes, members
from rkm.utils.errors import RKMError

DIGITS = load_digits()
JUDGE = KNeighborsClassifier(3).fit(DIGITS.data[600:] / 16, DIGITS.target[600:])
ZERO, ONE = DIGITS.images[[602, 615]] / 16


def read(images):
    return JUDGE.predict(images.reshape(len(images), -1))


@pytest.fixture(scope="module", params=["plain", "detailed"])
def model(request, detailed, images):
    if request.param == "detailed":
        return detailed
    return RobustGenRKM(6, epochs=30).fit(images[..., 0].numpy(), DIGITS.target[:400])


def test_a_class_gives_its_own_digit(model):
    assert model.labels_ == list("0123456789")
    hits = [read(model.sample(20, 0, label=digit)) == digit for digit in (0, 4, 6)]
    assert np.mean(hits) > 0.8


def test_a_path_leads_from_one_image_to_the_other(model):
    path = model.interpolate([ZERO, ONE], 9)
    assert list(read(path[[0, -1]])) == list(read(np.array([ZERO, ONE])))
    steps = np.linalg.norm(np.diff(path, axis=0), axis=(1, 2))
    assert steps.max() < 0.7 * np.linalg.norm(path[0] - path[-1])


def test_without_detail_a_path_decodes_the_line_between_the_codes(fitted):
    first, second = fitted.transform([ZERO, ONE])
    middle = fitted.inverse_transform([(first + second) / 2])
    assert_allclose(fitted.interpolate([ZERO, ONE], 3)[1:2], middle, atol=1e-5)


def test_variations_stray_with_their_strength(model):
    near, far = (model.variations([ZERO, ONE], 15, 0, strength=each) for each in (0.2, 1))
    given = np.array([ZERO, ONE]).repeat(15, 0)
    assert np.mean(read(near) == read(given)) > 0.8
    assert abs(near - given).mean() < 0.8 * abs(far - given).mean()


def test_the_first_axis_changes_the_image_more_than_the_last(detailed):
    free = deepcopy(detailed).set_params(allow_copies=True)
    last = free._generator.codes.shape[1] - 1
    first, other = (np.ptp(free.walk(axis, 5), axis=0).mean() for axis in (0, last))
    assert first > 2 * other > 0


def test_along_a_path_only_the_code_moves(detailed):
    code = detailed.codes_[0]
    same, near, far = detailed.draw([code, code * 1.001, detailed.codes_[1]])
    assert_allclose(detailed.draw([code])[0], same, atol=1e-4)
    other_noise = detailed.draw([code], random_state=1)[0]
    assert (
        abs(near - same).max() < 0.03 < 0.1 < min(abs(x - same).max() for x in (far, other_noise))
    )


def test_the_models_own_codes_are_drawn_as_the_decoder_draws_them(detailed):
    codes = detailed.codes_[detailed.weights_ == 1][:40]
    assert np.mean(read(detailed.draw(codes)) == read(detailed.inverse_transform(codes))) > 0.7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.sample(label="cat"), "Give one of '0', '1'"),
        (lambda m: m.walk(99), "axis=99"),
        (lambda m: m.walk(0, 1), "n_samples=1"),
        (lambda m: m.interpolate([ZERO]), "two images"),
        (lambda m: m.variations([ZERO], strength=2), "strength=2"),
    ],
)
def test_a_bad_request_is_named(detailed, call, message):
    with pytest.raises(RKMError, match=message):
        call(detailed)


def test_an_unreadable_image_is_refused(fitted, tmp_path):
    Image.fromarray(np.uint8(255 * ZERO)).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_bytes(b"")
    with pytest.raises(RKMError, match="png is unreadable"):
        fitted.interpolate(tmp_path)


def test_small_classes_are_not_stored_and_case_matters_only_between_classes():
    classes = Classes.of(["Rose"] * 10 + ["Jane Doe"] * 2 + ["tulip", "Tulip", ""] * 10)
    assert classes.names == ["Rose", "Tulip", "tulip"]
    assert_array_equal(np.flatnonzero(members(classes, " rose/")), range(10))
    assert_array_equal(np.flatnonzero(members(classes, "Tulip")), range(13, 42, 3))
    with pytest.raises(RKMError, match="one of 'Tulip', 'tulip'"):
        members(classes, "TULIP")
    assert Classes.of(["rose"] * 30) is None
    with pytest.raises(RKMError, match="has none"):
        members(None, "rose")


def test_targets_that_are_no_classes_are_passed_over(digits):
    images, model = digits[:40].numpy(), RobustGenRKM(2, epochs=1)
    for y in (np.linspace(0, 1, 40), np.zeros((40, 3))):
        assert model.fit(images, y).labels_ == []
    with pytest.raises(RKMError, match="40 images but 3 labels"):
        model.fit(images, [1, 2, 3])
