"""Compare the methods with the truth: metrics/summary.json and metrics/samples.png."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from rkm.figures import comparison, save_figure
from rkm.metrics.detection import detection_metrics
from rkm.metrics.pixels import absolute_error, median_image, nearest_distance, squared_error
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params

METHODS = ("vae", "beta_vae", "gen_rkm", "robust")


def main(params: Params) -> None:
    test = np.load(files.raw_images(params.dataset, "test"))
    outputs = {method: np.load(files.generated(method)) for method in METHODS}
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
    files.write_json(Path("metrics/summary.json"), summary)
    figure = comparison(
        {method: output["samples"][0] for method, output in outputs.items()},
        {method: output["denoised"] for method, output in outputs.items()},
        test,
        np.load(files.NOISY_TEST_IMAGES),
    )
    save_figure(figure, Path("metrics/samples.png"))
    print(pd.DataFrame(table).to_string(float_format="{:.4g}".format, na_rep="-"))


if __name__ == "__main__":
    run(main)
