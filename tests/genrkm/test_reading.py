"""`RobustGenRKM` takes every source of images, and gives one result for each image."""

import csv
import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from rkm import RobustGenRKM, as_image_set
from rkm.io import sources
from rkm.utils.errors import RKMError

COUNT = 40


def quick(**parameters):
    return RobustGenRKM(3, **{"epochs": 2, "evidence": "model"} | parameters)


class Hub:
    """A stand-in with the parts of a Hugging Face `Dataset` that rkm reads."""

    def __init__(self, images):
        self.images, self.features, self.shape = images, {"image": None}, (len(images), 1)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return {"image": Image.fromarray(self.images[index])}


def write_folder(folder, images):
    (folder / "digits").mkdir(parents=True)
    for row, image in enumerate(images):
        Image.fromarray(image).save(folder / f"digits/{row:02}.png")
    return folder


def stored_sideways(image):
    """Return a Pillow image whose pixels are turned, and whose EXIF tag turns them back."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = io.BytesIO()
    image.transpose(Image.Transpose.ROTATE_90).save(file, "PNG", exif=exif)
    return Image.open(file)


@pytest.fixture(scope="module")
def images(digits):
    return digits[:COUNT, :, :, 0].numpy()


@pytest.fixture(scope="module")
def folder(images, tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("set") / "images", images)


@pytest.fixture(scope="module")
def reference(images):
    return quick().fit(images)


SOURCES = {
    "folder": lambda images, folder: str(folder),
    "paths": lambda images, folder: sorted(folder.rglob("*.png")),
    "tensor": lambda images, folder: torch.from_numpy(images)[:, None] / 255,
    "Pillow": lambda images, folder: [Image.fromarray(image) for image in images],
    "ImageFolder": lambda images, folder: ImageFolder(folder),
    "TensorDataset": lambda images, folder: TensorDataset(torch.from_numpy(images)[:, None]),
    "Hugging Face": lambda images, folder: Hub(images),
    "ImageSet": lambda images, folder: as_image_set(folder),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_arrays_results(images, folder, reference, kind):
    source = SOURCES[kind](images, folder)
    model = quick().fit(source)
    assert_array_equal(model.outlier_scores_, reference.outlier_scores_)
    assert len(model.names_) == COUNT
    assert_array_equal(model.score_samples(source), reference.score_samples(images))
    assert_array_equal(model.transform(source), reference.transform(images))
    assert_array_equal(model.denoise(source).squeeze(), reference.denoise(images))
    assert model.explain(source) == reference.explain(images)


def test_pillow_images_of_mixed_sizes_are_turned_and_stretched(images):
    sizes = [(16, 12), (24, 18), (32, 24)]
    upright = [Image.fromarray(image).resize(sizes[row % 3]) for row, image in enumerate(images)]
    by_hand = np.array([image.resize((12, 9), Image.Resampling.BICUBIC) for image in upright])
    model = quick(size=12).fit([stored_sideways(image) for image in upright])
    assert model.image_shape_ == (9, 12, 1)
    assert_array_equal(model.outlier_scores_, quick().fit(by_hand).outlier_scores_)
    assert_array_equal(model.transform(upright[:2]), model.transform(by_hand[:2]))


def test_only_an_array_in_memory_keeps_a_size_over_64(images, tmp_path):
    wide = images[:20].repeat(10, axis=2)
    np.save(tmp_path / "wide.npy", wide)
    cases = [
        (wide, None, (8, 80)),
        (wide, 40, (8, 40)),
        (wide.repeat(4, axis=2), None, (8, 64)),
        (tmp_path / "wide.npy", None, (8, 64, 1)),
    ]
    for source, size, shape in cases:
        model = quick(size=size, epochs=1).fit(source)
        assert model.sample(1).shape[1:] == model.denoise(source).shape[1:] == shape


def test_size_is_saved_and_cannot_change_in_a_warm_start(folder, tmp_path):
    quick(size=12, warm_start=True).fit(folder).save(tmp_path / "model")
    model = RobustGenRKM.load(tmp_path / "model")
    assert (model.size, model.fit(folder).image_shape_) == (12, (12, 12, 1))
    with pytest.raises(RKMError, match="size cannot change"):
        model.set_params(size=16).fit(folder)


def test_a_model_of_four_channels_takes_only_arrays_of_its_shape(images, folder):
    model = quick(epochs=1).fit(images[..., None].repeat(4, axis=3))
    with pytest.raises(RKMError, match=r"\(8, 8, 4\), which are neither grey nor RGB"):
        model.predict(folder)


def test_a_set_that_was_opened_at_another_bit_depth_is_refused(images):
    deep = [Image.fromarray(image.astype(np.uint16) * 16) for image in images]
    model = quick(bit_depth=14, epochs=1).fit(as_image_set(deep, 14))
    with pytest.raises(RKMError, match="bit_depth=14"):
        model.predict(as_image_set(deep))


def test_a_nearly_black_image_is_scored(reference):
    assert np.isfinite(reference.score_samples(np.eye(8, dtype=np.uint8)[None])).all()


@pytest.mark.filterwarnings("ignore:Left out 2 unreadable files")
def test_unreadable_files_keep_their_places_and_change_nothing_else(images, tmp_path):
    folder = write_folder(tmp_path / "images", images)
    (folder / "digits/00a.png").touch()
    (folder / "digits/05a.png").write_bytes((folder / "digits/05.png").read_bytes()[:60])
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))
    broken = np.array([name.endswith("a.png") for name in names])
    words = np.where(np.array(names) == "digits/09.png", "reject", "")
    with pytest.warns(UserWarning, match="Left out 2 unreadable files"):
        model = quick().fit(folder, decisions=words)
    expected = quick().fit(images, decisions=words[~broken])
    assert model.names_ == names
    assert list(model.unreadable_) == ["digits/00a.png", "digits/05a.png"]

    model.save(tmp_path / "model")
    for each in (model, RobustGenRKM.load(tmp_path / "model")):
        results = [
            (each.outlier_scores_, expected.outlier_scores_, np.inf),
            (each.outlier_mask_, expected.outlier_mask_, True),
            (each.weights_, expected.weights_, 0),
            (each.codes_, expected.codes_, np.nan),
            (each.predict(folder), expected.predict(images), -1),
            (each.transform(folder), expected.transform(images), np.nan),
            (each.denoise(folder)[..., 0], expected.denoise(images), np.nan),
        ]
        for result, of_readable, of_unreadable in results:
            assert_array_equal(result[~broken], of_readable)
            assert_array_equal(result[broken], of_unreadable)
    assert model.explain(folder)[1] == "unreadable: the file is empty"
    assert_array_equal(model.report(folder).flagged, model.predict(folder) == -1)

    table = model.outliers(folder, contamination=0.1)
    assert table["path"] == names
    assert sum(table["flagged"]) == 2 + COUNT // 10
    assert [bool(reason) for reason in table["reason"]] == table["flagged"]
    assert_allclose(np.array(table["score"], float)[~broken], -expected.score_samples(images))
    table.save(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        assert [row["path"] for row in csv.DictReader(file)][:2] == list(model.unreadable_)


def test_a_fit_finds_the_decisions_on_its_files(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digest = hashlib.sha256((folder / "digits/03.png").read_bytes()).hexdigest()
    Path("decisions.csv").write_text(f"path,decision,label,hash\ndigits/03.png,reject,,{digest}\n")
    Path("other.csv").write_text("path,decision\ndigits/07.png,reject\n")
    for decisions, rejected in [(None, [3]), ("other.csv", [7]), ([], [])]:
        model = quick(epochs=1).fit(folder, decisions=decisions)
        assert np.flatnonzero(model.weights_ == 0).tolist() == rejected
        assert np.flatnonzero(np.array(model.decisions_) == "reject").tolist() == rejected
    with pytest.raises(RKMError, match=r"absent\.csv is no file"):
        quick().fit("no such folder", decisions="absent.csv")


@pytest.mark.usefixtures("few_corruptions")
def test_a_fit_lists_its_folder_and_hashes_each_file_once(folder, tiny_backbone, monkeypatch):
    calls = []

    def counting(function):
        return lambda *arguments: calls.append(function.__name__) or function(*arguments)

    monkeypatch.setattr(sources, "list_files", counting(sources.list_files))
    monkeypatch.setattr(hashlib, "file_digest", counting(hashlib.file_digest))
    quick(evidence="scan", backbone=tiny_backbone).fit(folder)
    assert calls.count("list_files") == 1
    assert COUNT <= calls.count("file_digest") <= COUNT + len(list(tiny_backbone.iterdir()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"cut": 1, "contamination": 0.1}, "Give one of them"), ({"cut": np.nan}, "cut=nan")],
)
def test_a_bad_threshold_is_refused(reference, images, settings, message):
    for method in (reference.outliers, reference.report):
        with pytest.raises(RKMError, match=message):
            method(images, **settings)
