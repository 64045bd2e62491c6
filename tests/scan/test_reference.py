import os
import shutil
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from rkm import Scanner
from rkm.io import decoding, file_memory
from rkm.scan.cache import FeatureCache
from rkm.scan.fitted_checks import FittedChecks
from rkm.scan.scanned_set import ScannedSet

PIXELS = np.random.default_rng(1).integers(0, 256, (30, 16, 16, 3), np.uint8)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """A folder of BMP files, all of one length, which count as old enough to be remembered."""
    monkeypatch.setattr(file_memory, "SETTLED_NS", 0)
    for row, pixels in enumerate(PIXELS[:6]):
        (tmp_path / "train/a").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"train/a/{row}.bmp")
    return tmp_path / "train"


@pytest.fixture
def copies(tiny_backbone):
    def sources(rows, reference):
        scanner = Scanner("duplicate", backbone=tiny_backbone)
        return scanner.fit(PIXELS[rows], learn_from=reference).table_["duplicate_of"]

    return sources


@pytest.fixture
def opened(monkeypatch):
    """The image files that have been opened, for their header or for their pixels."""
    paths, reading = [], decoding.reading

    def spy(path):
        paths.append(path)
        return reading(path)

    monkeypatch.setattr(decoding, "reading", spy)
    return paths


@pytest.mark.usefixtures("few_corruptions")
def test_a_second_run_neither_reads_nor_fits_the_reference_and_gives_the_same(
    train, tiny_backbone, opened, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (train / "b").mkdir()
    for row, pixels in enumerate(PIXELS[6:22]):
        Image.fromarray(pixels // 4).save(train / f"b/{row}.png")
    Image.fromarray(PIXELS[22, ..., 0].astype(np.uint16) * 16).save(train / "a/deep.png")
    scanner = Scanner("damaged,off_topic,duplicate,wrong_label", backbone=tiny_backbone)
    batch, labels = PIXELS[[0, 25, 26]], ["a", "a", "b"]
    with pytest.warns(UserWarning, match="12-bit"):
        first = scanner.fit(batch, labels, learn_from=train).table_
    assert len(set(opened)) == 23
    assert first["duplicate_of"][0] == "reference://a/0.bmp"
    assert "wrong_label" in first["findings"][2]

    opened.clear()
    sizes, extract = [], ScannedSet.of
    monkeypatch.setattr(FittedChecks, "of", None)
    monkeypatch.setattr(ScannedSet, "of", lambda *x: sizes.append(len(x[0])) or extract(*x))
    with pytest.warns(UserWarning, match="12-bit"):
        assert scanner.fit(batch, labels, learn_from=train).table_ == first
    assert (opened, sizes) == ([], [3])


def test_a_changed_added_renamed_or_removed_file_is_noticed(train, copies):
    assert copies([0, 1, 2, 7, 8], train) == [*(f"reference://a/{n}.bmp" for n in "012"), "", ""]
    before = (train / "a/0.bmp").stat()
    Image.fromarray(PIXELS[7]).save(train / "a/0.bmp")
    os.utime(train / "a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (train / "a/0.bmp").stat().st_size == before.st_size
    assert copies([0, 7], train) == ["", "reference://a/0.bmp"]
    (train / "a/1.bmp").rename(train / "a/1b.bmp")
    assert copies([1], train) == ["reference://a/1b.bmp"]
    (train / "a/2.bmp").unlink()
    Image.fromarray(PIXELS[8]).save(train / "a/new.bmp")
    assert copies([2, 8], train) == ["", "reference://a/new.bmp"]


def test_a_file_that_was_just_written_is_read_again(train, copies, opened, monkeypatch):
    monkeypatch.setattr(file_memory, "SETTLED_NS", 3600 * 10**9)
    copies([9], train)
    opened.clear()
    copies([9], train)
    assert len(set(opened)) == 6


def test_a_moved_reference_is_not_fitted_again(train, copies, tmp_path, monkeypatch):
    copies([0], train)
    monkeypatch.setattr(FittedChecks, "of", None)
    assert copies([0], shutil.move(train, tmp_path / "moved")) == ["reference://a/0.bmp"]


def test_a_growing_reference_keeps_one_entry_and_none_is_needed(
    train, copies, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for row in (10, 11):
        Image.fromarray(PIXELS[row]).save(train / f"a/{row}.bmp")
        copies([0], train)
    with closing(FeatureCache()) as cache:
        assert sum(key.startswith("reference ") for key in cache._store) == 1
    monkeypatch.setenv("RKM_CACHE_GB", "0")
    assert copies([11], train) == ["reference://a/11.bmp"]
