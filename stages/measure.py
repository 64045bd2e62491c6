"""One method's samples against the test images: the slow part of evaluation, cached."""

import numpy as np

from rkm.metrics.features import FeatureNetwork
from rkm.metrics.frechet import Moments, frechet_distance
from rkm.metrics.manifold import Manifold, precision_and_recall
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    stored = np.load(files.REFERENCE)
    moments = Moments(stored["mean"], stored["covariance"])
    manifold = Manifold(stored["points"], stored["squared_radii"])
    draws = []
    for features in map(network, np.load(files.generated(method))["samples"]):
        distance = frechet_distance(moments, Moments.of(features, "samples"))
        draws.append((distance, *precision_and_recall(manifold, Manifold.of(features))))
    names = network.distance_name, "sample_precision", "sample_recall"
    measures = dict(zip(names, np.mean(draws, axis=0).tolist(), strict=True))
    if len(draws) > 1:
        measures[f"{network.distance_name}_std"] = float(np.std(draws, axis=0, ddof=1)[0])
    files.write_json(files.measures(method), measures)


if __name__ == "__main__":
    run(main)
