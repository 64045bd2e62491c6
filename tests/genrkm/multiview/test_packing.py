import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.preprocessing import scale
from torch.utils.data import DataLoader, TensorDataset

from rkm.genrkm.multiview.model import MultiView
from rkm.genrkm.multiview.packing import fit_views, pack
from rkm.genrkm.multiview.views import Labels, Vectors
from rkm.io.sources import as_image_set
from rkm.utils.errors import RKMError

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(12, 9, 11, 3), dtype=np.uint8)  # an odd number of bytes each
VECTORS = RNG.normal(1e9, 5, (12, 3))
LABELS = list("abc" * 4)

atoms = st.text() | st.integers() | st.binary() | st.booleans() | st.floats(-1e9, 1e9)


@pytest.mark.parametrize("count", [1, 12])
def test_each_view_comes_out_of_the_packed_rows(count):
    data = [IMAGES, LABELS, np.asfortranarray(VECTORS)]
    views, _ = fit_views(data)
    stored, _ = pack(views, [values[:count] for values in data])
    assert stored.shape == (count, 297 + 4 + 12)
    images, labels, vectors = MultiView(views, 2).encoder.unpack(stored)
    assert_allclose(images, IMAGES[:count].transpose(0, 3, 1, 2) / 255, atol=1e-6)
    assert labels.tolist() == ([0, 1, 2] * 4)[:count]
    assert_allclose(vectors, scale(VECTORS - 1e9)[:count], atol=1e-5)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{row:02}.png" for row in range(len(IMAGES))]
    for path, image in zip(paths, IMAGES, strict=True):
        Image.fromarray(image).save(path)
    return paths


class Records:
    """The items of a Hugging Face data set."""

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, row):
        return {"image": Image.fromarray(IMAGES[row]), "label": 0}


def test_every_source_of_images_gives_the_rows_of_the_array(files, tmp_path):
    channels_first = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
    sources = [
        tmp_path,
        str(tmp_path),
        files,
        pd.Series(map(str, files)),
        as_image_set(tmp_path),
        [Image.fromarray(image) for image in IMAGES],
        channels_first,
        TensorDataset(channels_first / 255, torch.arange(12)),
        Records(),
    ]
    views, expected = fit_views([IMAGES, LABELS])
    for source in sources:
        assert torch.equal(fit_views([source, LABELS])[1], expected)
        assert torch.equal(pack(views, [source, LABELS])[0], expected)


def test_images_of_mixed_sizes_are_stretched_to_one():
    greys = range(20, 260, 20)
    images = [Image.new("L", (2 * grey, grey), grey) for grey in greys]
    views, stored = fit_views([images, LABELS], size=16)
    assert views[0].shape == [8, 16, 1]
    assert stored[:, :128].tolist() == [[grey] * 128 for grey in greys]


def test_an_unreadable_image_is_named_and_never_shifts_the_pairs(files, tmp_path):
    views, _ = fit_views([tmp_path, LABELS])
    files[3].write_bytes(files[3].read_bytes()[:80])
    with pytest.raises(RKMError, match=r"View 0: The image 03\.png is unreadable"):
        fit_views([tmp_path, LABELS[:11]])
    with pytest.raises(RKMError, match=r"03\.png is unreadable"):
        pack(views, [files, None])


@given(st.lists(atoms | st.tuples(atoms, atoms), min_size=2, max_size=5, unique=True))
def test_plain_labels_come_back_as_they_were_even_through_json(classes):
    labels = classes * 2
    view = Labels(**json.loads(json.dumps(asdict(Labels.fit(labels)))))
    back = view.present(torch.eye(len(classes))[view.store(labels)]).tolist()
    assert [(type(label), label) for label in back] == [(type(label), label) for label in labels]


def test_a_constant_column_comes_back_and_its_new_values_are_ignored():
    table = np.column_stack([np.full(12, 0.1), np.arange(12)])
    view = Vectors.fit(table)
    assert_allclose(view.present(torch.from_numpy(view.store(table + [5, 0]))), table, atol=1e-5)  # noqa: RUF005


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (IMAGES[..., 0] / 255, "images"),
        (list(IMAGES), "images"),
        ((IMAGES / 255).tolist(), "images"),
        (VECTORS.tolist(), "vectors"),
        (list(VECTORS), "vectors"),
        ([".", ".."] * 2, "labels"),
        (VECTORS[:, :1], "vectors"),
        (np.eye(3, dtype=int), "vectors"),
        (pd.DataFrame(VECTORS), "vectors"),
        (pd.Series(LABELS, dtype="category"), "labels"),
        (np.array(LABELS), "labels"),
        (torch.arange(12) % 2, "labels"),
        (list(np.arange(12) % 2 == 0), "labels"),
        ([1, "1"] * 2, "labels"),
        ([("a", 1), ("b", 2)] * 2, "labels"),
        (np.fromiter([(1, 2), (3, 4)] * 2, object), "labels"),
    ],
)
def test_the_kind_is_told_from_the_values(values, kind):
    views, _ = fit_views([values, VECTORS[: len(values)]])
    assert views[0].kind == kind


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (None, "none missing"),
        (LABELS[:10], r"unequal lengths, \[12, 10\]"),
        (VECTORS[:, 0], "View 1: float64 .* labels or a measurement"),
        (np.arange(12)[:, None] % 2, "labels or a measurement"),
        ([(1, 2), (3, 4)] * 6, "labels or vectors"),
        (np.arange(12), "12 classes among 12"),
        (["a"] * 12, "labels are the same"),
        (np.ones((12, 2)), "vectors are the same"),
        ([*LABELS[:11], None], "Label 11 is None"),
        ([*LABELS[:11], np.nan], "Label 11 is nan"),
        ([("a", object)] * 6 + [("b", 1)] * 6, "not plain data"),
        (np.where(np.eye(12, 3, -2), np.inf, VECTORS), "Vector 2 has NaN or infinite"),
        (np.full((12, 2), "a"), "Expected real vectors"),
        (np.full((12, 8, 8), np.nan), "View 1: Image 0 has NaN"),
        (np.zeros((12, 8, 300)), "over 256 pixels"),
        ([[1.0], [1.0, 2.0]], "differ in size"),
        ("abc", "View 1: abc does not exist"),
        ([f"{row}.png" for row in range(12)], "check that the files exist"),
        (DataLoader(IMAGES), r"Give its `\.dataset`"),
        (7, "one entry per sample"),
        ([], "one entry per sample"),
    ],
)
def test_a_bad_view_is_named(second, message):
    with pytest.raises(RKMError, match=message):
        fit_views([IMAGES, second])


@pytest.mark.parametrize(
    ("data", "message"),
    [(IMAGES, "came as one ndarray"), ([IMAGES], "two or more"), ([LABELS] * 2, "are labels")],
)
def test_a_bad_list_is_named(data, message):
    with pytest.raises(RKMError, match=message):
        fit_views(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([IMAGES, LABELS], "has 2 views"),
        ([None] * 3, "0 of them present"),
        ([IMAGES[:, 1:], None, None], r"\(9, 11, 3\)"),
        ([None, ["z"], None], "label 'z' was not .* 'a', 'b', 'c'"),
        ([None, "a", None], "Wrap a single sample"),
        ([None, None, VECTORS[:, :2]], "of 3 numbers"),
        ([None, None, VECTORS[0]], r"vector\[None\]"),
    ],
)
def test_views_unlike_those_of_fit_are_named(data, message):
    with pytest.raises(RKMError, match=message):
        pack(fit_views([IMAGES, LABELS, VECTORS])[0], data)
