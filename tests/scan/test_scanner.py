import pickle
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from rkm import Scanner
from rkm.scan import checks, fitted_checks
from rkm.scan.checks import damaged
from rkm.scan.checks.base import CheckResult
from rkm.scan.table import read_table
from rkm.utils.errors import RKMError
from tests.photos import PLANTED, corrupted, crops


@pytest.fixture(scope="module")
def scanner(album, tiny_backbone):
    return Scanner(backbone=tiny_backbone).fit(album[0])


def test_the_default_network_finds_and_names_damage_and_an_off_topic_image(
    album, digits, monkeypatch
):
    monkeypatch.setattr(damaged, "SETTINGS", damaged.Settings(n_corrupted=3, n_harmless=12))
    digit = np.asarray(Image.fromarray(digits[0, ..., 0].numpy()).resize((64, 64)).convert("RGB"))
    images = np.array([*map(Image.open, sorted(album[0].iterdir())), digit])
    table = Scanner().fit(images).table_
    for row, word in enumerate(["dark", "blurred", "noisy", "placeholder"]):
        assert "damaged" in table["findings"][row]
        assert word in table["reason"][row]
    assert "off_topic" in table["findings"][-1]
    assert sum(score > 1 for score in table["damaged"][4:-1]) <= 2


def test_a_folder_its_paths_and_its_array_agree_in_any_order(album, scanner, few_corruptions):
    expected = clone(scanner).fit(album[0]).outlier_scores_
    paths = sorted(album[0].iterdir())[::-1]
    for images in (paths, map(str, paths), np.array([*map(Image.open, paths)]) / 255):
        other = clone(scanner).fit(images)
        assert_allclose(other.outlier_scores_[::-1], expected, atol=0.02)
    assert other.table_["path"][:2] == ["00", "01"]


def test_tensors_pillow_images_and_data_sets_are_scanned_as_their_files_are(album, tiny_backbone):
    def scores(images):
        return Scanner("off_topic", backbone=tiny_backbone).fit(images).outlier_scores_

    images = [*map(Image.open, sorted(album[0].iterdir()))]
    tensor = torch.from_numpy(np.array(images)).permute(0, 3, 1, 2)
    for source in (images, tensor, TensorDataset(tensor / 255), ImageFolder(album[0].parent)):
        assert_allclose(scores(source), scores(album[0]), atol=0.02)


def test_pillow_images_keep_their_own_sizes(tiny_backbone):
    images = [*map(Image.fromarray, crops(8))]
    images[3] = images[3].resize((12, 10))
    table = Scanner("odd_size", backbone=tiny_backbone).fit(images).table_
    assert table["findings"] == ["", "", "", "odd_size", "", "", "", ""]
    assert (table["width"][3], table["height"][3]) == (12, 10)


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


def test_new_images_are_scored_against_the_fitted_set(scanner):
    new = crops(10, seed=4)
    assert (scanner.predict(new) == -1).sum() <= 1
    assert (scanner.predict([corrupted(image, "dark") for image in new]) == -1).all()


def test_learning_from_another_set_equals_fitting_to_it(album, scanner):
    new = crops(10, seed=3)
    other = clone(scanner).fit(new, learn_from=album[0])
    assert other.table_ == other.scan(new)
    alone = scanner.scan(new)  # This seeks no copies in the album.
    for name in ("damaged", "off_topic", "odd_size"):
        assert other.table_[name] == alone[name]
    assert (other.n_distinct_, len(other.embeddings_)) == (60, 10)
    other.set_params(checks="off_topic", contamination=0.2)
    assert other.fit(new, learn_from=album[0]).outlier_mask_.sum() == 2
    assert len(other.fit(album[0]).embeddings_) == 60


def test_a_table_of_labels_names_rows_or_listed_files(album, tiny_backbone, tmp_path):
    table = tmp_path / "labels.csv"
    paths = sorted(album[0].iterdir())[:3]
    for images, names in ((crops(3), ["2", "0"]), (paths, ["02.png", "00.png"])):
        table.write_text("path,label\n{},rose\n{},tulip\n".format(*names))
        with pytest.warns(UserWarning, match="no label for 1 image"):
            scanner = Scanner("duplicate", backbone=tiny_backbone).fit(images, table)
        assert scanner.table_["label"] == ["tulip", "", "rose"]


def test_heat_maps_of_listed_files_stay_in_their_folder(album, scanner, tmp_path):
    paths = sorted(album[0].iterdir())[:20]
    with pytest.raises(RKMError, match="no heat maps"):
        scanner.write_heat_maps(album[0], tmp_path)
    other = clone(scanner).set_params(checks="defect").fit(paths)
    with pytest.raises(RKMError, match="not the images"):
        other.write_heat_maps(paths[::-1], tmp_path / "heat")
    with pytest.raises(RKMError, match="heat_maps is not valid"):
        other.write_table(tmp_path / "scan.csv", tmp_path / "heat")
    files = other.write_heat_maps(paths, tmp_path / "heat")
    assert files == [tmp_path / "heat" / f"{path.name}.png" for path in paths]
    other.write_table(tmp_path / "scan.csv", files)
    assert {tmp_path / cell for cell in read_table(tmp_path / "scan.csv").heat_maps} == set(files)


@dataclass(frozen=True)
class Wide:
    MIN_IMAGES = 2

    median: np.ndarray

    @classmethod
    def fit(cls, scanned):
        return cls(np.median(scanned.distinct_features().sizes[:, 0]))

    def score(self, scanned, others):
        scores = scanned.features.sizes[:, 0] / self.median - 1
        words = np.full(len(scores), "very wide")
        return CheckResult(scores, words, {"advice": np.full(len(scores), "crop it")})


def test_a_new_check_needs_only_its_module_and_its_registration(tiny_backbone, monkeypatch):
    monkeypatch.setitem(sys.modules, "rkm.scan.checks.wide", SimpleNamespace(Wide=Wide))
    monkeypatch.setitem(checks.CHECK_CLASSES, "wide", "Wide")
    for module in (checks, fitted_checks):  # They read the register when they were imported.
        monkeypatch.setattr(module, "CHECK_NAMES", tuple(checks.CHECK_CLASSES))
    images = [*map(Image.fromarray, crops(3))]
    images[1] = images[1].resize((192, 64))
    scanner = Scanner("wide", backbone=tiny_backbone).fit(images)
    assert scanner.table_["wide"] == [0, 2, 0]
    assert scanner.table_["advice"] == ["", "crop it", ""]
    assert "very wide (1)" in scanner.summary()


@pytest.mark.usefixtures("few_corruptions")
def test_dark_is_normal_in_a_dark_set(scanner):
    night = np.array([corrupted(image, "dark") for image in crops(40)])
    assert clone(scanner).set_params(checks="damaged").fit(night).outlier_mask_.sum() <= 2


def test_the_threshold_moves_either_way_and_contamination_sets_it(album, scanner):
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
    assert list(small.skipped_) == ["damaged", "low_quality", "off_topic"]
    assert small.table_["off_topic"] == small.table_["damaged"] == [None] * 50
    assert small.table_["findings"] == ["", *["duplicate"] * 9] * 5
    with pytest.warns(UserWarning, match="there are 0"):
        assert clone(scanner).fit([tmp_path / "absent.png"]).table_["findings"] == ["unreadable"]


def test_unreadable_files_are_flagged_and_change_nothing_else(album, scanner, tmp_path):
    half = tmp_path / "half.png"
    half.write_bytes((album[0] / "09.png").read_bytes()[:2000])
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
