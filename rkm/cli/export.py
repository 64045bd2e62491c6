"""`rkm export`: write the clean set, and print an account of what is not in it."""

from pathlib import Path
from typing import Any

import click

from rkm.cli import options
from rkm.cli.group import Command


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
    type=options.PATH,
    help="Also write a CSV table of each file that was left out, and why.",
)
@click.option(
    "--split",
    metavar="A/B/C",
    help="Make new splits without leaks, such as 80/10/10 or 80/20.  [default: the set's own]",
)
@click.option(
    "--best",
    type=click.IntRange(1),
    metavar="N",
    help="Export only this many images: clean, of high quality and varied.",
)
@options.seed
@options.layout("as the scan read it")
@click.option(
    "--backbone",
    metavar="NAME",
    help="The network that the scan used, whose cached features serve --split and --best.  "
    "[default: DINOv2-small]",
)
def command(images: Path, table: Path, output: Path, seed: int, **parameters: Any) -> None:
    """Write the clean set: the unflagged and the kept images, byte for byte.

    Decisions outrank the flags of TABLE. Relabelled images go under their new class. A YOLO, COCO,
    Pascal VOC or other annotated set keeps its layout. IMAGES is never changed. A rerun brings
    rkm's own files in the folder in line, and touches no others.
    """
    from rkm import IncompleteExportError, export_clean_set

    try:
        summary = export_clean_set(images, table, output, random_state=seed, **parameters)
    except IncompleteExportError as error:
        click.echo(error.summary)
        raise
    click.echo(summary)
