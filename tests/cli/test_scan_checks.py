"""The scan's checks for copies, labels, sizes and defects, from the command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from diskcache import Cache
from PIL import Image, ImageOps

from rkm import RobustGenRKM, Scanner
from tests.photos import plates, tilted_crops
from tests.processes import start_job


def table(path="scan.csv"):
    return pd.read_csv(path, keep_default_na=False, dtype=str).set_index("path")


def having(finding):
    return set(table().findings.loc[lambda each: each.str.contains(finding)].index)


@pytest.fixture
def scan(rkm, tiny_backbone, few_corruptions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *given, **more: rkm("scan", *given, "--backbone", tiny_backbone, **more)


@pytest.fixture
def classes(tmp_path):
    """Two classes that any network tells apart, in two splits."""
    for label, tint in (("red", (1, 0.5, 0.4)), ("=blue", (0.4, 0.5, 1))):
        for row, image in enumerate(tilted_crops(24, seed=len(label))):
            path = tmp_path / "set" / ("train" if row < 20 else "test") / label / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((image * tint).astype(np.uint8)).save(path)
    return tmp_path / "set"


def test_copies_are_grouped_under_the_best_and_leaks_and_conflicts_named(scan, classes):
    red = classes / "train/red"
    shutil.copy(red / "1.png", red / "1 (copy).png")
    ImageOps.scale(Image.open(red / "1.png"), 0.8).save(red / "0small.png")
    shutil.copy(red / "2.png", classes / "test/red/leaked.png")
    shutil.copy(red / "3.png", classes / "train/=blue/3x.png")
    result, found = scan(classes), table()
    assert found.duplicate_of[found.duplicate_of != ""].to_dict() == {
        "train/red/1 (copy).png": "train/red/1.png",
        "train/red/0small.png": "train/red/1.png",
        "train/red/2.png": "test/red/leaked.png",
        "train/=blue/3x.png": "train/red/3.png",
    }
    assert having("duplicate") == set(found.index[found.duplicate_of != ""])
    assert having("leak") == {"train/red/2.png"}
    assert having("conflict") == having("wrong_label") == {"train/=blue/3x.png"}
    assert "smaller copy of train/red/1.png" in found.reason["train/red/0small.png"]
    assert "leak           1" in result.stdout


def test_a_large_group_is_one_group():
    images = tilted_crops(30)
    gains = np.linspace(0.8, 1, 12)[:, None, None, None]
    copies = np.concatenate([images[:1] * gains, images[:1, :, ::-1] * gains]).astype(np.uint8)
    kept = Scanner("duplicate").fit(np.concatenate([copies, images[1:]])).table_["duplicate_of"]
    assert len(set(kept[:24]) - {""}) == kept[:24].count("") == 1
    assert not any(kept[24:])


def test_images_alike_by_nature_are_no_copies(tiny_backbone, mnist):
    for images in (
        plates(230, 180, 128, 40),
        plates(30, 160, 32, 40),
        mnist[0][mnist[1] == 1][:150],
    ):
        assert not Scanner("duplicate", backbone=tiny_backbone).fit(images).outlier_mask_.any()


def test_labels_come_from_folders_or_a_table_and_stay_text(scan, classes):
    (classes / "test/=blue/22.png").rename(classes / "test/red/stray.png")
    scan(classes, "--checks", "wrong_label")
    by_folders = table()
    assert having("wrong_label") == {"test/red/stray.png"}
    assert by_folders.suggested_label.value_counts().to_dict() == {"": 47, "./=blue": 1}
    Path("flat").mkdir()
    for row, path in enumerate(by_folders.index):
        shutil.copy(classes / path, f"flat/{row}.png")
    rows = {"path": [f"{row}.png" for row in range(48)], "label": by_folders.label.to_numpy()}
    pd.DataFrame(rows)[:-1].to_csv("labels.csv", sep=";", encoding="utf-16")
    assert "no label for 1 image" in scan("flat", "--labels", "labels.csv").stderr
    assert having("wrong_label") == {"0.png"}
    for options, text in [
        (("--labels", "labels.csv", "--no-classes"), "Give one of them"),
        (("--labels", "labels.csv", "-o", "labels.csv"), "is an input"),
        (("--labels", "absent.csv"), "is no file"),
    ]:
        assert text in scan("flat", *options, succeeds=False).stderr


def test_a_scanner_remembers_the_labels_that_it_was_given(classes, tiny_backbone):
    paths = sorted(classes.rglob("*.png"))
    images, labels = np.array([*map(Image.open, paths)]), [path.parent.name for path in paths]
    labels[0] = "red"
    scanner = Scanner("wrong_label", backbone=tiny_backbone).fit(images, labels)
    assert np.flatnonzero(scanner.predict(images) == -1).tolist() == [0]
    assert scanner.scan(images, labels) == scanner.table_


def test_folders_that_are_no_classes_are_said_to_be_so(scan, album):
    for row, path in enumerate(sorted(album[0].iterdir())):
        Path("set", f"card{row % 3}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"set/card{row % 3}")
    assert "wrong_label skipped: the labels are unpredictable" in scan("set").stdout
    assert set(table().wrong_label) == {""}


def test_defects_are_found_and_painted_where_they_lie(rkm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = plates(150, 90, 224, 24)[2:]
    np.save("plates.npy", images)
    rkm("scan", "plates.npy", "--checks", "odd_size", "--heat-maps", "out/heat", "-o", "out/t.csv")
    found = table("out/t.csv")
    assert (found.index[0], found.findings.iloc[0]) == ("00", "defect")
    assert float(found.defect.iloc[0]) > 3 * float(found.defect.iloc[1])
    with Image.open(Path("out", found.heat_map.iloc[0])) as painted:
        assert painted.info["rkm heat map"] == found.hash.iloc[0]
        red = np.asarray(painted, float) @ (1, 0, -1)
    scratch = images[0] < np.median(images, 0) - 40
    assert red[scratch].mean() > 5 * red[120:].mean() + 20


def test_heat_maps_replace_only_heat_maps(scan, album):
    for _ in range(2):
        scan(album[0], "--checks", "defect", "--heat-maps", "heat")
    shutil.copy(album[0] / "07.png", "heat/07.png.png")
    assert "no heat map" in scan(album[0], "--heat-maps", "heat", succeeds=False).stderr
    assert "lies within" in scan(album[0], "--heat-maps", album[0] / "h", succeeds=False).stderr


def test_two_processes_share_the_files_and_write_the_table_of_one(
    rkm, classes, tiny_backbone, tmp_path, monkeypatch
):
    ImageOps.scale(Image.open(classes / "train/red/1.png"), 0.8).save(classes / "test/red/x.png")
    (classes / "half.png").write_bytes((classes / "train/red/2.png").read_bytes()[:2000])
    checks = "damaged,off_topic,duplicate,wrong_label,odd_size,defect"
    arguments = ["scan", classes, "--checks", checks, "--backbone", tiny_backbone]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    alone = rkm(*arguments, "-o", "one.csv").stdout
    own_caches = [{"XDG_CACHE_HOME": str(tmp_path / f"cache{rank}")} for rank in (0, 1)]
    workers = start_job([["-m", "rkm", *arguments, "-o", "two.csv"]] * 2, own_caches)
    first, second = (worker.finish() for worker in workers)
    assert Path("one.csv").read_bytes() == Path("two.csv").read_bytes()
    assert first.endswith(alone.replace("one.csv", "two.csv"))
    assert second == ""
    assert "leak" in alone
    whole, *parts = (len(Cache(tmp_path / f"cache{rank}/rkm/features")) for rank in ("", 0, 1))
    assert max(parts) < 0.7 * whole


def test_fit_counts_copies_once_and_obeys_decisions(rkm, album, tiny_backbone, tmp_path):
    folder = shutil.copytree(album[0], tmp_path / "set")
    ImageOps.crop(Image.open(folder / "20.png"), 2).save(folder / "small.png")
    words = tmp_path / "words.csv"
    words.write_text("path,decision\n00.png,keep\n30.png,Reject\n")
    options = "--size", 16, "--epochs", 2, "--n-components", 4, "--backbone", tiny_backbone
    result = rkm("fit", folder, *options, "--decisions", words, "-o", tmp_path / "model")
    assert "1 kept, 1 rejected" in result.stdout
    assert "Each group counts once" in result.stdout
    model = RobustGenRKM.load(tmp_path / "model")
    assert model.outlier_mask_[[0, 20, 30, 60]].tolist() == [True, False, False, False]
    assert model.weights_[[0, 20, 30, 60]].round().tolist() == [1, 1, 0, 0]
