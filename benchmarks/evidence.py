"""Whether the scan helps the robust model on small images: the case for `--evidence auto`.

python -m benchmarks.evidence FOLDER_OR_ARRAY
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from rkm import RobustGenRKM
from rkm.datasets.contamination import contaminate
from rkm.generation.fidelity import detail_kept
from rkm.images.files import read_images
from rkm.metrics.detection import detection_metrics

CASES = {"noise": 0.2, "mixed": 0.1}  # the pipeline's kinds, and their shares


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--count", default=500, show_default=True, help="Images drawn from the source.")
@click.option("--seed", default=4, show_default=True)
def main(source: Path, count: int, seed: int) -> None:
    rng, rows = np.random.default_rng(seed), []
    clean = rng.permutation(read_images(source).images)[:count]
    for kind, share in CASES.items():
        images, bad = contaminate(clean, kind, share, rng)
        for evidence in ("model", "scan"):
            model = RobustGenRKM(evidence=evidence, random_state=seed).fit(images)
            redrawn = model.inverse_transform(model.codes_[~bad])
            rows.append(
                {
                    "kind": kind,
                    "evidence": evidence,
                    **detection_metrics(bad, model.outlier_scores_, model.outlier_mask_),
                    "detail_kept": detail_kept(images[~bad] / 255, redrawn),
                }
            )
    click.echo(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
