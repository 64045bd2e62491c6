import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from rkm import Scanner
from rkm.utils.errors import RKMError
from tests.photos import PLANTED, crops, spoiled


@pytest.fixture(scope="module")
def scanner(album, tiny_backbone):
    return Scanner(backbone=tiny_backbone).fit(album[0])


def test_the_default_network_finds_and_names_damage_and_strangers(album, digits):
    digit = np.asarray(Image.fromarray(digits[0, ..., 0].numpy()).resize((64, 64)).convert("RGB"))
    images = np.array([*map(Image.open, sorted(album[0].iterdir())), digit])
    table = Scanner().fit(images).table_
    for row, word in enumerate(["dark", "blurred", "noisy", "placeholder"]):
        assert "damaged" in table["findings"][row]
        assert word in table["reason"][row]
    assert "off_topic" in table["findings"][-1]
    assert sum(score > 1 for score in table["damaged"][4:-1]) <= 2


def test_a_folder_its_paths_and_its_array_agree_in_any_order(album, scanner):
    paths = sorted(album[0].iterdir())[::-1]
    for images in (paths, map(str, paths), np.array([*map(Image.open, paths)]) / 255):
        other = clone(scanner).fit(images)
        assert_allclose(other.outlier_scores_[::-1], scanner.outlier_scores_, atol=0.02)
    assert other.table_["path"][:2] == ["00", "01"]


def test_the_methods_agree_with_the_attributes(album, scanner):
    again = pickle.loads(pickle.dumps(scanner))
    assert scanner.outlier_mask_[: len(PLANTED)].all()
    assert again.scan(album[0]) == scanner.table_
    assert_array_equal(again.score_samples(album[0]), -scanner.outlier_scores_)
    assert_array_equal(again.predict(album[0]) == -1, scanner.outlier_mask_)
    assert_array_equal(clone(scanner).fit_predict(album[0]) == -1, scanner.outlier_mask_)
    assert again.explain(album[0])[:4] == scanner.table_["reason"][:4]
    assert again.score_samples([album[0] / "07.png"]) == pytest.approx(-scanner.outlier_scores_[7])
    assert_allclose(np.linalg.norm(scanner.embeddings_, axis=1), 1, atol=1e-5)


def test_new_images_are_judged_against_the_fitted_set(scanner):
    new = crops(10, seed=3)
    assert (scanner.predict(new) == -1).sum() <= 1
    assert (scanner.predict([spoiled(image, "dark") for image in new]) == -1).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_dark_is_normal_in_a_dark_set(scanner, seed):
    night = np.array([spoiled(image, "dark") for image in crops(40, seed=seed)])
    assert clone(scanner).set_params(checks="damaged").fit(night).outlier_mask_.sum() <= 2


def test_the_cut_moves_either_way_and_contamination_sets_it(album, scanner):
    for cut in (0.3, 2.0):
        moved = clone(scanner).set_params(cut=cut).fit(album[0])
        assert_array_equal(moved.outlier_mask_, scanner.outlier_scores_ > cut)
    for share in (0, 0.25):
        moved = clone(scanner).set_params(contamination=share).fit(album[0])
        assert moved.outlier_mask_.mean() == share
        assert_array_equal(moved.predict(album[0]) == -1, moved.outlier_mask_)


def test_copies_count_once(album, scanner):
    paths = sorted(album[0].iterdir())
    repeated = clone(scanner).fit(paths + paths[:1] * 100)
    assert_array_equal(repeated.outlier_scores_[:60], scanner.outlier_scores_)


def test_a_set_too_small_is_told_which_checks_were_skipped(scanner, tmp_path):
    with pytest.warns(UserWarning, match="Skipped the check .* needs 20 different images"):
        small = clone(scanner).fit(np.repeat(crops(5), 10, 0))
    assert list(small.skipped_) == ["damaged", "off_topic"]
    assert small.table_["off_topic"] == small.table_["damaged"] == [None] * 50
    assert small.table_["findings"] == ["", *["duplicate"] * 9] * 5
    with pytest.warns(UserWarning, match="there are 0"):
        assert clone(scanner).fit([tmp_path / "absent.png"]).table_["findings"] == ["unreadable"]


def test_unreadable_files_are_flagged_and_change_nothing_else(album, scanner, tmp_path):
    (half := tmp_path / "half.png").write_bytes((album[0] / "09.png").read_bytes()[:2000])
    other = clone(scanner).fit([half, tmp_path, *sorted(album[0].iterdir())])
    assert_array_equal(other.outlier_scores_, [np.inf, np.inf, *scanner.outlier_scores_])
    assert "truncated" in other.table_["reason"][0]
    assert np.isnan(other.embeddings_[:2]).all()


@pytest.mark.parametrize(
    "parameters",
    [{"checks": "blurry"}, {"checks": []}, {"cut": 0}, {"cut": "1"}, {"contamination": 0.7}],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(RKMError, match=f"{next(iter(parameters))}=.* is not valid"):
        Scanner(**parameters).fit(crops(1))


def test_bad_input_is_named(scanner, tmp_path):
    for images, text in [([], "empty"), (tmp_path, "holds no image"), ("absent", "not exist")]:
        with pytest.raises(RKMError, match=text):
            clone(scanner).fit(images)
    with pytest.raises(RKMError, match="a class for each"):
        clone(scanner).fit(crops(3), [0, 1])
    with pytest.raises(NotFittedError):
        Scanner().predict(crops(1))
