"""`rkm outliers`: the table of a saved model's scores."""

from pathlib import Path

import click
import numpy as np

from rkm.cli import outputs
from rkm.cli.messages import argument, read, tally
from rkm.cli.models import load


def run(model: Path, images: Path, output: Path, device: str) -> None:
    outputs.check_file(output, [model, images])
    estimator = load(model, device)
    collection = read(images, shape=estimator.image_shape_)
    scores = -estimator.score_samples(collection.images)
    flagged = scores > -estimator.offset_
    worst = np.argsort(-scores, kind="stable")
    reasons = estimator.explain(collection.images[worst[: flagged.sum()]]) if flagged.any() else []
    reasons += [""] * (len(worst) - len(reasons))
    rows: list[outputs.Row] = [
        (name, None, True, f"unreadable: {cause}") for name, cause in collection.unreadable.items()
    ]
    rows += [
        (collection.names[i], round(float(scores[i]), 3), bool(flagged[i]), reason)
        for i, reason in zip(worst, reasons, strict=True)
    ]
    outputs.write_table(output, rows)
    click.echo(f"{tally(flagged, collection)} Wrote {argument(output)}.")
