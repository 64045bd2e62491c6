"""Store the data set's images, and its file names, outliers and factors: empty if it has none."""

import numpy as np

from rkm.datasets.sources import SOURCES, hold_out
from rkm.images.files import read_images
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params
from stages.support.sizes import first


def main(params: Params) -> None:
    names: list[str] = []
    if params.dataset == "folder":
        collection = read_images(params.data.path, params.data.size)
        print(f"Read {collection.describe()}.", *collection.warnings(), sep="\n")
        split = hold_out(collection.images)
        names = np.array(collection.names, object)[split.train_rows].tolist()
    else:
        split = SOURCES[params.dataset]()
    # A set with outliers of its own is cut to size when they are mixed in.
    train_size = params.data.train_size if split.outliers is None else None
    parts = {
        "train": first(split.train, train_size, "data.train_size"),
        "test": first(split.test, params.data.test_size, "data.test_size"),
        "outliers": split.train[:0] if split.outliers is None else split.outliers,
    }
    for part, images in parts.items():
        files.write_array(files.raw_images(params.dataset, part), images)
    files.write_json(files.train_names(params.dataset), {"names": names[:train_size]})
    factors = np.empty((0, 0), int) if split.factors is None else split.factors
    files.write_array(files.true_factors(params.dataset), factors[: params.data.test_size])


if __name__ == "__main__":
    run(main)
