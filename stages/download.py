"""Store a data set's clean images, cut to size, with its outliers and factors if it has any."""

from pathlib import Path
from typing import Any

import numpy as np

from rkm.experiments.datasets import SOURCES
from rkm.experiments.datasets.folder import hold_out, known_bad, with_test_set
from rkm.experiments.datasets.split import Split
from rkm.io.resizing import read_images
from rkm.utils.errors import RKMError
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Data, Params, take_first


def main(params: Params) -> None:
    data = params.data
    if data.path:
        split, arrays, test_names = read_own_images(data.path, data)
    else:
        split, arrays, test_names = SOURCES[params.dataset](), {}, []
    # A set with outliers of its own is cut to size later, when those are mixed in.
    train_size = data.train_size if split.outliers is None else None
    arrays["train"] = take_first(split.train, train_size, "data.train_size")
    arrays["test"] = take_first(split.test, data.test_size, "data.test_size")
    if data.path and data.truth:
        bad = known_bad(data.truth, data.path, data.test_path)
        listed = bad.test_images if data.test_path else bad.images
        arrays["test"] = without_bad(arrays["test"], test_names, listed)
    if split.outliers is not None:
        arrays["outliers"] = split.outliers
    if split.factors is not None:
        arrays["factors"] = split.factors[: data.test_size]
    files.write_arrays(files.split(params.dataset), **arrays)


def read_own_images(source: Path, data: Data) -> tuple[Split, dict[str, Any], list[str]]:
    """Return the split, what is needed to read its training images again, and its test names."""
    own = read_images(source, data.size, None, data.bit_depth)
    print(f"Read {own.describe()}.", *own.warnings(), sep="\n")
    sizes = data.train_size, data.test_size
    if data.test_path:
        test = read_images(data.test_path, None, own.images.shape[1:], own.bit_depth)
        print(f"For testing, read {test.describe()}.", *test.warnings(), sep="\n")
        split = with_test_set(own.images, test.images, sizes)
    else:
        test, split = own, hold_out(own.images, sizes)
    arrays: dict[str, Any] = {"names": np.array(own.names)[split.train_rows]}
    if own.bit_depth:
        arrays["bit_depth"] = own.bit_depth
    return split, arrays, np.array(test.names)[split.test_rows].tolist()


def without_bad(test: np.ndarray, names: list[str], bad: set[str]) -> np.ndarray:
    """Return the test images that the truth does not list, so that samples meet clean ones.

    They are removed after the split, because the truth must not decide what is trained on.
    """
    clean = test[[name not in bad for name in names]]
    if len(clean) < 2:
        raise RKMError(
            f"data.truth lists {len(test) - len(clean)} of the {len(test)} test images, which "
            "leaves too few to compare samples with. Keep only the rows of bad files."
        )
    print(f"Test images that data.truth lists, and that are left out: {len(test) - len(clean)}.")
    return clean


if __name__ == "__main__":
    run(main)
