import pickle
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from sklearn.datasets import load_sample_image

from rkm import Scanner, export_clean_set
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone
from rkm.scan.checks.duplicate import Duplicate
from rkm.scan.duplicates.reference import Reference, ReferenceIndex
from rkm.scan.duplicates.search import TO_THE_NOISE
from rkm.scan.result import ScanResult
from rkm.scan.scanned_set import ScannedSet
from rkm.scan.table import write_table
from rkm.utils.errors import RKMError
from tests.photos import plates

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (60, 16, 16, 3), np.uint8)  # No two of these are copies.
SCENES, SHOTS = RNG.normal(size=(2, 60, 200))


def save(folder, images):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(folder / name)
    return folder


def sources(table):
    pairs = zip(table["path"], table["duplicate_of"], strict=True)
    return {name: source for name, source in pairs if source}


@pytest.fixture(scope="module")
def gate(tiny_backbone):
    return lambda batch, reference: Scanner("duplicate", backbone=tiny_backbone).fit(
        batch, learn_from=reference
    )


@pytest.fixture(scope="module")
def with_embeddings(tiny_backbone):
    """Return the table of a batch against a reference, each given with made-up embeddings."""
    backbone = Backbone(tiny_backbone, torch.device("cpu"))

    def scanned(images, embeddings):
        real = ScannedSet.of(as_image_set(images), backbone)
        features = real.features._replace(embeddings=embeddings.astype(np.float16))
        return ScannedSet(real.images, backbone, real.rows, features)

    def table(batch, reference):
        new, old = scanned(*batch), scanned(*reference)
        check = Duplicate(Reference(old.images, old.images.labels(), ReferenceIndex.of(old)))
        return ScanResult(new, {"duplicate": check.score(new, {})}).table(["duplicate"], 1.0)

    return table


def test_the_newcomer_is_the_copy_however_good_and_no_export_holds_one(gate, tmp_path):
    china, flower = (Image.fromarray(load_sample_image(f"{x}.jpg")) for x in ("china", "flower"))
    tower, bloom = china.crop((40, 60, 300, 320)), flower.crop((200, 110, 460, 370))
    lake = china.crop((380, 160, 640, 420))
    train = {"a.png": PIXELS[0], "bloom.png": bloom, "tower.jpg": tower.reduce(2)}
    save(tmp_path / "train", train)
    week = {
        "a.png": lake,  # It has the name of the reference image that the next two are copies of.
        "b.png": PIXELS[0],
        "c.bmp": PIXELS[0],
        "edited.png": ImageEnhance.Color(flower.crop((212, 118, 472, 378))).enhance(0.4),
        "lake.png": lake.reduce(2),
        "larger.png": tower,
        "turned.png": ImageOps.mirror(bloom).rotate(90),
    }
    scanner = gate(save(tmp_path / "week", week), tmp_path / "train")
    assert sources(scanner.table_) == {
        "b.png": "reference://a.png",
        "c.bmp": "reference://a.png",
        "edited.png": "reference://bloom.png",
        "lake.png": "a.png",
        "larger.png": "reference://tower.jpg",
        "turned.png": "reference://bloom.png",
    }
    source = (tmp_path / "train/a.png").as_posix()
    assert scanner.table_["reason"][2] == f"exact copy of {source} in the reference set"
    assert scanner.table_["findings"][1:3] == ["duplicate leak"] * 2
    scanner.write_table(tmp_path / "scan.csv")
    paths = tmp_path / "week", tmp_path / "scan.csv", tmp_path / "clean"
    assert list(export_clean_set(*paths, exclude="duplicate").exported) == ["a.png"]


@settings(max_examples=6)
@given(*[st.lists(st.integers(0, 11), min_size=1, max_size=8)] * 2)
def test_in_arrays_a_row_is_a_copy_if_the_reference_or_an_earlier_row_equals_it(gate, new, old):
    expected = {
        str(row): f"reference://{old.index(image)}" if image in old else str(new.index(image))
        for row, image in enumerate(new)
        if image in old or image in new[:row]
    }
    assert sources(gate(PIXELS[new], PIXELS[old]).table_) == expected


def test_a_file_is_no_copy_of_itself_and_counts_for_the_smaller_set(gate, tmp_path):
    rows = {"new/a.png": 0, "new/b.png": 1, "old/long.png": 0, "old/c.png": 2, "old/d.png": 2}
    data = save(tmp_path / "data", {name: PIXELS[row] for name, row in rows.items()})
    (tmp_path / "link").symlink_to(data / "new")
    for batch in (data / "new", tmp_path / "link"):
        assert sources(gate(batch, data).table_) == {"a.png": "reference://old/long.png"}
    assert sources(gate([data / "new/b.png"], data).table_) == {}
    within = {"old/d.png": "old/c.png"}
    assert sources(gate(data, data).table_) == within | {"old/long.png": "new/a.png"}
    assert sources(gate(data, data / "old").table_) == within | {
        "new/a.png": "reference://long.png"
    }


def test_a_link_or_a_copied_folder_is_a_copy(gate, tmp_path):
    train = save(tmp_path / "train", {"a.png": PIXELS[0]})
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(train / "a.png")
    for batch in (tmp_path / "links", shutil.copytree(train, tmp_path / "again")):
        assert sources(gate(batch, train).table_) == {"a.png": "reference://a.png"}


