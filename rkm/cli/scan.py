"""`rkm scan`: the table of what is wrong with a set's images."""

import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.cli.options import PATH, Number
from rkm.scan.checks import CHECK_NAMES, OF_ANNOTATIONS, check_class, chosen_checks
from rkm.scan.gate import findings_to_fail_on
from rkm.utils.errors import RKMError
from rkm.utils.paths import check_apart

if TYPE_CHECKING:
    from rkm.io.image_set import ImageSet
    from rkm.scan.scanner import Scanner

FAILED = 3  # The exit status for a finding of --fail-on. An error has 1, and a wrong option 2.


@click.command("scan", cls=Command, example="rkm scan photos -o scan.csv")
@options.images
@options.output("scan.csv", "The table, worst first.")
@click.option(
    "--checks",
    metavar="A,B",
    help=f"Some of {', '.join(CHECK_NAMES)}.  [default: all but defect]",
)
@click.option(
    "--cut",
    type=Number(0, 100, min_open=True),
    help="Flag scores above this. Lower flags more; a typical image scores 0.  [default: 1]",
)
@options.contamination
@click.option(
    "--learn-from",
    type=PATH,
    help="Score IMAGES against this reference set, and seek their copies there too.  "
    "[default: against themselves]",
)
@click.option(
    "--fail-on",
    metavar="A,B",
    help=f"Exit with status {FAILED} on these findings, such as damaged,duplicate, or on any.",
)
@click.option("--json", type=PATH, help="Also write the summary to this JSON file.")
@click.option(
    "--classes/--no-classes",
    default=True,
    show_default=True,
    help="Whether subfolders are classes, each with a topic of its own.",
)
@options.layout("auto")
@click.option(
    "--labels",
    type=PATH,
    help="A CSV table with the columns path and label.  [default: the subfolders]",
)
@click.option(
    "--decisions",
    type=PATH,
    help="Rank the undecided images by the scan and by this table of a review's decisions.",
)
@click.option(
    "--heat-maps",
    type=PATH,
    help="Write images of where the defects lie to this folder. Adds the check defect.",
)
@click.option(
    "--embeddings",
    type=PATH,
    help="Also write the images' embeddings to this .npy file, in the table's order.",
)
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def command(
    images: Path,
    output: Path,
    checks: str | None,
    cut: float | None,
    contamination: float | None,
    learn_from: Path | None,
    fail_on: str | None,
    json: Path | None,
    classes: bool,
    layout: str | None,
    labels: Path | None,
    decisions: Path | None,
    heat_maps: Path | None,
    embeddings: Path | None,
    backbone: str | None,
    bit_depth: int | None,
    force: bool,
    device: str,
    precision: str,
) -> None:
    """Find the damaged, poor, off-topic, copied, mislabelled and odd-sized images in IMAGES.

    It learns what is normal from the set itself, and trains no generator. Features are cached, so
    an interrupted scan goes on, and another threshold or a few new files take seconds. Started with
    torchrun, the processes share the files.
    """
    further = ["defect"] if heat_maps else []
    names = chosen_checks(checks, is_annotated=True) + further
    if cut is not None and contamination is not None:
        raise RKMError("--cut and --contamination both set the threshold. Give one of them.")
    if labels and not classes:
        raise RKMError("--labels gives classes, and --no-classes ignores them. Give one of them.")
    failing = findings_to_fail_on(fail_on, names) or []

    from rkm.cli import origins, outputs, records
    from rkm.io.decisions import check_decisions_file
    from rkm.io.layouts.annotations import AUTO
    from rkm.scan.heat_maps import check_heat_map_folder
    from rkm.scan.reference import remembering_files
    from rkm.scan.scanner import CheckWarning, Scanner
    from rkm.training import job
    from rkm.utils.devices import resolve_device

    with job.started(resolve_device(device)) as own_device:
        is_main = job.is_main()
        # The summary says what the checks' warnings would, and only one process speaks.
        warnings.simplefilter("ignore", CheckWarning if is_main else UserWarning)
        if is_main:
            inputs = [images, learn_from, labels, decisions]
            _check_outputs(output, json, embeddings, heat_maps, inputs, force)
        if is_main and decisions:
            check_decisions_file(decisions)
        reference = None
        if learn_from:
            with remembering_files(learn_from):
                reference = _open(learn_from, bit_depth, AUTO)
        image_set = _open(images, reference.bit_depth if reference else bit_depth, layout or AUTO)
        is_annotated = image_set.annotations.can_be_checked or OF_ANNOTATIONS in failing
        table = outputs.Output(output, records.SCAN, images, image_set.hashes, force)
        planned = [(table, partial(origins.table_is_of, hashes=image_set.hashes))]
        if json:
            summary = replace(table, path=json, kind=records.SUMMARY, option="--json")
            planned.append((summary, partial(origins.summary_is_of, hashes=image_set.hashes)))
        for file, is_of_set in planned if is_main else []:
            file.check(is_of_set)
        if is_main and heat_maps:
            check_heat_map_folder(heat_maps, image_set, force)
        thresholds = {"cut": cut, "contamination": contamination}
        scanner = Scanner(
            chosen_checks(checks, is_annotated) + further,
            classes=classes,
            backbone=backbone,
            bit_depth=bit_depth,
            device=str(own_device),
            precision=precision,
            verbose=is_main,
        ).set_params(**{name: value for name, value in thresholds.items() if value is not None})
        scanner.fit(image_set, labels, learn_from=reference, decisions=decisions)
    if not is_main:
        return

    for file, is_of_set in planned:  # They are checked again, since a scan can take hours.
        file.check(is_of_set)
    written = [f"Wrote {argument(output)}, worst first."]
    if embeddings:
        array = replace(table, path=embeddings, kind=records.EMBEDDINGS, option="--embeddings")
        array.check(partial(origins.embeddings_are_of, embeddings=scanner.embeddings_))
        scanner.write_embeddings(embeddings)
        array.remember()
        written.append(
            f"Wrote {argument(embeddings)}, a row for each of the table's, in its order."
        )
    heat_map_files = None
    if heat_maps and scanner.heat_maps_ is not None:
        heat_map_files = scanner.write_heat_maps(image_set, heat_maps, force=force)
        written.append(f"Wrote a heat map of each image to {argument(heat_maps)}.")
    scanner.write_table(output, heat_map_files)
    table.remember()
    if json:
        scanner.write_json(json, fail_on)
        summary.remember()
        written.append(f"Wrote the summary to {argument(json)}.")
    click.echo("\n".join([scanner.summary(), *written]))
    if decisions:
        files = f"{argument(images)} {argument(output)} --decisions {argument(decisions)}"
        click.echo(f"Next: go on with the review, in this order: `rkm review {files}`.")
    else:
        _advise(scanner, argument(images), argument(output))
    if fail_on is not None:
        _exit_if_failed(scanner.gate(fail_on))


