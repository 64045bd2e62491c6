"""One method's samples against the test images: the slow part of evaluation, cached."""

from statistics import fmean, stdev

import numpy as np

from rkm.experiments.metrics.features import FeatureNetwork
from rkm.experiments.metrics.frechet import Moments
from rkm.experiments.metrics.samples import Manifold, Reference, compare
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params, method: str) -> None:
    network = FeatureNetwork(params.evaluate.features, announced_device(params.device))
    stored = np.load(files.REFERENCE)
    moments = Moments(stored["mean"], stored["covariance"])
    manifold = Manifold(stored["points"], stored["squared_radii"])
    reference = Reference(moments, manifold, bool(stored["enough"]))
    samples = np.load(files.generated(method))["samples"]
    draws = [compare(reference, network(draw)) for draw in samples]
    distances, precisions, recalls = (
        [value for value in (draw[key] for draw in draws) if value is not None]
        for key in ("distance", "precision", "recall")
    )
    measures = {
        network.distance_name: fmean(distances) if distances else None,
        "sample_precision": fmean(precisions) if precisions else None,
        "sample_recall": fmean(recalls) if recalls else None,
    }
    if len(draws) > 1:
        measures[f"{network.distance_name}_std"] = stdev(distances) if distances else None
    files.write_json(files.measures(method), measures)
    if not recalls:
        print(
            f"The Fréchet distance and sample_recall are null: on {network.name} features they "
            f"need evaluate.samples above {len(moments.mean):,}."
        )


if __name__ == "__main__":
    run(main)
