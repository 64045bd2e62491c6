"""One method's Fréchet distance: the slow part of evaluation, cached per method."""

import numpy as np

from rkm.metrics.features import FeatureNetwork
from rkm.metrics.frechet import Moments, frechet_distance
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    reference = Moments(**np.load(files.REFERENCE))
    draws = np.load(files.generated(method))["samples"]
    distances = [frechet_distance(reference, Moments.of(network(draw))) for draw in draws]
    measures = {network.distance_name: float(np.mean(distances))}
    if len(distances) > 1:
        measures[f"{network.distance_name}_std"] = float(np.std(distances, ddof=1))
    files.write_json(files.measures(method), measures)


if __name__ == "__main__":
    run(main)
