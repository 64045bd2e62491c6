"""Compare the methods with the truth: metrics/summary.json."""

import json

import numpy as np

from rkm.metrics.detection import detection_metrics
from rkm.metrics.pixels import absolute_error, median_image, nearest_distance, squared_error
from rkm.runtime.seeds import derive_seed
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    test = np.load(files.raw_images(params.dataset, "test"))
    outputs = {method: np.load(files.generated(method)) for method in files.METHODS}
    train = np.load(files.TRAIN_IMAGES)
    median = median_image(train)
    table = {
        method: json.loads(files.measures(method).read_text())
        | {
            "reconstruction_mse": squared_error(test, output["reconstructed"]),
            "denoise_mae": absolute_error(test, output["denoised"]),
            "projection_mae": absolute_error(test, output["projected"]),
            "nearest_distance": nearest_distance(output["samples"][0], train),
        }
        for method, output in outputs.items()
    }
    if (factors := np.load(files.true_factors(params.dataset))).size:
        from rkm.metrics.disentanglement import dci  # only these sets wait for scikit-learn

        for method, output in outputs.items():
            table[method] |= dci(output["test_codes"], factors, derive_seed(params.seed, "dci"))
    scores, weights = outputs["robust"]["scores"], outputs["robust"]["weights"]
    table["robust"] |= detection_metrics(np.load(files.TRUE_MASK), scores, weights < 1)
    table["median"] = {
        "reconstruction_mse": squared_error(test, median),
        "denoise_mae": absolute_error(test, median),
    }
    table["held_out"] = {"nearest_distance": nearest_distance(test, train)}
    summary = {
        f"{method}.{metric}": value if value is None else float(f"{value:.5g}")
        for method, row in table.items()
        for metric, value in row.items()
    }
    files.write_json(files.SUMMARY, summary)
    show(table)


def show(table: dict[str, dict[str, float | None]]) -> None:
    metrics = dict.fromkeys(metric for row in table.values() for metric in row)
    width = max(map(len, metrics))
    print(" " * width, *(f"{method:>9}" for method in table))
    for metric in metrics:
        values = (row.get(metric) for row in table.values())
        print(metric.ljust(width), *("-".rjust(9) if x is None else f"{x:9.4g}" for x in values))


if __name__ == "__main__":
    run(main)
