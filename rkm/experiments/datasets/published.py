"""The six data sets of Pandey et al. 2020. Each loader's arguments say where its files are."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rkm.experiments.datasets import fetching, split
from rkm.experiments.datasets.fetching import Remote, fetch, find_own, hdf5_rows, npz_rows, subset
from rkm.experiments.datasets.split import Protocol, Split, from_grid, shuffled


def _idx_files(
    dataset: str, folders: tuple[str, ...], mirrors: tuple[str, ...], train: str, test: str
) -> list[Remote]:
    """Checked by content, because distributions compress these files anew."""
    return [
        Remote(dataset, f"{part}-images-idx3-ubyte.gz", mirrors, f"sha256:{digest}", folders, True)
        for part, digest in (("train", train), ("t10k", test))
    ]


MNIST = _idx_files(
    "mnist",
    ("MNIST/raw",),
    ("https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"),
    train="ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    test="0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
)
FASHION_MNIST = _idx_files(
    "fashion_mnist",
    ("FashionMNIST/raw", "fashion-mnist"),
    ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
    train="c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    test="5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
)
DSPRITES = Remote(
    "dsprites",
    "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
    ("https://github.com/deepmind/dsprites-dataset/raw/master/",),
    "md5:7da33b31b13a06f4b04a70402ce90c2e",
)
SHAPES3D = Remote(
    "shapes3d",
    "3dshapes.h5",
    ("https://storage.googleapis.com/3d-shapes/",),
    "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
)


def mnist(files: Sequence[Remote] = MNIST) -> Split:
    train, test = (shuffled(fetching.read_images(fetch(file))) for file in files)
    return Split(train, test)


def fashion_mnist() -> Split:
    return mnist(FASHION_MNIST)


def cifar10(loader: Any = None) -> Split:
    """`loader` is torchvision's class, which also holds the address and the checksums."""
    from torchvision.datasets import CIFAR10
    from torchvision.datasets.utils import extract_archive

    loader = loader or CIFAR10

    def load(root: Path | str) -> Split:
        train, test = (shuffled(loader(root, train=part).data) for part in (True, False))
        return Split(train, test)

    if root := _unpacked_cifar10(loader):
        return load(root)
    archive = fetch(_from_torchvision("cifar10", loader.url, loader.filename, loader.tgz_md5))
    with TemporaryDirectory() as folder:
        extract_archive(archive, folder)
        return load(folder)


def svhn(loader: Any = None) -> Split:
    """`loader` is torchvision's class, which also holds the addresses and the checksums."""
    from torchvision.datasets import SVHN

    loader = loader or SVHN

    def load(part: str) -> np.ndarray:
        path = fetch(_from_torchvision("svhn", *loader.split_list[part]))
        return shuffled(loader(path.parent, part).data.transpose(0, 2, 3, 1))

    return Split(load("train"), load("test"))


def dsprites(file: Remote = DSPRITES, protocol: Protocol | None = None) -> Split:
    protocol = protocol or split.dsprites()
    images = subset(file, protocol.rows, partial(npz_rows, key="imgs"))
    return _factor_set(images[..., None] * np.uint8(255), protocol)  # stored as 0 and 1


def shapes3d(file: Remote = SHAPES3D, protocol: Protocol | None = None) -> Split:
    protocol = protocol or split.shapes3d()
    return _factor_set(subset(file, protocol.rows, partial(hdf5_rows, key="images")), protocol)


def _factor_set(images: np.ndarray, protocol: Protocol) -> Split:
    clean, outliers = np.split(images, [len(protocol.clean)])
    return from_grid(clean, protocol.grid, outliers)


def _from_torchvision(dataset: str, url: str, name: str, md5: str) -> Remote:
    return Remote(dataset, name, (url.removesuffix(name),), f"md5:{md5}")


def _unpacked_cifar10(loader: Any) -> Path | None:
    """The parent of the user's folder of batches, if all are there and sound."""
    meta = (loader.meta["filename"], loader.meta["md5"])
    found = [
        find_own(Remote("cifar10", f"{loader.base_folder}/{name}", (), f"md5:{md5}"))
        for name, md5 in (*loader.train_list, *loader.test_list, meta)
    ]
    roots = {path and path.parents[1] for path in found}
    return roots.pop() if len(roots) == 1 else None
