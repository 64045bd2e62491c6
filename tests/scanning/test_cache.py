import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from rkm import Scanner
from rkm.images.damage import DAMAGES
from rkm.networks.backbone import Backbone
from rkm.runtime.errors import RKMError
from rkm.scanning import cache, extracting
from rkm.scanning.learning import LESSONS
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


def test_only_new_content_is_computed_again(album, tiny_backbone, passes, tmp_path):
    folder = shutil.copytree(album[0], tmp_path / "photos")
    first = scores(folder, tiny_backbone, None)
    assert sum(passes) == 60
    assert len(passes) > 60 + LESSONS * len(DAMAGES)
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
    monkeypatch.setattr(extracting, "PREPROCESSING", "other")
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


def test_a_damaged_cache_stops_no_scan(tiny_backbone, passes):
    expected = scores(crops(20), tiny_backbone)
    for path in cache.folder().iterdir():
        path.write_bytes(b"not a database" * 100)
    with pytest.warns(UserWarning, match="rkm cache --clear"):
        assert scores(crops(20), tiny_backbone) == pytest.approx(expected, abs=0.01)
