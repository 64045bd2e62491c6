"""Compare what the model's own detector and the scan find, which `--evidence auto` rests on.

python -m benchmarks.evidence FOLDER

The images are corrupted with the pipeline's kinds, and scored by the detector, the scan and both.
On photographs, asking for both leaves the model's detector out.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd

from benchmarks.showing import show
from rkm import RobustGenRKM, Scanner
from rkm.experiments.contamination import plant
from rkm.experiments.datasets.folder import list_originals, write_originals
from rkm.experiments.metrics.errors import detection_metrics
from rkm.genrkm.outliers.scan_detector import CHECKS
from rkm.io.resizing import Resized, read_images

CASES = ("mixed", 0.1), ("noise", 0.2), ("noise", 0.45)  # the pipeline's kinds, and their shares


def figures(source: Resized, count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Yield each detector's figures. The scan sees the damage at each file's own size."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(source.images))[:count]
    for kind, share in CASES:
        planted = plant(source.images[rows], kind, share, rng)
        with TemporaryDirectory() as scratch:
            write_originals(Path(scratch), source.originals(rows), planted, None, rng)
            files, corrupted = list_originals(Path(scratch)), read_images(Path(scratch))
            images = corrupted.images[
                np.argsort([int(Path(name).name) for name in corrupted.names])
            ]
            found: dict[str, Any] = {
                "model": RobustGenRKM(evidence="model", random_state=seed).fit(images),
                "scan": Scanner(CHECKS).fit(files),
                "both": RobustGenRKM(evidence="scan", random_state=seed).fit(
                    images, originals=files
                ),
            }
        for evidence, each in found.items():
            measured = detection_metrics(planted.mask, each.outlier_scores_, each.outlier_mask_)
            yield {"kind": kind, "share": share, "evidence": evidence, **measured}


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--count", default=500, show_default=True, help="Images drawn from the source.")
@click.option("--seed", default=4, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(source: Path, count: int, seed: int, output: Path | None) -> None:
    table = pd.DataFrame(figures(read_images(source), count, seed)).round(4)
    show(table, output)


if __name__ == "__main__":
    main()
