"""Every way to give images leads to the same set."""

import io
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

from rkm.io.resizing import resize
from rkm.io.sources import as_image_set
from rkm.utils.errors import RKMError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 12, 20, 3), np.uint8)
CLASSES = ["cat"] * 3 + ["dog"] * 3


class Hub:
    """A stand-in with the parts of a Hugging Face `Dataset` that rkm reads."""

    def __init__(self, rows):
        self.rows, self.shape = rows, (len(rows), 2)
        self.features = {"label": type("ClassLabel", (), {"names": ["cat", "dog"]})}

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("set")
    for row, name in enumerate(CLASSES):
        (root / name).mkdir(exist_ok=True)
        Image.fromarray(PIXELS[row]).save(root / name / f"{row}.png")
    return root


def image_folder(folder, *transforms):
    vision = pytest.importorskip("torchvision")
    steps = [getattr(vision.transforms, name)() for name in transforms]
    return vision.datasets.ImageFolder(folder, vision.transforms.Compose(steps) if steps else None)


def channels_first():
    return torch.from_numpy(PIXELS).permute(0, 3, 1, 2)


def pillow():
    return [Image.fromarray(pixels) for pixels in PIXELS]


def reopened(image, **options):
    file = io.BytesIO()
    image.save(file, **options)
    return Image.open(file)


NUMBERS = ["0"] * 3 + ["1"] * 3
SOURCES = {
    "folder": (str, CLASSES),
    "paths": (lambda folder: sorted(folder.rglob("*.png")), CLASSES),
    "iterator of paths": (lambda folder: iter(sorted(folder.rglob("*.png"))), CLASSES),
    "ImageFolder": (image_folder, CLASSES),
    "ImageFolder of tensors": (lambda folder: image_folder(folder, "ToTensor"), CLASSES),
    "Subset": (lambda folder: Subset(image_folder(folder), range(6)), CLASSES),
    "floats": (lambda _: PIXELS / 255, None),
    "list of arrays": (lambda _: list(PIXELS), None),
    "tensor": (lambda _: torch.from_numpy(PIXELS), None),
    "channels first": (lambda _: (channels_first() / 255).requires_grad_(), None),
    "list of tensors": (lambda _: list(channels_first()), None),
    "Pillow": (lambda _: pillow(), None),
    "TensorDataset": (lambda _: TensorDataset(channels_first(), torch.arange(6) // 3), NUMBERS),
    "Hugging Face": (
        lambda _: Hub([{"image": x, "label": row // 3} for row, x in enumerate(pillow())]),
        CLASSES,
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_pixels_and_its_classes(folder, kind):
    make, labels = SOURCES[kind]
    images = as_image_set(make(folder))
    assert_array_equal(resize(images).images, PIXELS)
    assert images.labels() == (labels or [""] * 6)
    if images.path(0) is None:
        assert images.hashes == as_image_set(PIXELS).hashes
    part = images.take(np.array([4, 1]))
    assert_array_equal(resize(part).images, PIXELS[[4, 1]])
    assert part.labels() == [images.labels()[4], images.labels()[1]]
    assert part.hashes == [images.hashes[4], images.hashes[1]]


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 8)), min_size=1))
def test_pillow_images_of_any_size_are_turned_as_their_files_are(tmp_path_factory, shapes):
    folder = tmp_path_factory.mktemp("turned")
    for row, (width, height, orientation) in enumerate([(30, 41, 6), *shapes]):
        exif = Image.Exif()
        exif[0x0112] = orientation
        name = f"{row:03}.{('png', 'tif', 'jpg')[row % 3]}"
        Image.fromarray(PIXELS[0]).resize((width, height)).save(folder / name, exif=exif)
    opened = [Image.open(io.BytesIO(path.read_bytes())) for path in sorted(folder.iterdir())]
    files, images = as_image_set(folder), as_image_set(opened)
    assert_array_equal(images.sizes, files.sizes)
    assert_array_equal(resize(images, 16).images, resize(files, 16).images)


def test_pillow_images_of_one_size_are_turned_too():
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = [reopened(Image.fromarray(np.rot90(x)), format="PNG", exif=exif) for x in PIXELS]
    assert_array_equal(resize(as_image_set(turned)).images, PIXELS)


def test_12_bit_pillow_images_are_read_at_their_sets_depth():
    grey = PIXELS[..., 0]
    images = as_image_set([Image.fromarray((x / 255 * 4095).round().astype("u2")) for x in grey])
    assert images.bit_depth == 12
    assert_array_equal(resize(images).images[..., 0], grey)


def test_a_damaged_image_is_left_out_with_its_cause():
    file = io.BytesIO()
    Image.fromarray(PIXELS[0]).save(file, "PNG")
    resized = resize(as_image_set([Image.open(io.BytesIO(file.getvalue()[:200])), *pillow()]))
    assert_array_equal(resized.images, PIXELS)
    assert resized.rows.tolist() == [1, 2, 3, 4, 5, 6]
    assert "damaged" in resized.unreadable["0"]


def test_a_data_sets_pixels_are_not_kept(folder):
    images = as_image_set(image_folder(folder, "ToTensor"))
    assert PIXELS[0].tobytes() not in pickle.dumps(images)
    assert PIXELS[0].tobytes() in pickle.dumps(as_image_set(PIXELS))


def test_a_random_transform_is_refused(folder):
    torch.manual_seed(0)
    dataset = image_folder(folder, "RandomHorizontalFlip", "RandomVerticalFlip")
    with pytest.raises(RKMError, match="random augmentations"):
        as_image_set(dataset)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Image.fromarray(PIXELS[0]), r"\[image\]"),
        ({"train": [], "test": []}, "'train', 'test'"),
        (DataLoader(TensorDataset(channels_first())), r"\.dataset"),
        (TensorDataset(channels_first() / 127.5 - 1), r"Item 0 .* for \[-1, 1\]"),
        (Hub([{"left": x, "right": x} for x in pillow()]), "left, right"),
        ([1, 2], "type int"),
        (None, "holds no images"),
    ],
)
def test_what_holds_no_usable_images_is_refused_with_a_remedy(source, message):
    with pytest.raises(RKMError, match=message):
        as_image_set(source)
