"""`rkm repair`: learn from the clean images of a set, and restore the others at their own size."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.cli.options import PATH
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural

REASONS_SHOWN = 6


@click.command("repair", cls=Command, example="rkm repair photos -o repaired")
@options.images
@options.output("repaired", "The folder for the results, under the same names and subfolders.")
@click.option(
    "--learn-from",
    type=PATH,
    help="Learn from the clean images of this other set.  [default: those of IMAGES]",
)
@click.option(
    "--repairer",
    type=PATH,
    help="Use the repair.safetensors that an earlier run left in its folder, and do not learn.",
)
@click.option("--every", is_flag=True, help="Take every image, even if clean or beyond repair.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="Training steps; more restore a little better.  [default: 9000]",
)
@options.reviews
@options.backbone
@options.seed
@options.bit_depth
@options.force
@options.device
@options.precision
def command(
    images: Path,
    output: Path,
    learn_from: Path | None,
    repairer: Path | None,
    every: bool,
    steps: int | None,
    decisions: Path | None,
    force: bool,
    seed: int,
    **settings: Any,
) -> None:
    """Remove noise and JPEG blocks from IMAGES, at full size.

    It learns from the images that the scan finds clean, which takes minutes on a CPU. A camera's
    own noise needs no clean images. The results keep their format and metadata. Only its own
    earlier results are replaced, and an interrupted run goes on.
    """
    if repairer and (learn_from or steps or decisions):
        raise RKMError(
            "--repairer is learnt already. Leave it out, or --learn-from, --steps and --decisions."
        )
    from rkm.repair.record import REPAIRER, SHEET, TABLE
    from rkm.repair.repairer import Repairer

    if repairer:
        estimator = Repairer.load(repairer).set_params(verbose=True, **settings)
        table = estimator.repair(images, output, every=every, force=force)
    else:
        estimator = Repairer(random_state=seed, verbose=True, **settings)
        if steps:
            estimator.set_params(steps=steps)
        table = estimator.fit_repair(
            images, output, learn_from=learn_from, decisions=decisions, every=every, force=force
        )
    _print_counts(table)
    saved = repairer or output / REPAIRER
    click.echo(
        f"Look at {argument(output / SHEET)}; {argument(output / TABLE)} lists every image.\n"
        f"To repair other images without learning again, add --repairer {argument(saved)}."
    )


def _print_counts(table: dict[str, list[Any]]) -> None:
    rows = list(zip(table["repaired"], table["reason"], strict=True))
    repaired = [reason for is_repaired, reason in rows if is_repaired]
    left = [reason for is_repaired, reason in rows if not is_repaired]
    if repaired:
        earlier = sum(table["earlier"])
        before = f", {earlier:,} of them in an earlier run" if earlier else ""
        click.echo(f"Repaired {len(repaired):,} of {plural(len(rows), 'image')}{before}:")
        _print_reasons(repaired)
    if left:
        click.echo(f"Left {plural(len(left), 'image')}:")
        _print_reasons(left)


def _print_reasons(reasons: list[str]) -> None:
    """Print the commonest reasons with their counts, leaving out any detail in brackets."""
    counts = Counter(reason.partition(" (")[0] for reason in reasons).most_common()
    for reason, count in counts[:REASONS_SHOWN]:
        click.echo(f"  {count:>6,}  {reason}")
    others = sum(count for _, count in counts[REASONS_SHOWN:])
    if others:
        click.echo(f"  {others:>6,}  for other reasons")
