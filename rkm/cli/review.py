"""`rkm review`: serve the page until the user stops it."""

import threading
import webbrowser
from pathlib import Path

import click

from rkm.cli import options
from rkm.cli.decisions import command_line, decisions_file
from rkm.cli.group import Command
from rkm.io.decisions import finding
from rkm.io.decoding import own_limits
from rkm.review.page.app import create_app
from rkm.review.page.gallery import Gallery
from rkm.review.page.server import Server, listen
from rkm.review.page.similar import Similar
from rkm.review.page.state import ReviewState
from rkm.review.reviewed_set import ReviewedSet
from rkm.review.store import DecisionStore
from rkm.utils.progress import plural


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
    with listen(port) as listener:
        audit = ReviewedSet(images, table)
        path = decisions_file(table, decisions)
        board = ReviewState(audit, DecisionStore(path, audit.index))
        finding.record_review(images, path)
        audit.warn_of_missing()
        about = {
            "title": click.format_filename(images.absolute().name or images),
            "table": click.format_filename(table),
            "decisions": click.format_filename(path),
            "export": command_line("export", images, table, decisions) + " -o clean",
        }
        similar = Similar(audit.table, backbone)
        app = create_app(board, Gallery(audit, bit_depth), similar, about)
        server = Server(app, listener)
        click.echo(
            f"{plural(len(audit), 'image')}, {audit.table.flagged.sum():,} flagged, "
            f"{(board.states > 0).sum():,} decided. Decisions are saved to {about['decisions']}.\n"
            + _about_lost(board.ledger)
            + f"Open {server.address}\n"
            "Press Ctrl+C to stop."
        )
        if not no_browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        with own_limits():
            server.run()
        similar.wait()
    click.echo(f"\nStopped. Next, write the clean set: {about['export']}")


def _about_lost(ledger: DecisionStore) -> str:
    if not ledger.lost:
        return ""
    count = plural(len(ledger.lost), "decision")
    return f"Another program has saved over {count}. The page offers to restore them.\n"
