import unicodedata

import numpy as np
import pytest

from rkm.experiments.datasets.folder import known_bad
from rkm.utils.errors import RKMError

DECOMPOSED = unicodedata.normalize("NFD", "roses/café.jpg")
FILES = ["roses/1.jpg", "roses/A.jpg", "roses/a.jpg", " odd.jpg", "odd.jpg", DECOMPOSED]


@pytest.fixture
def listing(tmp_path):
    for name in [*(f"train/{name}" for name in FILES), "test/9.jpg", "test/odd.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    np.save(tmp_path / "rows.npy", np.zeros((120, 8, 8), np.uint8))

    def read(*cells, images="train", part="images"):
        rows = "".join(f'"{cell.format(tmp_path)}"\n' for cell in cells)
        (tmp_path / "bad.csv").write_text(f"path\n{rows}", encoding="utf-8")
        return getattr(known_bad(tmp_path / "bad.csv", tmp_path / images, tmp_path / "test"), part)

    return read


@pytest.mark.parametrize(
    "cell",
    ["./roses/1.jpg", r"roses\1.jpg", r".\Roses\1.JPG", " roses/1.jpg\xa0", "{}/train/roses/1.jpg"],
)
def test_every_spelling_of_a_name(listing, cell):
    assert listing(cell, cell) == {"roses/1.jpg"}


@pytest.mark.parametrize("name", FILES)
def test_an_exact_name_means_that_file_alone(listing, name):
    assert listing(name) == listing(f"./{name}") == {name}


def test_accents_are_matched_however_they_are_composed(listing):
    assert listing("roses/café.jpg") == {DECOMPOSED}


def test_an_arrays_rows_go_by_their_numbers(listing):
    assert listing("0", "7", "012", "119.0", images="rows.npy") == {"000", "007", "012", "119"}
    with pytest.raises(RKMError, match="'120'"):
        listing("120", images="rows.npy")


@pytest.mark.parametrize("cell", ["9.jpg", "../test/9.jpg", "{}/test/9.jpg"])
def test_test_files_are_listed_apart(listing, cell):
    assert listing(cell, part="test_images") == {"9.jpg"}
    assert listing(cell) == listing() == set()


def test_a_name_in_both_sets_means_the_training_image(listing):
    assert listing("odd.jpg", part="test_images") == listing("../test/odd.jpg") == set()
    assert listing("../test/odd.jpg", part="test_images") == {"odd.jpg"}


def test_a_name_that_fits_no_file_or_two_is_shown(listing):
    with pytest.raises(RKMError, match=r"2 names .* '1\.jpg' \(line 3\), 'x' .* 'roses/1\.jpg'"):
        listing("odd.jpg", "1.jpg", "x")
    with pytest.raises(RKMError, match=r"'ROSES/a\.jpg' in line 2 .* could be"):
        listing("ROSES/a.jpg")
