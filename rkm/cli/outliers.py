"""`rkm outliers`: the table of a saved model's scores."""

from pathlib import Path
from typing import Any

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.utils.paths import writing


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
def command(
    model: Path,
    images: Path,
    output: Path,
    cut: float | None,
    contamination: float | None,
    force: bool,
    **parameters: Any,
) -> None:
    """Score IMAGES by MODEL, which `rkm fit` wrote, and list them, worst first."""
    from rkm.cli import models, origins, outputs, records

    outputs.check_file(output, [model, images], records.OUTLIERS, force)
    estimator = models.load(model, **parameters)
    image_set = models.open_for(estimator, images)
    table = estimator.outliers(image_set, cut=cut, contamination=contamination)

    rows = zip(table["path"], table["score"], strict=True)
    scores = {name: score for name, score in rows if score is not None}
    target = outputs.Output(output, records.OUTLIERS, images, image_set.hashes, force)
    target.check(lambda path: origins.outliers_are_of(path, image_set.hashes, scores))
    with writing(output):
        table.save(output)
    target.remember()
    tally = models.tally(table["flagged"], len(image_set.unreadable))
    click.echo(f"{tally} Wrote {argument(output)}.")
