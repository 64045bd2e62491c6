import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from benchmarks.photos.copies import EDITED_KINDS
from rkm import Scanner
from rkm.scan.duplicates.edits import NEAR_MISS, edit_mismatch
from rkm.scan.duplicates.pairs import accepted_edits
from tests.scan.duplicates.test_matching import PHOTO, placement, recompressed


def compared(first, second):
    return edit_mismatch(first, second, placement(first, second, thorough=True))


def with_object(left):
    image = PHOTO.copy()
    image.paste(PHOTO.crop((40, 60, 64, 100)), (left, 55))
    return image


def noisy(image, seed, deviation=4):
    noise = np.random.default_rng(seed).normal(0, deviation, (image.height, image.width, 1))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("kind", EDITED_KINDS)
def test_an_edited_copy_matches_either_way_round(kind):
    copy = recompressed(EDITED_KINDS[kind](PHOTO, np.random.default_rng(0)))
    assert max(compared(PHOTO, copy), compared(copy, PHOTO)) < 1


def test_a_thumbnail_matches_its_shifted_copy_in_a_frame():
    first, second = (PHOTO.resize((32, 32), box=(x, 0, x + 290, 214)) for x in (0, 14))
    assert compared(first, ImageOps.expand(ImageOps.crop(second, 1), 1, "white")) < 1


SHOTS = {
    "a thing has come": (PHOTO, with_object(200)),
    "a thing has moved": (with_object(200), with_object(230)),
    "the noise is new": (noisy(PHOTO, 0), noisy(PHOTO, 1)),
    "the camera has tilted": (ImageOps.crop(PHOTO, 8), ImageOps.crop(PHOTO.rotate(1, 3), 8)),
    "the next tile": (PHOTO.crop((0, 0, 260, 214)), PHOTO.crop((40, 0, 300, 214))),
}


@pytest.mark.parametrize("kind", SHOTS)
def test_a_second_shot_is_no_copy(kind):
    assert compared(*SHOTS[kind]) >= NEAR_MISS


def test_two_shifted_shots_with_faint_noise_are_no_copies_and_two_crops_of_one_are():
    boxes = (0, 0, 310, 208), (9, 5, 319, 213)
    first, second = (noisy(PHOTO, seed, 1.2) for seed in (0, 1))
    one, same, other = (
        recompressed(image.crop(boxes[box]), 95)
        for image, box in ((first, 0), (first, 1), (second, 1))
    )
    assert compared(one, same) < 1
    assert compared(one, other) == compared(other, one) == NEAR_MISS


@settings(max_examples=15)
@given(st.integers(16, 200), st.integers(16, 200), st.integers(0, 255))
def test_a_blank_image_matches_nothing(width, height, level):
    blank = Image.new("RGB", (width, height), (level,) * 3)
    assert compared(blank, blank.rotate(90, expand=True)) == compared(PHOTO, blank) == np.inf


@pytest.mark.parametrize(
    ("count", "reach", "rivals", "accepted"),
    [(2, 1, 0, True), (2, 1, 2, False), (12, 12, 2, True), (12, 2, 0, False), (31, 31, 0, False)],
)
def test_versions_are_accepted_and_a_sequence_is_not(count, reach, rivals, accepted):
    """Images match if their numbers are within `reach`. Only successive ones were compared."""
    chain = np.column_stack([np.arange(count - 1), np.arange(1, count)])
    near_misses = np.array([(0, count + rival) for rival in range(rivals)], int).reshape(-1, 2)
    groups = np.arange(count + rivals)

    def confirm(pairs):
        return pairs[np.ptp(pairs, axis=1) <= reach]

    found = accepted_edits(groups, chain, near_misses, np.ones(len(groups)), confirm)
    assert found.tolist() == [accepted] * len(chain)


def test_edited_copies_land_in_their_sources_group(tmp_path, tiny_backbone):
    rng = np.random.default_rng(1)
    PHOTO.save(tmp_path / "source.png")
    for kind in ("turned", "watermarked", "3 edits"):
        EDITED_KINDS[kind](PHOTO, rng).save(tmp_path / f"{kind}.jpg", quality=85)
    PHOTO.crop((0, 0, 150, 214)).save(tmp_path / "other.png")
    table = Scanner("duplicate", backbone=tiny_backbone).fit(tmp_path).table_
    assert table["duplicate_of"] == ["source.png", "", "", "source.png", "source.png"]
    assert table["similar_group"][0] == table["similar_group"][2] == 1
