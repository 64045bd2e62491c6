"""`decisions_for` finds the reviews of a set, however the set is given and wherever it lies."""

import shutil

import numpy as np
import pytest

from rkm.io.decisions import decisions_for
from rkm.io.decisions.finding import record_review
from rkm.io.decisions.table import REJECTED, Decision
from rkm.io.names import Index
from rkm.io.sources import as_image_set
from rkm.review.store import DecisionStore
from rkm.utils.errors import RKMError
from tests.reviews import digest, write_scanned_set

DECIDED = {"cat/01.png": "reject", "dog/dark.png": "keep"}


def review(images, file, changes):
    DecisionStore(file, Index(images)).change(changes.copy)
    record_review(images, file)


@pytest.fixture
def reviewed(tmp_path, monkeypatch):
    """Return a reviewed set whose decisions lie in a folder that nothing else would look in."""
    scanned = write_scanned_set(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path / "maps")
    scanned.decisions = tmp_path / "reviews/first.csv"
    changes = {"cat/01.png": REJECTED, "dog/dark.png": Decision("keep", "")}
    review(scanned.images, scanned.decisions, changes)
    return scanned


def decided(source, given=None):
    images = as_image_set(source)
    words = decisions_for(images, given).words
    return {name: word for name, word in zip(images.names, words, strict=True) if word}


def test_a_review_is_found_and_named_without_reading_an_image_again(reviewed, monkeypatch):
    images = as_image_set(reviewed.images)
    monkeypatch.delattr("rkm.io.names.file_hash")
    monkeypatch.delattr("rkm.io.names.list_files")
    assert decided(images) == DECIDED
    found = decisions_for(images)
    assert "first.csv: 1 kept, 1 rejected" in found.describe()
    assert list(found.files) == [reviewed.decisions]
    assert np.array(images.names)[found.rejected].tolist() == ["cat/01.png"]
    assert np.array(images.names)[found.kept].tolist() == ["dog/dark.png"]


def test_it_holds_for_a_part_of_the_set_a_folder_above_and_after_a_move(reviewed, tmp_path):
    assert decided(reviewed.images / "cat") == {"01.png": "reject"}
    above = {f"{reviewed.images.name}/{name}": word for name, word in DECIDED.items()}
    assert decided(tmp_path) == above
    moved = reviewed.images.rename(tmp_path / "moved")
    (moved / "cat").rename(moved / "puss")
    assert decided(moved) == {"puss/01.png": "reject", "dog/dark.png": "keep"}


def test_it_holds_for_a_list_of_paths_but_not_for_a_copy_in_it(reviewed, tmp_path):
    rejected, kept = reviewed.images / "cat/01.png", reviewed.images / "dog/dark.png"
    copy = shutil.copy(rejected, reviewed.images / "dog/again.png")
    outside = shutil.copy(rejected, tmp_path / "outside.png")
    assert decided([kept, copy]) == {str(kept): "keep"}
    assert decided([outside, rejected]) == {str(rejected): "reject"}
    assert decisions_for(as_image_set([rejected, kept, rejected])).rejected.tolist() == [1, 0, 1]
    relative = f"../{reviewed.images.name}/cat/01.png"
    assert decided([relative]) == {relative: "reject"}


def test_an_array_in_memory_takes_the_file_of_its_review_if_that_is_named(reviewed, tmp_path):
    array = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), np.uint8)
    np.save(tmp_path / "set.npy", array)
    review(tmp_path / "set.npy", tmp_path / "rows.csv", {as_image_set(array).names[1]: REJECTED})
    assert decisions_for(as_image_set(tmp_path / "set.npy")).rejected.tolist() == [0, 1, 0, 0, 0]
    reordered = as_image_set(array[::-1])
    assert decisions_for(reordered, str(tmp_path / "rows.csv")).rejected.tolist() == [0, 0, 0, 1, 0]
    assert not decisions_for(reordered).describe()


def test_a_rejection_in_any_review_holds_unless_a_file_is_given(reviewed, tmp_path):
    second = tmp_path / "decisions.csv"  # Release 1.0 left neither a record nor hashes.
    second.write_text("path,decision,label\ncat/01.png,keep,\ncat/02.png,reject,\n")
    assert decided(reviewed.images) == DECIDED | {"cat/02.png": "reject"}
    assert decided(reviewed.images, second) == {"cat/01.png": "keep", "cat/02.png": "reject"}


def test_a_list_or_an_empty_file_replaces_the_reviews(reviewed, tmp_path):
    images = as_image_set(reviewed.images)
    (tmp_path / "empty.csv").touch()
    for nothing in ([], [None] * len(images), np.full(len(images), ""), tmp_path / "empty.csv"):
        assert decided(images, nothing) == {}
    assert decided(images, ["keep"] + [""] * (len(images) - 1)) == {images.names[0]: "keep"}
    for wrong in (["keep"], ["yes"] * len(images), [["keep"]] * len(images), 1):
        with pytest.raises(RKMError, match=f"for each of the {len(images)} images"):
            decisions_for(images, wrong)


def test_another_set_with_the_same_names_gets_none(reviewed, tmp_path):
    other = shutil.copytree(reviewed.images, tmp_path / "other")
    (other / "cat/01.png").write_bytes(b"another")
    row = f"cat/01.png,reject,,{digest(reviewed.images / 'cat/01.png')}"
    (tmp_path / "decisions.csv").write_text(f"path,decision,label,hash\n{row}\n")
    assert "no review of these images" in decisions_for(as_image_set(other)).describe()
    # Rows without a hash belong to the set that the scan's table beside them describes.
    (tmp_path / "decisions.csv").write_text("path,decision\ncat/01.png,reject\n")
    assert decided(other) == {}
