import shutil
import sqlite3
from contextlib import closing

import diskcache
import numpy as np
import pytest
import torch
from PIL import Image

from rkm import Scanner
from rkm.corruptions import CORRUPTIONS
from rkm.scan import cache, features
from rkm.scan.backbone import Backbone
from rkm.utils.errors import RKMError
from tests.photos import crops


@pytest.fixture
def passes(monkeypatch, tmp_path):
    """From an empty cache: for each image through the network, whether it went all the way."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    seen, call = [], Backbone.__call__

    def counted(backbone, images, whole=True):
        seen.extend([whole] * len(images))
        return call(backbone, images, whole)

    monkeypatch.setattr(Backbone, "__call__", counted)
    return seen


def scores(images, backbone, checks="off_topic"):
    return Scanner(checks, backbone=backbone, precision="float32").fit(images).outlier_scores_


def test_only_new_content_is_computed_again(
    album, tiny_backbone, passes, few_corruptions, tmp_path
):
    folder = shutil.copytree(album[0], tmp_path / "photos")
    first = scores(folder, tiny_backbone, None)
    assert sum(passes) == 60
    assert len(passes) > 60 + len(CORRUPTIONS.photos)
    passes.clear()
    (folder / "59.png").rename(folder / "renamed.png")
    assert np.array_equal(scores(folder, tiny_backbone, None), first)
    assert passes == []
    Image.fromarray(crops(1, seed=7)[0]).save(folder / "30.png")
    scores(folder, tiny_backbone, None)
    assert sum(passes) == 1
    assert len(passes) < 25


def test_an_interrupted_scan_goes_on(tiny_backbone, passes, monkeypatch):
    images, put = crops(40), cache.FeatureCache.put

    def failing(store, key, value):
        if len(passes) > 20:
            raise MemoryError
        put(store, key, value)

    with monkeypatch.context() as patch:
        patch.setattr(cache.FeatureCache, "put", failing)
        with pytest.raises(MemoryError):
            scores(images, tiny_backbone)
    passes.clear()
    threads, resumed = torch.get_num_threads(), scores(images, tiny_backbone)
    assert 20 <= len(passes) < 30
    assert torch.get_num_threads() == threads
    cache.clear()
    assert scores(images, tiny_backbone) == pytest.approx(resumed, abs=0.01)


def test_another_network_or_preprocessing_has_other_keys(
    tiny_backbone, passes, monkeypatch, tmp_path
):
    images, other = crops(20), shutil.copytree(tiny_backbone, tmp_path / "other")
    for backbone in (tiny_backbone, other):
        scores(images, backbone)
    assert len(passes) == 20
    (other / "preprocessor_config.json").write_text('{"image_mean": [0, 0, 0]}')
    scores(images, other)
    monkeypatch.setattr(features, "PREPROCESSING", "other")
    scores(images, other)
    assert len(passes) == 60


def test_the_cache_keeps_to_its_limit(passes, monkeypatch):
    monkeypatch.setenv("RKM_CACHE_GB", "0.001")
    store = cache.FeatureCache()
    for number in range(2000):
        store.put(str(number), bytes(2000))
    assert (store.get("0"), store.get("1999")) == (None, bytes(2000))
    store.close()
    assert cache.size() < 1.2e6


@pytest.mark.parametrize("value", ["-1", "lots", "nan", "inf"])
def test_a_bad_limit_is_named(monkeypatch, value):
    monkeypatch.setenv("RKM_CACHE_GB", value)
    with pytest.raises(RKMError, match=f"RKM_CACHE_GB={value}"):
        cache.limit()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-20_000] + b"\xff" * 20_000,
    ],
    ids=["replaced", "truncated", "overwritten"],
)
def test_a_damaged_database_is_an_error_whose_remedy_works(tiny_backbone, passes, damage):
    expected = scores(crops(20), tiny_backbone)
    database = cache.folder() / "cache.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    data = database.read_bytes()
    cache.clear()
    cache.folder().mkdir()
    database.write_bytes(damage(data))
    with pytest.raises(RKMError, match="rkm cache --clear"):
        scores(crops(20), tiny_backbone)
    Scanner.clear_cache()
    assert np.array_equal(scores(crops(20), tiny_backbone), expected)


@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-2], lambda x: b"", lambda x: x[:-1] + bytes([x[-1] ^ 64]), lambda x: "text"],
    ids=["truncated", "emptied", "one bit", "no bytes"],
)
def test_a_damaged_value_is_computed_again(tiny_backbone, passes, damage):
    images = crops(20)
    images[1] = images[0, :, ::-1]
    expected = scores(images, tiny_backbone, "off_topic,duplicate")
    with diskcache.Cache(cache.folder()) as store:
        for key in list(store):
            store[key] = damage(store[key])
    for count in (20, 0):
        passes.clear()
        assert np.array_equal(scores(images, tiny_backbone, "off_topic,duplicate"), expected)
        assert len(passes) == count


def test_a_cache_that_cannot_be_made_is_an_error_whose_remedy_works(
    tiny_backbone, passes, tmp_path, monkeypatch
):
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(RKMError, match="RKM_CACHE_GB=0"):
        scores(crops(20), tiny_backbone)
    monkeypatch.setenv("RKM_CACHE_GB", "0")
    assert np.isfinite(scores(crops(20), tiny_backbone)).all()


def test_a_disk_that_fills_during_the_scan_is_named(tiny_backbone, passes, monkeypatch):
    def full(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(diskcache.Cache, "set", full)
    with pytest.raises(RKMError, match=r"disk is full.*XDG_CACHE_HOME"):
        scores(crops(20), tiny_backbone)


def test_a_check_of_sizes_neither_fetches_nor_runs_the_network(tiny_backbone, passes):
    images = [Image.fromarray(image) for image in crops(9)]
    images[0] = images[0].resize((8, 8))
    scanner = Scanner("odd_size", backbone="no such network").fit(images)
    assert scanner.outlier_mask_.tolist() == [True] + [False] * 8
    assert scanner.predict(images[:2]).tolist() == [-1, 1]
    scanner = Scanner("odd_size", backbone=tiny_backbone).fit(images)
    assert not passes
    expected = Scanner("duplicate", backbone=tiny_backbone).fit(images).embeddings_
    assert np.array_equal(scanner.embeddings_, expected)
