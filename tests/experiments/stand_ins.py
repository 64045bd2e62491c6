"""Small files in the true formats of the published data sets, served from loopback.

`load(name, folder)` gives the Split that the real reader makes of them. Each maker writes its
files to a folder and returns the real loader, bound to their address and checksums.
"""

import gzip
import hashlib
import itertools
import os
import pickle
import struct
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import numpy as np

from rkm.experiments.datasets import published, split

TRAIN, TEST = 300, 100  # images in the sets without factors
DSPRITES_SIZES, SHAPES3D_SIZES = (3, 2, 3, 16, 16), (6, 6, 6, 2, 2, 3)


def checksum(path, algorithm="md5"):
    return hashlib.new(algorithm, path.read_bytes()).hexdigest()


def bars(side, colours):
    """The training and the test images: a bar at a random place, on a plain ground."""
    rng = np.random.default_rng(0)
    images = np.empty((TRAIN + TEST, side, side, colours), np.uint8)
    for image in images:
        image[:] = rng.integers(0, 100, colours)
        top, left = rng.integers(0, side - 14, 2)
        image[top : top + 7, left : left + 14] = rng.integers(150, 256, colours)
    return np.split(images, [TRAIN])


def mnist(folder, url):
    files = []
    for file, images in zip(published.MNIST, bars(28, 1), strict=True):
        content = struct.pack(">4I", 2051, *images.shape[:3]) + images.tobytes()
        (folder / file.name).write_bytes(gzip.compress(content))
        digest = hashlib.sha256(content).hexdigest()
        files.append(file._replace(mirrors=(url,), checksum=f"sha256:{digest}"))
    return partial(published.mnist, files)


def cifar10(folder, url):
    from torchvision.datasets import CIFAR10

    batches = folder / CIFAR10.base_folder
    batches.mkdir()

    def write(name, content):
        (batches / name).write_bytes(pickle.dumps(content, protocol=2))
        return name, checksum(batches / name)

    def batch(name, images):
        planes = np.hstack([images[..., colour].reshape(-1, 1024) for colour in range(3)])
        return write(name, {"data": planes, "labels": [0] * len(images)})

    train, test = bars(32, 3)
    facts = {
        "url": url + CIFAR10.filename,
        "train_list": [batch(f"data_batch_{n}", p) for n, p in enumerate(np.split(train, 5), 1)],
        "test_list": [batch("test_batch", test)],
        "meta": CIFAR10.meta | {"md5": write("batches.meta", {"label_names": ["bar"]})[1]},
    }
    with tarfile.open(folder / CIFAR10.filename, "w:gz", compresslevel=1) as archive:
        archive.add(batches, batches.name)
    facts["tgz_md5"] = checksum(folder / CIFAR10.filename)
    return partial(published.cifar10, type("StandIn", (CIFAR10,), facts))


def svhn(folder, url):
    from scipy.io import savemat
    from torchvision.datasets import SVHN

    files = {}
    for part, images in zip(("train", "test"), bars(32, 3), strict=True):
        path = folder / f"{part}_32x32.mat"
        savemat(path, {"X": np.stack(images, -1), "y": np.full((len(images), 1), 10, np.uint8)})
        files[part] = url + path.name, path.name, checksum(path)
    return partial(published.svhn, type("StandIn", (SVHN,), {"split_list": files}))


def dsprites(folder, url):
    """Row k of an image starts with as many white pixels as the index of its factor k."""
    indices = np.array([*itertools.product(*map(range, DSPRITES_SIZES))])
    images = np.zeros((len(indices), 64, 64), np.uint8)
    images[:, :5] = np.arange(64) < indices[..., None]
    for image, (shape, scale, _, x, y) in zip(images, indices, strict=True):
        image[10 + 2 * y :, 10 + 2 * x :][: 6 + 10 * scale, : 8 + 4 * shape] = 1
    classes = np.pad(indices, ((0, 0), (1, 0)))  # the first factor, colour, has one value
    path = folder / published.DSPRITES.name
    metadata = np.array({"title": "stand-in"})  # a pickle, as in the real file
    np.savez_compressed(
        path, metadata=metadata, imgs=images, latents_classes=classes, latents_values=classes * 1.0
    )
    file = published.DSPRITES._replace(mirrors=(url,), checksum=f"md5:{checksum(path)}")
    return partial(published.dsprites, file, split.dsprites(DSPRITES_SIZES))


def shapes3d(folder, url):
    """The first six red values of an image are the indices of its factors."""
    import h5py
    from matplotlib.colors import hsv_to_rgb

    indices = np.array([*itertools.product(*map(range, SHAPES3D_SIZES))])
    hues = 255 * hsv_to_rgb([(step / 6, 1, 1) for step in range(6)])
    images = np.empty((len(indices), 64, 64, 3), np.uint8)
    for image, (floor, wall, solid, scale, _, _) in zip(images, indices, strict=True):
        image[32:], image[:32] = hues[floor].astype(np.uint8), hues[wall].astype(np.uint8)
        image[28 - 12 * scale : 44, 24 - 8 * scale : 40 + 8 * scale] = hues[solid] // 2
    images[:, 0, :6, 0] = indices
    path = folder / published.SHAPES3D.name
    with h5py.File(path, "w") as file:
        options = {"chunks": (1000, 4, 4, 1), "compression": "gzip", "compression_opts": 1}
        file.create_dataset("images", data=images, **options)
        file["labels"] = indices * 1.0
    digest = checksum(path, "sha256")
    file = published.SHAPES3D._replace(mirrors=(url,), checksum=f"sha256:{digest}")
    return partial(published.shapes3d, file, split.shapes3d(SHAPES3D_SIZES))


MAKERS = {maker.__name__: maker for maker in (mnist, cifar10, svhn, dsprites, shapes3d)}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.before_answer()
        super().do_GET()

    def copyfile(self, source, outputfile):
        """Break off after as many bytes as the next of `breaks` says, if there is one."""
        breaks = self.server.breaks
        outputfile.write(source.read(breaks.pop(0) if breaks else -1))

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    """A server for the new `folder/served`, with the cache in `folder/cache` and no RKM_DATA."""
    served = folder / "served"
    served.mkdir(parents=True)
    settings = {"XDG_CACHE_HOME": str(folder / "cache"), "RKM_DATA": "", "no_proxy": "*"}
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server,
        mock.patch.dict(os.environ, settings),
    ):
        server.folder, server.url = served, f"http://127.0.0.1:{server.server_port}/"
        server.requests, server.breaks, server.before_answer = [], [], lambda: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def load(name, folder):
    with serving(folder / name) as server:
        return MAKERS[name](server.folder, server.url)()
