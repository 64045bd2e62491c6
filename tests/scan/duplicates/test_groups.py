import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from rkm import Scanner
from rkm.io.sources import as_image_set
from rkm.scan.backbone import Backbone
from rkm.scan.checks.base import CheckResult
from rkm.scan.duplicates.groups import CopyGroups
from rkm.scan.scanned_set import ScannedSet
from tests.photos import crops

PHOTO = Image.fromarray(load_sample_image("china.jpg")).resize((300, 200))


@pytest.mark.parametrize(
    ("check", "scores", "representative"),
    [
        ("damaged", [0.1, 0.9, 0.2], 1),
        ("damaged", [0.1, 1.2, 0.2], 2),
        ("damaged", [1.5, 3.0, 2.5], 0),
        ("wrong_label", [0.0, 1.5, 1.5], 0),
        ("off_topic", [0.9, 1.1, 0.9], 1),
    ],
)
def test_the_cleanest_stays_and_then_the_largest(
    tmp_path, tiny_backbone, check, scores, representative
):
    for row, side in enumerate((50, 64, 56)):
        Image.fromarray(crops(1)[0]).resize((side, side)).save(tmp_path / f"{row}.png")
    scanned_set = ScannedSet.of(
        as_image_set(tmp_path), Backbone(tiny_backbone, torch.device("cpu"))
    )
    groups = CopyGroups.of(scanned_set, {check: CheckResult(np.array(scores), np.empty(0))})
    assert groups.representatives.tolist() == [representative] * 3
    assert (groups.result.scores > 1).tolist() == [row != representative for row in range(3)]


@pytest.mark.parametrize("check", ["damaged", "odd_size"])
def test_an_enlargement_that_hides_a_fault_does_not_stay(tmp_path, tiny_backbone, check):
    for row, side in enumerate((64, 80)):
        Image.fromarray(crops(1)[0]).resize((side, side)).save(tmp_path / f"{row}.png")
    scanned_set = ScannedSet.of(
        as_image_set(tmp_path), Backbone(tiny_backbone, torch.device("cpu"))
    )
    groups = CopyGroups.of(scanned_set, {check: CheckResult(np.array([1.2, 0.9]), np.empty(0))})
    assert groups.representatives.tolist() == [0, 0]


def scanned(folder, backbone):
    """For each name, the reason for which it would be dropped."""
    table = Scanner("duplicate", backbone=backbone).fit(folder).table_
    return dict(zip(table["path"], table["reason"], strict=True))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_the_source_stays_among_all_that_was_made_from_it(tmp_path, tiny_backbone, suffix):
    source = tmp_path / f"the source.{suffix}"
    PHOTO.save(source, quality=85)
    photo = Image.open(source)
    for factor in (0.5, 0.8, 1.25, 2):
        ImageOps.scale(photo, factor).save(tmp_path / f"{factor}.jpg", quality=95)
        ImageOps.scale(photo, factor).save(tmp_path / f"{factor}.png")
    photo.save(tmp_path / "1.jpg", quality=98)
    reasons = scanned(tmp_path, tiny_backbone)
    assert reasons.pop(source.name) == ""
    assert all(reason.endswith(f"copy of {source.name}") for reason in reasons.values())


def test_a_file_beats_a_link_to_it_and_a_link_out_of_the_set_is_no_fault(tmp_path, tiny_backbone):
    folder = tmp_path / "set"
    folder.mkdir()
    PHOTO.save(tmp_path / "outside.png")
    PHOTO.reduce(2).save(folder / "small.png")
    (folder / "linked.png").symlink_to("../outside.png")
    (folder / "b.png").symlink_to("linked.png")
    Image.fromarray(crops(1)[0]).save(folder / "the target.png")
    (folder / "a.png").symlink_to("the target.png")
    assert scanned(folder, tiny_backbone) == {
        "a.png": "exact copy of the target.png",
        "b.png": "exact copy of linked.png",
        "linked.png": "",
        "small.png": "smaller copy of linked.png",
        "the target.png": "",
    }


