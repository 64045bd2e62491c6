"""`rkm report`: one page on what a scan has found, or on what a model flags and has learnt."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.utils.errors import RKMError, parameter
from rkm.utils.paths import writing
from rkm.utils.progress import plural

TABLE_OPTIONS = ("decisions", "layout")
MODEL_OPTIONS = ("cut", "contamination", "backbone", "device", "precision")


@click.command("report", cls=Command, example="rkm report scan.csv photos -o report.html")
@click.argument("source", metavar="TABLE_OR_MODEL", type=options.PATH)
@options.images
@options.output("report.html", "The page. It is one file and works offline.")
@options.decisions
@options.layout("as the scan read it")
@options.cut
@options.contamination
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def command(
    source: Path,
    images: Path,
    output: Path,
    decisions: Path | None,
    layout: str | None,
    cut: float | None,
    contamination: float | None,
    force: bool,
    **parameters: Any,
) -> None:
    """Write one page, to read or to send, on what is flagged in IMAGES.

    With the table of `rkm scan` or `rkm outliers`, it has the counts, examples of each finding, and
    the classes and splits before and after cleaning. With the model of `rkm fit`, it shows what
    that flags and has learnt. The two arguments may come in either order.

    --decisions and --layout are for a table. --cut, --contamination, --backbone, --device and
    --precision are for a model.
    """
    from rkm.cli import origins, outputs, records

    source, images = _in_order(source, images)
    is_model = _is_model(source)
    _check_options(source, is_model)
    inputs = [source, images, decisions or source.with_name("decisions.csv")]
    outputs.check_file(output, inputs, records.REPORT, force)
    if is_model:
        from rkm.cli import models

        estimator = models.load(source, **parameters)
        image_set = models.open_for(estimator, images)
        report = estimator.report(image_set, cut=cut, contamination=contamination)
        tally = models.tally(report.flagged, len(image_set.unreadable))
    else:
        from rkm import report_scan

        depth = parameters["bit_depth"]
        report = report_scan(images, source, decisions=decisions, layout=layout, bit_depth=depth)
        tally = f"{report.flagged.sum():,} of {plural(len(report.flagged), 'image')} are flagged."

    def is_of_set(path: Path) -> bool:
        if origins.report_is_of(path, report.hashes):
            return True
        return is_model and origins.early_report_is_of(path, image_set, estimator.image_shape_)

    target = outputs.Output(output, records.REPORT, images, report.hashes, force)
    target.check(is_of_set)
    with writing(output):
        report.save(output)
    target.remember()
    click.echo(f"{tally} Wrote {argument(output)}.")


def _in_order(first: Path, second: Path) -> tuple[Path, Path]:
    """Return the table or the model, and then the images."""

    def holds_images(path: Path) -> bool:
        return path.is_dir() or path.suffix.lower() in (".npy", ".npz")

    is_mistyped = second.exists() and not first.exists()
    if not holds_images(second) and (holds_images(first) or is_mistyped):
        first, second = second, first
    if holds_images(first) or not first.is_file():
        fault = "is neither a table nor a model" if first.exists() else "does not exist"
        raise RKMError(
            f"{first} {fault}. Give the images with the table that `rkm scan` wrote for them, or "
            "with the model of `rkm fit`."
        )
    return first, second


def _is_model(path: Path) -> bool:
    """Return whether a file is named like a model, or starts as one: with a length, and JSON."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"


def _check_options(source: Path, is_model: bool) -> None:
    """Refuse an option that would have no effect on this kind of report."""
    context = click.get_current_context()
    for name in TABLE_OPTIONS if is_model else MODEL_OPTIONS:
        if context.get_parameter_source(name) is ParameterSource.DEFAULT:
            continue
        if is_model:
            raise RKMError(
                f"{parameter(name)} applies only to a table, and {source} is a model. Leave it out."
            )
        raise RKMError(
            f"{parameter(name)} applies only to a model, and {source} is a table, whose flags are "
            f"shown as they are. Leave it out, or scan again with {parameter(name)}."
        )
