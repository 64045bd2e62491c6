"""`rkm outliers`: the table of a saved model's scores."""

from pathlib import Path

import click
import numpy as np

from rkm.cli import outputs
from rkm.cli.messages import argument, read, tally
from rkm.cli.models import load


def run(model: Path, images: Path, output: Path, backbone: str | None, device: str) -> None:
    outputs.check_file(output, [model, images])
    estimator = load(model, device, backbone)
    collection = read(images, shape=estimator.image_shape_)
    scores = -estimator.score_samples(collection.images, originals=collection.originals())
    flagged = scores > -estimator.offset_
    worst = np.argsort(-scores, kind="stable")
    reasons = []
    if len(bad := worst[: flagged.sum()]):
        reasons = estimator.explain(collection.images[bad], originals=collection.originals(bad))
    reasons += [""] * (len(worst) - len(reasons))
    rows: list[tuple[object, ...]] = [
        (name, None, True, f"unreadable: {cause}") for name, cause in collection.unreadable.items()
    ]
    rows += [
        (collection.names[i], float(scores[i]), bool(flagged[i]), reason)
        for i, reason in zip(worst, reasons, strict=True)
    ]
    outputs.write_table(output, ["path", "score", "flagged", "reason"], rows)
    click.echo(f"{tally(flagged, collection)} Wrote {argument(output)}.")
