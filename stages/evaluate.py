"""Compare the methods with the truth: metrics/summary.json and metrics/samples.png."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from rkm.figures import comparison, save_figure
from rkm.metrics.detection import detection_metrics
from rkm.metrics.pixels import median_image, pixel_errors
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params

METHODS = ("vae", "beta_vae", "gen_rkm", "robust")


def main(params: Params) -> None:
    test = np.load(files.raw_images(params.dataset, "test"))
    outputs = {method: np.load(files.generated(method)) for method in METHODS}
    table = {
        method: json.loads(files.measures(method).read_text())
        | pixel_errors(test, output["reconstructed"], output["denoised"])
        for method, output in outputs.items()
    }
    robust = outputs["robust"]
    mask = np.load(files.TRUE_MASK)
    table["robust"] |= detection_metrics(mask, robust["scores"], robust["weights"] < 1)
    median = median_image(np.load(files.TRAIN_IMAGES))
    table["median"] = pixel_errors(test, median, median)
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
