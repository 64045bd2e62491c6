"""Take the test images' features, and list the test images that are copies of training images.

Neither depends on the seed or the method. The stage runs before training, so that a feature network
which cannot be downloaded costs no training.
"""

import warnings
from collections.abc import Mapping

import numpy as np

from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Reference
from rkm.io.tables import write_table
from rkm.scan.duplicates.search import among_images
from stages.support import files
from stages.support.runner import announced_device, run
from stages.support.schema import FACTOR_SETS, Params


def main(params: Params) -> None:
    split = dict(np.load(files.split(params.dataset)))
    has_factors = params.dataset in FACTOR_SETS
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    features = network(split["test"])
    is_whole_grid = has_factors and params.data.test_size is None
    moments, manifold, enough, kernel_mean = Reference.of(features, is_whole_grid)
    arrays = moments._asdict() | manifold._asdict()
    files.write_arrays(files.REFERENCE, **arrays, enough=enough, kernel_mean=kernel_mean)
    if not enough:
        print(
            f"The Fréchet distance and sample_precision will be null: on {network.name} features "
            f"they need more than {features.shape[1]:,} different test images. KID does not."
        )

    # A set with factors is tested on its whole grid, which holds the training images by design.
    leaks = [] if has_factors else find_leaks(split)
    write_table(files.LEAKS, ["path", "row", "test_row"], leaks)
    if leaks:
        warnings.warn(
            f"{len(leaks)} of the test images of {params.dataset} are copies of training images. "
            f"{files.LEAKS} lists them.",
            stacklevel=1,
        )


def find_leaks(split: Mapping[str, np.ndarray]) -> list[tuple[str, int, int]]:
    """For each test image that is a copy, return the training image's name and both rows.

    A published split is kept as it is, and may have some. A user's images are split to have none.
    """
    train, test = split["train"], split["test"]
    names = split["names"].tolist() if "names" in split else [""] * len(train)
    groups = among_images(np.concatenate([train, test])).tolist()
    row_of_group = {group: row for row, group in enumerate(groups[: len(train)])}
    leaks = []
    for test_row, group in enumerate(groups[len(train) :]):
        if group in row_of_group:
            row = row_of_group[group]
            leaks.append((names[row], row, test_row))
    print(f"Compared {len(test)} test images with {len(train)} training images.")
    return leaks


if __name__ == "__main__":
    run(main)
