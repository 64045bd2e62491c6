import subprocess
import sys
from pathlib import Path

import numpy as np

from rkm.experiments.datasets.sources import mnist_5k


def test_mnist_5k_is_a_shuffled_partition_of_the_shipped_digits(mnist):
    rows, labels = mnist
    label_of = dict(zip((row.tobytes() for row in rows), labels, strict=True))
    train, test, *_ = mnist_5k()
    assert (train.shape, test.shape) == ((3000, 28, 28, 1), (2000, 28, 28, 1))
    assert {image.tobytes() for image in (*train, *test)} == set(label_of)
    assert len(label_of) == 5000
    for part in (train[:300], test[:300]):
        assert np.bincount([label_of[image.tobytes()] for image in part], minlength=10).min() > 15


def test_naming_the_sets_loads_no_heavy_library():
    code = "import sys, rkm.experiments.datasets.sources; print(*sys.modules)"
    root = Path(__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).split()
    assert {"torch", "torchvision", "h5py", "mlxtend"}.isdisjoint(loaded)
