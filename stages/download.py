"""Store the data set's images, and its file names, outliers and factors: empty if it has none."""

import numpy as np

from rkm.experiments.datasets.sources import SOURCES
from rkm.experiments.datasets.split import Split
from rkm.io.resizing import Resized, read_images
from stages.support import files
from stages.support.runner import run
from stages.support.schema import UNSET, Data, Params
from stages.support.sizes import first


def main(params: Params) -> None:
    names: list[str] = []
    depth = None
    if params.dataset == "folder":
        data = params.data
        collection = announced(read_images(data.path, data.size, None, data.bit_depth), "Read")
        split, depth = split_folder(collection, data), collection.bit_depth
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
    files.write_json(files.train_names(params.dataset), {"names": names, "bit_depth": depth})
    factors = np.empty((0, 0), int) if split.factors is None else split.factors
    files.write_array(files.true_factors(params.dataset), factors[: params.data.test_size])


def split_folder(collection: Resized, data: Data) -> Split:
    from rkm.experiments.datasets.folder import hold_out, with_test_set

    images, sizes = collection.images, (data.train_size, data.test_size)
    if data.test_path == UNSET:
        return hold_out(images, sizes)
    test = read_images(data.test_path, None, images.shape[1:], collection.bit_depth)
    return with_test_set(images, announced(test, "For testing, read").images, sizes)


def announced(collection: Resized, verb: str) -> Resized:
    print(f"{verb} {collection.describe()}.", *collection.warnings(), sep="\n")
    return collection


if __name__ == "__main__":
    run(main)
