"""The idx files of MNIST and Fashion-MNIST, plain or gzipped.

torchvision's loader reads them only unpacked and in its own folder layout.
"""

import gzip
from io import BufferedIOBase
from pathlib import Path

import numpy as np


def open_unpacked(path: Path) -> BufferedIOBase:
    """Go by the content, since browsers may unpack a file and keep its name."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def read_images(path: Path) -> np.ndarray:
    return _after_header(path, 16).reshape(-1, 28, 28, 1)


def read_labels(path: Path) -> np.ndarray:
    return _after_header(path, 8)


def _after_header(path: Path, length: int) -> np.ndarray:
    with open_unpacked(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=length)