def test_the_very_array_is_no_copy_of_itself_and_later_batches_are_sought_in_it(gate, tmp_path):
    old = PIXELS[:5] / 255
    np.save(tmp_path / "old.npy", PIXELS[:5])
    assert not gate(old, old).outlier_mask_.any()
    assert not gate(tmp_path / "old.npy", str(tmp_path / "old.npy")).outlier_mask_.any()
    assert gate(old.copy(), old).outlier_mask_.all()
    assert not sources(gate(PIXELS[9:10], old).scan(old))
    later = pickle.loads(pickle.dumps(gate(PIXELS[9:10], tmp_path / "old.npy")))
    assert later.explain(PIXELS[3:4]) == [
        f"exact copy of row 3 of {(tmp_path / 'old.npy').as_posix()} in the reference set"
    ]
    assert not sources(later.fit(old).scan(PIXELS[3:4]))  # A plain fit has no reference.


def test_all_frames_must_agree(gate, tmp_path):
    first, second, third = map(Image.fromarray, PIXELS[:3])
    files = {
        "old/a.png": second,
        "old/b.png": third,
        "new/c.png": third,
        "new/d.png": first.rotate(90),
    }
    for name, frame in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        first.save(tmp_path / name, save_all=True, append_images=[frame])
    with pytest.warns(UserWarning, match="first frame"):
        assert sources(gate(tmp_path / "new", tmp_path / "old").table_) == {
            "c.png": "reference://b.png"
        }


def test_unreadable_files_stop_nothing_unless_the_reference_has_no_other(gate, tmp_path):
    good = save(tmp_path / "good", {"b.png": PIXELS[0]})
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/a.png").write_bytes((good / "b.png").read_bytes()[:200])
    with pytest.raises(RKMError, match=r"No image of the reference .* 'a.png' .*truncated"):
        gate(good, tmp_path / "bad")
    assert gate(tmp_path / "bad", good).table_["findings"] == ["unreadable"]
    both = shutil.copytree(good, tmp_path / "both")
    shutil.copy(tmp_path / "bad/a.png", both)
    again = shutil.copytree(both, tmp_path / "again")
    for _ in ("fitted", "cached"):
        with pytest.warns(
            UserWarning, match="reference set has 1 unreadable file, such as 'a.png'"
        ):
            assert sources(gate(again, both).table_) == {"b.png": "reference://b.png"}


def test_a_copy_in_another_of_the_references_classes_is_a_conflict(gate, tmp_path):
    train = save(tmp_path / "train", {"cat/a.png": PIXELS[0], "dog/b.png": PIXELS[1]})
    week = save(
        tmp_path / "week", dict.fromkeys(["cat/a.png", "dog/a.png", "may/a.png"], PIXELS[0])
    )
    findings = gate(week, train).table_["findings"]
    assert ["conflict" in cell for cell in findings] == [False, True, False]


def test_a_new_shot_of_a_set_that_is_alike_by_nature_is_no_copy_even_alone(gate):
    shots = plates(60, 180, side=160, count=16)[3:]
    new = gate(shots[12:], shots[:12])
    assert (sources(new.table_), new.limited_) == ({}, {"duplicate": TO_THE_NOISE})
    assert sources(new.scan(shots[3:4, 4:-4, 4:-4])) == {"0": "reference://03"}


def test_a_look_alike_of_a_reference_image_is_a_leak_and_so_are_its_copies(
    with_embeddings, tmp_path
):
    rows, scenes = [40, 40, 41], [7, 7, 50]
    week = save(tmp_path / "week", {f"{n}.png": PIXELS[row] for n, row in enumerate(rows)})
    table = with_embeddings(
        (week, SCENES[scenes] + 0.3 * SHOTS[rows]), (PIXELS[:40], SCENES[:40] + 0.3 * SHOTS[:40])
    )
    assert table["findings"] == ["leak", "duplicate leak", ""]
    assert table["duplicate_of"] == ["", "0.png", ""]
    leak = "look-alike of row 7 in the reference set"
    assert table["reason"] == [leak, f"exact copy of 0.png; {leak}", ""]
    write_table(tmp_path / "scan.csv", table, range(3))
    for exclude, kept in ((None, ["2.png"]), ("duplicate", ["0.png", "2.png"])):
        summary = export_clean_set(week, tmp_path / "scan.csv", tmp_path / "clean", exclude=exclude)
        assert list(summary.exported) == kept


def test_images_or_classes_that_are_alike_by_nature_have_no_look_alikes(with_embeddings, tmp_path):
    alike = SCENES[0] + 0.1 * SHOTS
    assert not any(with_embeddings((PIXELS[50:], alike[50:]), (PIXELS[:50], alike[:50]))["flagged"])
    parts = save(tmp_path, {f"part{row // 16}/{row:02}.png": PIXELS[row] for row in range(48)})
    reference = parts, SCENES[np.arange(48) // 16] + 0.1 * SHOTS[:48]
    assert not any(with_embeddings((PIXELS[50:], alike[50:]), reference)["flagged"])