@pytest.mark.parametrize("suffix", ["gif", "tif", "webp", "png"])
def test_files_that_share_only_a_first_frame_are_no_copies(tmp_path, tiny_backbone, suffix):
    first, *others = map(Image.fromarray, crops(4))
    first.save(tmp_path / f"still.{suffix}", lossless=True)
    for name, other in enumerate([*others, others[0]]):
        path = tmp_path / f"{name}.{suffix}"
        first.save(path, save_all=True, append_images=[other], lossless=True)
    path.write_bytes(path.read_bytes() + bytes(8))  # the same frames in another file
    with pytest.warns(UserWarning, match="only the first frame of 4 files"):
        reasons = scanned(tmp_path, tiny_backbone)
    assert {name: reason for name, reason in reasons.items() if reason} == {
        f"0.{suffix}": f"exact copy of 3.{suffix}"
    }


def test_files_that_differ_only_in_their_low_bits_are_no_copies(tmp_path, tiny_backbone):
    grey, rng = np.asarray(PHOTO.convert("L")).clip(1, 254), np.random.default_rng(0)
    Image.fromarray(grey).save(tmp_path / "export.png")
    deep = (grey.astype(np.uint16) * 257 + rng.integers(100, size=grey.shape)).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "a.png")
    assert scanned(tmp_path, tiny_backbone) == {"a.png": "", "export.png": "near copy of a.png"}
    (tmp_path / "export.png").unlink()
    Image.fromarray(deep + 1).save(tmp_path / "b.png")
    Image.fromarray(deep ^ 255).save(tmp_path / "c.png")
    Image.fromarray(deep).save(tmp_path / "d.tif")
    dropped = {name: why for name, why in scanned(tmp_path, tiny_backbone).items() if why}
    assert dropped == {"a.png": "exact copy of d.tif"}


def test_white_shapes_on_a_clear_ground_are_no_copies(tmp_path, tiny_backbone):
    for name, shape in enumerate(crops(3)[..., 0]):
        white = Image.new("RGB", shape.shape, "white")
        white.putalpha(Image.fromarray(shape))
        white.save(tmp_path / f"{name}.png")
    assert not any(scanned(tmp_path, tiny_backbone).values())


def test_a_large_image_with_one_pixel_changed_is_no_exact_copy(tmp_path, tiny_backbone):
    pixels = np.array(PHOTO.resize((2000, 1300)))
    Image.fromarray(pixels).save(tmp_path / "a.bmp")
    pixels[700, 900, 2] ^= 1
    Image.fromarray(pixels).save(tmp_path / "bb.bmp")
    assert scanned(tmp_path, tiny_backbone) == {"a.bmp": "", "bb.bmp": "near copy of a.bmp"}


@pytest.mark.parametrize(
    ("count", "kind"), [(12, "resized"), (30, "resized"), (12, "recompressed")]
)
def test_a_set_of_one_photos_versions_is_one_group(tmp_path, tiny_backbone, count, kind):
    photo = PHOTO.reduce(2)
    photo.save(tmp_path / "source.png")
    for number, share in enumerate(np.linspace(0.5, 0.95, count - 1)):
        if kind == "resized":
            ImageOps.scale(photo, share).save(tmp_path / f"{number}.png")
        else:
            photo.save(tmp_path / f"{number}.jpg", quality=round(100 * share))
    scanner = Scanner("duplicate", backbone=tiny_backbone).fit(tmp_path)
    assert scanner.table_["duplicate_of"] == ["source.png"] * (count - 1) + [""]
    assert scanner.limited_ == {}


def test_shots_without_noise_stay_apart_and_the_scan_says_why(tmp_path, tiny_backbone):
    for number in range(12):
        pixels = np.array(PHOTO.reduce(2))
        pixels[50, 20 + 8 * number] //= 2
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    with pytest.warns(UserWarning, match="only exact copies were sought"):
        scanner = Scanner("duplicate", backbone=tiny_backbone).fit(tmp_path)
    assert not scanner.outlier_mask_.any()
    assert list(scanner.limited_) == ["duplicate"]
