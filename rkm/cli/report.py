"""`rkm report`: one page on what a saved model flags and has learnt."""

from pathlib import Path
from typing import Any

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.utils.paths import writing


@click.command("report", cls=Command, example="rkm report model.safetensors photos -o report.html")
@options.model
@options.images
@options.output("report.html", "The page. It is one file and works offline.")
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
    """Show what is flagged in IMAGES, and what MODEL has learnt."""
    from rkm.cli import models, origins, outputs, records

    outputs.check_file(output, [model, images], records.REPORT, force)
    estimator = models.load(model, **parameters)
    image_set = models.open_for(estimator, images)
    report = estimator.report(image_set, cut=cut, contamination=contamination)

    target = outputs.Output(output, records.REPORT, images, image_set.hashes, force)
    target.check(lambda path: origins.report_is_of(path, image_set, estimator.image_shape_))
    with writing(output):
        report.save(output)
    target.remember()
    tally = models.tally(report.flagged, len(image_set.unreadable))
    click.echo(f"{tally} Wrote {argument(output)}.")
