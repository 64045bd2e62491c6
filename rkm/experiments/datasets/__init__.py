"""The data sets of an experiment: published ones, drawn ones and a user's own.

`SOURCES` maps each name that `dataset` in params.yaml may take, but for "folder", to its loader.
"""

from collections.abc import Callable

from rkm.experiments.datasets import drawn, published
from rkm.experiments.datasets.split import Split

SOURCES: dict[str, Callable[[], Split]] = {
    "mnist_5k": published.mnist_5k,
    "mnist": published.mnist,
    "fashion_mnist": published.fashion_mnist,
    "cifar10": published.cifar10,
    "svhn": published.svhn,
    "dsprites": published.dsprites,
    "shapes3d": published.shapes3d,
    "sprites": drawn.sprites,
    "rooms": drawn.rooms,
}
