import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from torchvision import datasets

from rkm.experiments.datasets import SOURCES, published
from rkm.experiments.datasets import split as protocols
from rkm.experiments.datasets.published import hdf5_rows, npz_rows
from rkm.utils.errors import RKMError
from tests.experiments import stand_ins

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def contents(images):
    return sorted(image.tobytes() for image in images)


def assert_shuffled(found, stored):
    assert (found.shape, found.dtype) == (stored.shape, np.uint8)
    assert contents(found) == contents(stored)
    assert (found[:50] != stored[:50]).any((1, 2, 3)).mean() > 0.9


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    ("name", "side", "colours"), [("mnist", 28, 1), ("cifar10", 32, 3), ("svhn", 32, 3)]
)
def test_downloads_give_the_stored_images(name, side, colours, tmp_path):
    train, test, factors, outliers, *_ = stand_ins.load(name, tmp_path)
    for found, stored in zip((train, test), stand_ins.bars(side, colours), strict=True):
        assert_shuffled(found, stored)
    assert factors is outliers is None


@pytest.mark.parametrize(
    ("name", "without"),
    [("mnist", ""), ("svhn", ""), ("cifar10", "*.tar.gz"), ("cifar10", "test_batch")],
)
def test_the_users_files_are_only_read(name, without, server, tmp_path):
    load = stand_ins.MAKERS[name](server.folder, server.url)
    own = shutil.copytree(server.folder, tmp_path / "own", ignore=shutil.ignore_patterns(without))
    os.environ["RKM_DATA"], before = str(own), listing(own)
    train = load().train
    assert (listing(own), server.requests) == (before, [])
    del os.environ["RKM_DATA"]
    assert np.array_equal(train, load().train)


def test_dsprites_gives_small_upright_ellipses_against_other_shapes(tmp_path):
    train, test, factors, outliers, *_ = stand_ins.load("dsprites", tmp_path)
    assert (test.shape, test.dtype, test.max()) == ((256, 64, 64, 1), np.uint8, 255)
    assert_shuffled(train, test)
    clean, others = ((images[:, :5] > 0).sum((2, 3)) for images in (test, outliers))
    assert (clean[:, :3] == (1, 0, 0)).all()
    assert np.array_equal(clean[:, 3:], factors)
    assert np.unique(others[:, :3], axis=0).tolist() == [[0, 1, 1], [2, 1, 1]]
    assert len(np.unique(others, axis=0)) == len(outliers) == 512


def test_shapes3d_gives_small_cubes_against_large_cylinders(tmp_path):
    train, test, factors, outliers, *_ = stand_ins.load("shapes3d", tmp_path)
    assert test.shape == outliers.shape == (216, 64, 64, 3)
    assert_shuffled(train, test)
    clean, others = test[:, 0, :6, 0], outliers[:, 0, :6, 0]
    assert np.array_equal(clean[:, :3], factors)
    assert (clean[:, 3:] == (0, 0, 1)).all()
    assert (others[:, 3:] == (1, 1, 2)).all()
    assert len(np.unique(others, axis=0)) == 216


def test_a_cached_subset_needs_no_file_and_a_damaged_one_is_picked_again(server, tmp_path):
    load = stand_ins.dsprites(server.folder, server.url)
    first = load().test
    next(tmp_path.glob("cache/**/dsprites_*.npz")).unlink()
    assert np.array_equal(load().test, first)
    assert len(server.requests) == 1
    subset = next(tmp_path.glob("cache/**/subset-*.npz"))
    subset.write_bytes(subset.read_bytes()[:500] + bytes(50) + subset.read_bytes()[550:])
    assert np.array_equal(load().test, first)
    assert len(server.requests) == 2


def test_rows_are_those_of_the_whole_array(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (25, 6, 7, 3), np.uint8)
    rows = np.array([24, 9, 10, 0, 3])
    np.savez_compressed(tmp_path / "a.npz", images=images)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("images", data=images, chunks=(10, 4, 4, 1), compression="gzip")
    assert np.array_equal(npz_rows(tmp_path / "a.npz", rows, "images"), images[rows])
    assert np.array_equal(hdf5_rows(tmp_path / "a.h5", rows, "images"), images[rows])


def test_an_array_stored_by_column_is_refused(tmp_path):
    path = tmp_path / "images.npz"
    np.savez(path, imgs=np.ones((4, 3, 2), order="F"))
    with pytest.raises(RKMError, match="Fortran order"):
        npz_rows(path, np.array([1]), "imgs")


def test_the_rows_of_the_full_files():
    sprites, shapes = protocols.dsprites(), protocols.shapes3d()
    assert sprites.clean.tolist() == [*range(245_760, 246_784)]
    assert len(set(sprites.outliers)) == 1000
    assert set(sprites.outliers // 245_760) == {0, 2}
    assert set(sprites.outliers // 40_960 % 6) == set(range(1, 6))
    assert set(sprites.outliers // 1024 % 40) == set(range(1, 39))
    assert shapes.clean.tolist() == [*range(7, 480_000, 480)]
    assert shapes.outliers.tolist() == [*range(449, 480_000, 480)]


@pytest.mark.parametrize(
    ("files", "peer"),
    [(published.MNIST, datasets.MNIST), (published.FASHION_MNIST, datasets.FashionMNIST)],
)
def test_idx_addresses_are_torchvisions(files, peer):
    for file in files:
        assert list(file.mirrors) == peer.mirrors
        assert file.name in dict(peer.resources)
        assert f"{peer.__name__}/raw" in file.folders


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_is_what_torchvision_reads(server, tmp_path, monkeypatch):
    monkeypatch.setattr(published, "fetch", published.find_own)  # never download
    os.environ["RKM_DATA"] = str(DEBIAN)
    split = SOURCES["fashion_mnist"]()
    raw = tmp_path / "FashionMNIST/raw"
    raw.mkdir(parents=True)
    for path in DEBIAN.glob("*.gz"):
        (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    for found, train, count in ((split.train, True, 60_000), (split.test, False, 10_000)):
        peer = datasets.FashionMNIST(tmp_path, train)
        assert len(found) == count
        assert_shuffled(found, peer.data.numpy()[..., None])
    assert np.array_equal(
        published.read_idx_labels(DEBIAN / "t10k-labels-idx1-ubyte.gz"), peer.targets
    )
    with pytest.warns(UserWarning, match="not mnist's file"):
        assert published.find_own(published.MNIST[1]) is None


def test_mnist_5k_is_a_shuffled_partition_of_the_shipped_digits(mnist):
    rows, labels = mnist
    label_of = dict(zip((row.tobytes() for row in rows), labels, strict=True))
    train, test, *_ = published.mnist_5k()
    assert (train.shape, test.shape) == ((3000, 28, 28, 1), (2000, 28, 28, 1))
    assert {image.tobytes() for image in (*train, *test)} == set(label_of)
    assert len(label_of) == 5000
    for part in (train[:300], test[:300]):
        assert np.bincount([label_of[image.tobytes()] for image in part], minlength=10).min() > 15


def test_what_the_light_stages_import_loads_no_heavy_library():
    light = ["contamination", "datasets.folder", "metrics.results", "metrics.samples"]
    code = "".join(f"import rkm.experiments.{name}; " for name in light)
    command = [sys.executable, "-c", code + "import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()
    assert {"torch", "sklearn", "scipy", "h5py", "mlxtend", "pooch"}.isdisjoint(loaded)
