import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from rkm import as_image_set
from rkm.io.layouts.drawing import FAULTY, decode_run_lengths, overlay
from tests import annotated
from tests.annotated import SIZE, box, write


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(arrays(bool, (7, 5)), st.integers(1, 20))
def test_run_lengths_decode_as_pycocotools_encodes_them(pixels, scale):
    pixels = pixels.repeat(scale, 0).repeat(scale, 1)
    encoded = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    encoded["counts"] = encoded["counts"].decode()
    assert np.array_equal(decode_run_lengths(encoded), pixels)


@pytest.mark.parametrize(
    ("layout", "image"),
    [
        (annotated.yolo, "images/train/3.jpg"),
        (annotated.coco, "train2017/3.jpg"),
        (annotated.voc, "VOCdevkit/VOC2012/JPEGImages/3.jpg"),
        (annotated.masks, "train/3.png"),
    ],
)
def test_the_drawing_lies_where_the_object_is(layout, image, tmp_path):
    layout(tmp_path)
    sheet = overlay(as_image_set(tmp_path).annotations.read(image, SIZE), (128, 96))
    left, top, width, height = np.multiply(box(3), 2)
    assert sheet.getbbox() == pytest.approx((left, top, left + width, top + height), abs=1)


def test_a_box_beyond_the_image_shows_at_its_edge(tmp_path):
    annotated.yolo(tmp_path)
    write(tmp_path / "labels/train/3.txt", "0 5 0.5 0.2 0.2\n")
    sheet = overlay(as_image_set(tmp_path).annotations.read("images/train/3.jpg", SIZE), SIZE)
    assert sheet.getpixel((63, 24)) == (*FAULTY, 255)
