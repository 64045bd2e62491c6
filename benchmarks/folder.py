"""The command line on 1,000 MNIST PNGs, 50 of them noised.

    python -m benchmarks.folder NEW_FOLDER

Leaves the images, the model and the table in that folder, to try the other commands on.
"""

import csv
import subprocess
import sys
import time
from pathlib import Path

import click
import numpy as np
from PIL import Image

from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets.published import mnist_5k


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    def seconds(*arguments: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rkm", *arguments], cwd=folder, check=True)
        return time.perf_counter() - start

    images, mask = contaminate(mnist_5k().train[:1000], "noise", 0.05, np.random.default_rng(1))
    (folder / "digits").mkdir(parents=True)
    for index, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(folder / f"digits/{index:03}.png")
    asking, fitting = seconds("--help"), seconds("fit", "digits")
    seconds("outliers", "model.safetensors", "digits")
    with (folder / "outliers.csv").open(encoding="utf-8") as file:
        worst = [int(Path(row["path"]).stem) for row in csv.DictReader(file)][:50]
    print(f"--help: {asking:.2f} s; fit: {fitting:.0f} s")
    print(f"Planted images among the worst 50: {mask[worst].sum()}")


if __name__ == "__main__":
    main()
