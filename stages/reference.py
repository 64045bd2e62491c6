"""Features and statistics of the clean test images.

Runs early, so that missing weights cost no training.
"""

import numpy as np

from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.samples import Reference
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import FACTOR_SETS, Params


def main(params: Params) -> None:
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    features = network(np.load(files.raw_images(params.dataset, "test")))
    whole_grid = params.dataset in FACTOR_SETS and params.data.test_size is None
    moments, manifold, enough = Reference.of(features, whole_grid)
    files.write_arrays(files.REFERENCE, **moments._asdict(), **manifold._asdict(), enough=enough)
    if not enough:
        print(
            f"The Fréchet distance and sample_precision will be null: on {network.name} features "
            f"they need more than {features.shape[1]:,} different test images."
        )


if __name__ == "__main__":
    run(main)
