"""`rkm review`: serve the page until the user stops it."""

from pathlib import Path

import click

from rkm.cli import options
from rkm.cli.group import Command


@click.command("review", cls=Command, example="rkm review photos scan.csv")
@options.images
@options.table
@options.decisions
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Listen on this port.  [default: any free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--backbone",
    metavar="NAME",
    help="The network that the scan used, whose cached features give the similar images.  "
    "[default: DINOv2-small]",
)
@click.option(
    "--bit-depth",
    type=click.IntRange(8, 16),
    help="How many bits the 16-bit files use, if they do not say.  "
    "[default: as the scan read them]",
)
def command(
    images: Path,
    table: Path,
    decisions: Path | None,
    port: int | None,
    no_browser: bool,
    backbone: str | None,
    bit_depth: int | None,
) -> None:
    """Look at the findings in a browser, and keep, reject or relabel.

    TABLE is what `rkm scan` or `rkm outliers` wrote for IMAGES. Each decision is saved at once, and
    no image is changed. The page is served to this machine only, and works offline.
    """
    from rkm import serve_review

    serve_review(
        images,
        table,
        decisions=decisions,
        port=port,
        open_browser=not no_browser,
        backbone=backbone,
        bit_depth=bit_depth,
    )
