"""Features and statistics of the clean test images.

Runs early, so that missing weights cost no training.
"""

import numpy as np

from rkm.metrics.features import FeatureNetwork
from rkm.metrics.frechet import Moments
from rkm.metrics.manifold import Manifold
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    features = network(np.load(files.raw_images(params.dataset, "test")))
    moments, manifold = Moments.of(features, "test images"), Manifold.of(features)
    files.write_arrays(files.REFERENCE, **moments._asdict(), **manifold._asdict())


if __name__ == "__main__":
    run(main)
