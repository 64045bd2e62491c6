"""Compare the methods with the truth, write metrics/summary.json and draw the figures.

This is the only stage that uses which training images are truly bad.
"""

import json
from typing import Any

import numpy as np

from rkm.experiments.datasets.folder import known_bad
from rkm.experiments.metrics.errors import (
    absolute_error,
    detection_metrics,
    median_image,
    nearest_distance,
    squared_error,
)
from rkm.experiments.metrics.results import Metrics, Results, measure_all
from rkm.utils.errors import RKMError
from stages.figures import Excerpt, draw_figures
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Data, Params


def main(params: Params) -> None:
    truth = true_outliers(params.data)
    summarise(params, truth)
    excerpt = Excerpt.of_workspace(truth)
    excerpt.save(files.EXCERPT)
    draw_figures(excerpt, params.dataset)


def true_outliers(data: Data) -> np.ndarray:
    """Return the mask of the training images that were corrupted, or that the user lists as bad."""
    corrupted = np.load(files.TRUE_MASK)
    if not (data.path and data.truth):
        return corrupted
    bad = known_bad(data.truth, data.path, data.test_path).images
    listed = np.array([name in bad for name in files.TrainingRows.load().names])
    if listed.all():
        raise RKMError(f"{data.truth} lists every training image. Keep only the rows of bad files.")
    print(f"data.truth lists {listed.sum()} training images, and {len(bad) - listed.sum()} others.")
    return corrupted | listed


def summarise(params: Params, truth: np.ndarray) -> None:
    train = np.load(files.TRAIN_IMAGES)
    with np.load(files.TEST_IMAGES) as stored:
        test, held_out = stored["clean"], stored["held_out"]
    with np.load(files.split(params.dataset)) as split:
        factors = split.get("factors", np.empty((0, 0), int))

    table = {}
    for method in files.METHODS:
        known = json.loads(files.measures(method).read_bytes())
        with np.load(files.generated(method)) as outputs:
            if method == "robust":
                known |= detection_metrics(truth, outputs["scores"], outputs["flagged"])
            results = Results(outputs, train, test, factors, params.seed, held_out)
            table[method] = measure_all(results, known, params.evaluate.metric_params)
    new, median = test[held_out], median_image(train)
    table["median"] = {
        "reconstruction_mse": squared_error(new, median),
        "denoise_mae": absolute_error(new, median),
    }
    table["held_out"] = {"nearest_distance": nearest_distance(new, train) if len(new) else None}

    summary: dict[str, Any] = {}
    for method, metrics in table.items():
        for metric, value in metrics.items():
            summary[f"{method}.{metric}"] = None if value is None else float(f"{value:.5g}")
    features, samples = params.evaluate.features, params.evaluate.samples
    summary["distance.features"] = features
    summary["distance.samples"] = samples
    summary["distance.test_images"] = len(test)
    files.write_json(files.SUMMARY, summary)
    print_table(table)
    print(f"Errors: on the {len(new)} of {len(test)} test images that no method was trained on.")
    print(f"Distances: {samples} samples against {len(test)} test images, on {features} features.")


def print_table(table: dict[str, Metrics]) -> None:
    """Print a column for each method and a row for each metric."""
    names = dict.fromkeys(name for metrics in table.values() for name in metrics)
    width = max(map(len, names))
    print(" " * width, *(f"{method:>9}" for method in table))
    for name in names:
        values = [metrics.get(name) for metrics in table.values()]
        cells = ["-" if value is None else f"{value:.4g}" for value in values]
        print(name.ljust(width), *(cell.rjust(9) for cell in cells))


if __name__ == "__main__":
    run(main)
