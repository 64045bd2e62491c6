import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rkm import export_clean_set
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone
from rkm.scan.checks.duplicate import Duplicate
from rkm.scan.duplicates.look_alikes import ONE_SEQUENCE
from rkm.scan.result import ScanResult
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import write_table

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (60, 16, 16, 3), np.uint8)  # No two of these are copies.
SCENES, SHOTS = RNG.normal(size=(2, 60, 200))


@pytest.fixture(scope="module")
def backbone(tiny_backbone):
    return Backbone(tiny_backbone, torch.device("cpu"))


def scanned(images, embeddings, backbone):
    """Return the result of the check on images with made-up embeddings."""
    real = ScannedSet.of(as_image_set(images), backbone)
    features = real.features._replace(embeddings=embeddings.astype(np.float16))
    made_up = ScannedSet(real.images, backbone, real.rows, features)
    return ScanResult(made_up, {"duplicate": Duplicate().score(made_up, {})})


def similar_groups(result):
    return result.table(["duplicate"], 1.0)["similar_group"]


@settings(max_examples=5)
@given(order=st.permutations(range(12)))
def test_bursts_and_copies_share_a_group_in_any_order(backbone, order):
    rows, scenes = np.r_[:11, 10], np.r_[0, 0, 0, 1, 1, 2:8, 7]
    embeddings = SCENES[scenes] + 0.3 * SHOTS[rows]
    result = scanned(PIXELS[rows], embeddings, backbone)
    groups = np.array(similar_groups(result))
    assert [np.flatnonzero(groups == groups[row]).tolist() for row in (0, 3, 10)] == [
        [0, 1, 2],
        [3, 4],
        [10, 11],
    ]
    assert groups[5:10].tolist() == [None] * 5
    assert (result.scores() > 1).sum() == 1
    shuffled = scanned(PIXELS[rows[order]], embeddings[order], backbone)
    assert similar_groups(shuffled) == groups[order].tolist()


def test_a_set_that_is_alike_by_nature_has_no_groups(backbone):
    assert set(similar_groups(scanned(PIXELS, SCENES[0] + 0.1 * SHOTS, backbone))) == {None}


def test_two_videos_are_two_groups_and_a_single_one_is_reported(backbone):
    walks = 0.05 * SHOTS.cumsum(0)
    groups = similar_groups(scanned(PIXELS, SCENES[np.arange(60) // 30] + walks, backbone))
    assert [len(set(part)) for part in (groups[:30], groups[30:], groups)] == [1, 1, 2]
    single = scanned(PIXELS, SCENES[0] + walks, backbone)
    assert set(similar_groups(single)) == {None}
    assert single.notes() == {"duplicate": ONE_SEQUENCE}


def test_a_small_class_that_is_alike_by_nature_is_no_leak(tmp_path, backbone):
    for row, pixels in enumerate(PIXELS[:48]):
        folder = tmp_path / f"part{row // 16}" / ("test" if row % 16 < 4 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{row:02}.png")
    result = scanned(tmp_path, SCENES[np.arange(48) // 16] + 0.1 * SHOTS[:48], backbone)
    assert not result.scores().any()


def test_look_alikes_leak_from_the_earlier_split_and_the_export_drops_them(tmp_path, backbone):
    files = {  # Each has a row of the pixels, and a scene.
        "test/a.png": (0, 0),
        "test/b.png": (1, 1),
        "test/c.png": (2, 2),
        "train/a.png": (3, 0),
        "train/a2.png": (3, 0),
        "train/c.png": (2, 2),
        "train/d.png": (4, 3),
        "train/d2.png": (5, 3),
        "val/b.png": (6, 1),
    }
    for name, (row, _) in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[row]).save(tmp_path / "set" / name)
    rows, scenes = np.array(list(files.values())).T
    result = scanned(tmp_path / "set", SCENES[scenes] + 0.3 * SHOTS[rows], backbone)
    table = result.table(["duplicate"], 1.0)
    found = zip(table["findings"], table["duplicate_of"], table["reason"], strict=True)
    leak = "look-alike of test/{}.png, a leak between splits"
    assert {name: cells for name, cells in zip(files, found, strict=True) if any(cells)} == {
        "train/a.png": ("leak", "", leak.format("a")),
        "train/a2.png": (
            "duplicate leak",
            "train/a.png",
            f"exact copy of train/a.png; {leak.format('a')}",
        ),
        "train/c.png": (
            "duplicate leak",
            "test/c.png",
            "exact copy of test/c.png, a leak between splits",
        ),
        "val/b.png": ("leak", "", leak.format("b")),
    }
    assert table["flagged"] == (result.scores() > 1).tolist()
    assert "  leak             2  look-alike" in result.summary(1.0, {})

    write_table(tmp_path / "scan.csv", table, range(len(files)))
    clean = {"test/a.png", "test/b.png", "test/c.png", "train/d.png", "train/d2.png"}
    for exclude, further in (
        (None, set()),
        (["leak"], set()),
        (["duplicate"], {"train/a.png", "val/b.png"}),
    ):
        paths = tmp_path / "set", tmp_path / "scan.csv", tmp_path / "clean"
        assert set(export_clean_set(*paths, exclude=exclude).exported) == clean | further