def _check_outputs(
    table: Path,
    summary: Path | None,
    embeddings: Path | None,
    heat_maps: Path | None,
    given: list[Path | None],
    force: bool,
) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace a user's file."""
    from rkm.cli import outputs, records

    inputs = [path for path in given if path]
    outputs.check_file(table, inputs, records.SCAN, force)
    if summary:
        if os.path.realpath(summary) == os.path.realpath(table):
            raise RKMError(f"-o and --json both name {summary}. Give each a file of its own.")
        outputs.check_file(summary, inputs, records.SUMMARY, force)
    if embeddings:
        outputs.check_embeddings(embeddings, inputs, force)
    if heat_maps:
        for path in inputs:
            check_apart(heat_maps, path, "--heat-maps")


def _open(path: Path, bit_depth: int | None, layout: str) -> "ImageSet":
    """List a set before the scan, since the outputs are checked against its hashes."""
    from rkm.training import job

    images = job.open_images(path, bit_depth, layout)
    for note in images.notes:
        warnings.warn(note, stacklevel=1)
    return images


def _exit_if_failed(summary: dict[str, Any]) -> None:
    """Say whether the images have passed, and end the command with a status if they have not."""
    unchecked = "; ".join(
        f"{name} was not sought: {why}" for name, why in summary["unchecked"].items()
    )
    if summary["failing"]:
        found = ", ".join(f"{name} ({count:,})" for name, count in summary["failing"].items())
        click.echo(f"Failed on {found}{f'; {unchecked}' if unchecked else ''}.", err=True)
        raise click.exceptions.Exit(FAILED)
    if unchecked:
        raise RKMError(
            f"The images cannot pass, since {unchecked}. Take that out of --fail-on, or give "
            "--learn-from a set that the check suits."
        )
    click.echo(f"Passed: no image has any of the findings {', '.join(summary['fail_on'])}.")


def _advise(scanner: "Scanner", source: str, table: str) -> None:
    if any(scanner.n_distinct_ < check_class(name).MIN_IMAGES for name in scanner.skipped_):
        click.echo("To scan a few images, compare them with a larger set: --learn-from DIR.")
    elif any(score is not None for score in scanner.table_["score"]):
        click.echo(
            "Next: look at the flagged images before you delete any: "
            f"`rkm review {source} {table}`.\n"
            f"  The threshold was {-scanner.offset_:.2f}. A lower --cut flags more, and takes "
            "seconds now.\n"
            f"  `rkm report {table} {source}` writes one page to send.\n"
            f"  `rkm fit {source}` learns a generator without the bad images.\n"
            f"  `rkm repair {source}` removes noise and JPEG blocks."
        )
