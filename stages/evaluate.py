"""Compare the methods with the truth: metrics/summary.json."""

import json
from typing import Any

import numpy as np

from rkm.experiments.metrics.errors import (
    absolute_error,
    detection_metrics,
    median_image,
    nearest_distance,
    squared_error,
)
from rkm.experiments.metrics.outcome import Results, measure_all
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params
from stages.support.truth import true_mask


def main(params: Params) -> None:
    test, train = np.load(files.raw_images(params.dataset, "test")), np.load(files.TRAIN_IMAGES)
    factors, median = np.load(files.true_factors(params.dataset)), median_image(train)
    held_out = np.load(files.HELD_OUT)
    table = {}
    for method in files.METHODS:
        outputs, known = (
            np.load(files.generated(method)),
            json.loads(files.measures(method).read_text()),
        )
        if method == "robust":
            known |= detection_metrics(true_mask(params), outputs["scores"], outputs["flagged"])
        outcome = Results(outputs, train, test, factors, params.seed, held_out)
        table[method] = measure_all(outcome, known)
    new = test[held_out]
    table["median"] = {
        "reconstruction_mse": squared_error(new, median),
        "denoise_mae": absolute_error(new, median),
    }
    table["held_out"] = {"nearest_distance": nearest_distance(new, train) if len(new) else None}
    summary: dict[str, Any] = {
        f"{method}.{metric}": value if value is None else float(f"{value:.5g}")
        for method, row in table.items()
        for metric, value in row.items()
    }
    features, samples = params.evaluate.features, params.evaluate.samples
    summary["distance.features"] = features
    summary["distance.samples"], summary["distance.test_images"] = samples, len(test)
    files.write_json(files.SUMMARY, summary)
    show(table)
    print(f"Errors: on the {len(new)} of {len(test)} test images that no method was trained on.")
    print(f"Distances: {samples} samples against {len(test)} test images, on {features} features.")


def show(table: dict[str, dict[str, float | None]]) -> None:
    metrics = dict.fromkeys(metric for row in table.values() for metric in row)
    width = max(map(len, metrics))
    print(" " * width, *(f"{method:>9}" for method in table))
    for metric in metrics:
        values = (row.get(metric) for row in table.values())
        print(metric.ljust(width), *("-".rjust(9) if x is None else f"{x:9.4g}" for x in values))


if __name__ == "__main__":
    run(main)
