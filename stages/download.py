"""Store a data set's clean images, cut to size, with its outliers and factors if it has any."""

from pathlib import Path
from typing import Any

import numpy as np

from rkm.experiments.datasets import SOURCES
from rkm.experiments.datasets.folder import hold_out, with_test_set
from rkm.experiments.datasets.split import Split
from rkm.io.resizing import read_images
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Data, Params, take_first


def main(params: Params) -> None:
    data = params.data
    if data.path:
        split, arrays = read_own_images(data.path, data)
    else:
        split, arrays = SOURCES[params.dataset](), {}
    # A set with outliers of its own is cut to size later, when those are mixed in.
    train_size = data.train_size if split.outliers is None else None
    arrays["train"] = take_first(split.train, train_size, "data.train_size")
    arrays["test"] = take_first(split.test, data.test_size, "data.test_size")
    if split.outliers is not None:
        arrays["outliers"] = split.outliers
    if split.factors is not None:
        arrays["factors"] = split.factors[: data.test_size]
    files.write_arrays(files.split(params.dataset), **arrays)


def read_own_images(source: Path, data: Data) -> tuple[Split, dict[str, Any]]:
    """Return the split, and what is needed to find and read its training images again."""
    own = read_images(source, data.size, None, data.bit_depth)
    print(f"Read {own.describe()}.", *own.warnings(), sep="\n")
    sizes = data.train_size, data.test_size
    if data.test_path:
        test = read_images(data.test_path, None, own.images.shape[1:], own.bit_depth)
        print(f"For testing, read {test.describe()}.", *test.warnings(), sep="\n")
        split = with_test_set(own.images, test.images, sizes)
    else:
        split = hold_out(own.images, sizes)
    arrays: dict[str, Any] = {"names": np.array(own.names)[split.train_rows]}
    if own.bit_depth:
        arrays["bit_depth"] = own.bit_depth
    return split, arrays


if __name__ == "__main__":
    run(main)
