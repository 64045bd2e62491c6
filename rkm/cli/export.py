"""`rkm export`: the clean set, and an account of what is not in it."""

import os
from functools import partial
from pathlib import Path

import click

from rkm.cli import options
from rkm.cli.decisions import command_line, decisions_file, shown
from rkm.cli.group import Command
from rkm.cli.options import PATH
from rkm.io.decisions import finding
from rkm.io.decisions.matching import read_decisions
from rkm.io.decisions.table import Decision
from rkm.io.tables import write_table
from rkm.review.export import summary
from rkm.review.export.choice import judge
from rkm.review.export.extras import extras, listing
from rkm.review.export.layout import lay_out
from rkm.review.export.manifest import Manifest
from rkm.review.export.writing import Plan, check_file, write_file, write_files
from rkm.review.reviewed_set import ReviewedSet
from rkm.scan.table import FINDINGS
from rkm.utils.errors import RKMError
from rkm.utils.paths import check_apart, try_writing, writing
from rkm.utils.progress import plural

LIST = "images.csv"


@click.command("export", cls=Command, example="rkm export photos scan.csv -o clean")
@options.images
@options.table
@options.output(
    "clean", "The folder for the clean set. With --mode list, also a .csv or .txt file."
)
@options.decisions
@click.option(
    "--mode",
    default="copy",
    show_default=True,
    type=click.Choice(["copy", "link", "list"]),
    help="Copy the files, make symbolic links to them, or write only their names.",
)
@click.option(
    "--exclude",
    metavar="A,B",
    help="The findings that leave an undecided image out, such as damaged,duplicate, or none.  "
    "[default: all]",
)
@click.option(
    "--left-out",
    type=PATH,
    help="Also write a CSV table of each file that was left out, and why.",
)
def command(
    images: Path,
    table: Path,
    output: Path,
    decisions: Path | None,
    mode: str,
    exclude: str | None,
    left_out: Path | None,
) -> None:
    """Write the clean set: the unflagged and the kept images, byte for byte.

    Decisions outrank the flags of TABLE. Relabelled images go under their new class, and a.txt goes
    with a.jpg. IMAGES is never changed. A rerun brings rkm's own files in the folder in line, and
    touches no others.
    """
    excluding = _findings(exclude)
    if mode == "list" and output.suffix.lower() not in (".csv", ".txt"):
        output = output / LIST
    for place, option in {output: "-o", left_out: "--left-out"}.items():
        if place:
            check_apart(place, images, option)
            with writing(place, option):
                try_writing(place if place.is_dir() else place.parent)
    audit = ReviewedSet(images, table, thorough=True)
    if audit.array is not None and mode == "link":
        raise RKMError("The rows of an array cannot be linked. Use --mode copy or --mode list.")
    verdicts = judge(audit, _read_decisions(audit, decisions), excluding)
    layout = lay_out(audit, verdicts)
    left = verdicts.left_out + layout.others
    if not verdicts.chosen:
        summary.left_out(left, None)
        raise RKMError("No image is left to export. Keep some, or name fewer with --exclude.")
    manifest = Manifest.of(images, audit.index.hashes([each.name for each in verdicts.chosen]))
    write_left_out = partial(write_table, header=["path", "why", "reason"], rows=left)
    if left_out:
        with writing(left_out, "--left-out"):
            check_file(left_out, write_left_out, manifest, audit.index)
    failures = list(verdicts.undelivered)
    written = None
    with writing(output):
        if mode == "list":
            write_list = listing(verdicts.chosen, output.suffix)
            check_file(output, write_list, manifest, audit.index)
            write_file(output, write_list, manifest)
            summary.listed(verdicts, output)
        else:
            failures += layout.unreadable
            hashes = dict(zip(audit.names, audit.hashes, strict=True))
            plan = Plan(
                sources=layout.sources,
                made=extras(audit, verdicts.chosen, layout),
                empty_folders=layout.empty_folders,
                link=mode == "link",
                manifest=manifest,
                spared={hashes.get(each.name, "") for each in verdicts.undelivered},
            )
            written = write_files(audit.index, output, plan)
            summary.copied(audit, verdicts, layout, plan, written, output)
    if left_out:
        with writing(left_out, "--left-out"):
            write_file(left_out, write_left_out, manifest)
    summary.groups_and_classes(audit, verdicts, layout)
    summary.left_out(left, left_out)
    if verdicts.undecided:
        click.echo(
            f"No one has decided on {verdicts.undecided:,} of the flagged images. To look at them: "
            + command_line("review", images, table, decisions)
        )
    summary.raise_if_incomplete(failures, written, output)


def _read_decisions(audit: ReviewedSet, given: Path | None) -> dict[str, Decision]:
    """From the given file, the one beside the table, or else that of the set's only review."""
    path = decisions_file(audit.table.path, given)
    if not given and not os.path.lexists(path):
        if not (earlier := finding.recorded_reviews(audit.images)):
            return {}
        if len(earlier) > 1:
            raise RKMError(
                f"There is no {path}, and {audit.images} has several reviews, such as "
                f"{shown(earlier[0])} and {shown(earlier[1])}. Name one with --decisions."
            )
        path = earlier[0]
    decided = read_decisions(path, audit.index, shared=not given)
    if decided:
        finding.record_review(audit.images, path)
        click.echo(f"Read {plural(len(decided), 'decision')} from {shown(path)}.")
    return decided


def _findings(exclude: str | None) -> set[str] | None:
    if exclude is None:
        return None
    names = set(exclude.lower().replace(",", " ").replace("-", "_").split())
    if not names or (names - {*FINDINGS} and names != {"none"}):
        raise RKMError(f"--exclude {exclude!r}: give some of {', '.join(FINDINGS)}, or none.")
    return names
