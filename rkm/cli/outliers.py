"""`rkm outliers`: the table of a saved model's scores."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from rkm.cli import options, origins, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import tally
from rkm.cli.messages import argument
from rkm.cli.models import judge
from rkm.io import decoding
from rkm.io.names import Index
from rkm.io.resizing import Resized


@click.command(
    "outliers", cls=Command, example="rkm outliers model.safetensors photos -o outliers.csv"
)
@options.model
@options.images
@options.output("outliers.csv", "The table: path, score, flagged, reason, hash.")
@options.cut
@options.contamination
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def command(model: Path, images: Path, output: Path, force: bool, **settings: Any) -> None:
    """Score IMAGES by MODEL, which `rkm fit` wrote, and list them, worst first."""
    outputs.check_file(output, [model, images], records.OUTLIERS, force)
    estimator, collection, scores = judge(model, images, **settings)
    flagged = scores > -estimator.offset_
    worst = np.argsort(-scores, kind="stable")
    reasons = []
    if len(bad := worst[: flagged.sum()]):
        reasons = estimator.explain(collection.images[bad], originals=collection.originals(bad))
    reasons += [""] * (len(worst) - len(reasons))
    unreadable = collection.unreadable
    names = [*unreadable, *(collection.names[row] for row in worst)]
    hashes = Index(images).hashes(names)
    table: dict[str, list[Any]] = {
        "path": names,
        "score": [None] * len(unreadable) + scores[worst].tolist(),
        "flagged": [True] * len(unreadable) + flagged[worst].tolist(),
        "reason": [f"unreadable: {cause}" for cause in unreadable.values()] + reasons,
    }
    if _depth_matters(collection, images):
        table["bit_depth"] = [collection.bit_depth] * len(names)  # for the review
    table["hash"] = hashes

    target = outputs.Output(output, records.OUTLIERS, images, hashes, force)
    by_name = dict(zip(collection.names, scores.tolist(), strict=True))
    target.check(lambda path: origins.outliers_are_of(path, hashes, by_name))
    outputs.write_table(output, list(table), zip(*table.values(), strict=True))
    target.remember()
    click.echo(f"{tally(flagged, collection)} Wrote {argument(output)}.")


def _depth_matters(collection: Resized, source: Path) -> bool:
    """A model may bring a bit depth to a set that has no file of more than 8 bits."""
    if collection.bit_depth is None or not source.is_dir():
        return False
    with decoding.own_limits():
        return any(decoding.header(source / name).deep for name in collection.names)
