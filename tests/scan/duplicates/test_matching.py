import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_sample_image

from rkm.scan.duplicates import aligning
from rkm.scan.duplicates.matching import mismatch
from tests.photos import plates

PHOTO = Image.fromarray(load_sample_image("china.jpg")).reduce(2)


def recompressed(image, quality=90):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def placement(first, second, thorough=False):
    thumbnails = (aligning.thumbnail(x)[None] for x in (first, second))
    _, boxes, orientations = aligning.search(*thumbnails, thorough)
    return aligning.Placement(boxes[0], orientations[0])


def compared(first, second):
    return mismatch(first, second, placement(first, second))


def marked(image):
    image = image.copy()
    ImageDraw.Draw(image).ellipse((250, 30, 268, 48), "black")
    return image


@settings(max_examples=15)
@given(st.lists(st.floats(0, 0.2), min_size=4, max_size=4), st.booleans(), st.booleans())
def test_a_crop_is_placed_where_it_was_cut(margins, mirrored, swapped):
    box = np.array([0, 0, 1, 1]) + np.multiply(margins, (1, 1, -1, -1))
    part = PHOTO.resize((150, 120), box=(box * np.tile(PHOTO.size, 2)).tolist())
    if swapped:
        box = (np.array([0, 0, 1, 1]) - np.tile(box[:2], 2)) / np.tile(box[2:] - box[:2], 2)
    first, second = (part, PHOTO) if swapped else (PHOTO, part)
    found, turned = placement(first, ImageOps.mirror(second) if mirrored else second)
    assert turned == mirrored
    for side in (24, 64):
        found, _ = aligning.refine(first.convert("L"), second.convert("L"), found, side)
    assert found == pytest.approx(box, abs=0.003)


@settings(max_examples=25)
@given(
    st.lists(st.floats(-0.09, 0.09), min_size=4, max_size=4),
    st.sampled_from([None, *Image.Transpose]),
)
def test_a_shifted_and_turned_copy_is_placed_where_it_was_cut(offsets, turn):
    box = np.add(offsets, (0, 0, 1, 1))
    first, second = (
        PHOTO.resize((200, 150), box=((0.1 + 0.8 * each) * np.tile(PHOTO.size, 2)).tolist())
        for each in (np.array([0, 0, 1, 1]), box)
    )
    turned = second if turn is None else second.transpose(turn)
    found, orientation = placement(first, turned, thorough=True)
    assert np.array_equal(aligning.oriented(turned, orientation), second)
    for side in (24, 64):
        found, _ = aligning.refine(first.convert("L"), second.convert("L"), found, side, True)
    assert found == pytest.approx(box, abs=0.005)


COPIES = {
    "resized": lambda x: ImageOps.scale(x, 0.6),
    "recompressed": lambda x: recompressed(x, 40),
    "cropped": lambda x: ImageOps.crop(x, (17, 12, 25, 16)),
    "mirrored": ImageOps.mirror,
    "brightened": lambda x: ImageEnhance.Brightness(x).enhance(1.2),
    "grey": ImageOps.grayscale,
    "several": lambda x: ImageOps.mirror(ImageOps.crop(x, 20)).resize((140, 87), 2),
}
OTHERS = {
    "turned a little": lambda x: ImageOps.crop(x.rotate(2, 3), 10),
    "a thing moved in": marked,
    "in other colours": lambda x: Image.merge("RGB", [x.getchannel(name) for name in "BRG"]),
    "upside down": ImageOps.flip,
}


@pytest.mark.parametrize("kind", [*COPIES, *OTHERS])
def test_a_copy_matches_either_way_round_and_another_image_does_not(kind):
    other = recompressed((COPIES | OTHERS)[kind](PHOTO))
    for pair in ((PHOTO, other), (other, PHOTO)):
        assert (compared(*pair).loose < 1) == (kind in COPIES)


def test_a_pan_is_no_crop():
    left, right = (PHOTO.crop((start, 0, start + 280, 214)) for start in (0, 12))
    assert compared(left, right).loose > 1 > compared(left, PHOTO).loose


@pytest.mark.parametrize("kind", ["resized", "recompressed", "mirrored"])
def test_a_second_shot_differs_from_a_copy_by_its_noise(kind):
    scene, rng = plates(150, 90, 256, 4)[3], np.random.default_rng(0)
    first, second = (
        Image.fromarray((scene + rng.normal(0, 3, scene.shape)).round().astype(np.uint8))
        for _ in range(2)
    )
    first, second = first.convert("RGB"), second.convert("RGB")
    assert (
        compared(first, second).strict
        > 1
        > compared(first, recompressed(COPIES[kind](first))).strict
    )


@given(st.integers(16, 700), st.integers(16, 700), st.integers(0, 255), st.integers(0, 1000))
def test_any_two_images_can_be_compared(width, height, level, seed):
    rng = np.random.default_rng(seed)
    noise = Image.fromarray(rng.integers(0, 256, (*rng.integers(16, 60, 2), 3), np.uint8))
    flat = Image.new("RGB", (width, height), (level,) * 3)
    assert compared(flat, noise).loose > 1
    assert not np.isnan(compared(noise, noise.resize((width, height)))).any()


def test_a_turned_sketch_is_that_of_every_orientation():
    thumbnails = np.random.default_rng(0).integers(0, 256, (5, 32, 32), np.uint8)
    sketches = aligning.turned_sketches(thumbnails)
    for other in (np.rot90(thumbnails, axes=(1, 2)), thumbnails[:, ::-1]):
        assert aligning.turned_sketches(other) == pytest.approx(sketches, abs=1e-4)
    assert (sketches @ sketches.T - np.eye(5)).max() < 0.95


def test_a_sketch_is_that_of_the_mirror_image():
    thumbnails = np.random.default_rng(0).integers(0, 256, (5, 32, 32), np.uint8)
    sketches = aligning.sketches(thumbnails)
    assert aligning.sketches(thumbnails[..., ::-1]) == pytest.approx(sketches, abs=1e-5)
    assert (sketches @ sketches.T - np.eye(5)).max() < 0.8
