"""What the commands that use a review's decisions share. It does not wait for torch to load."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from rkm.cli.messages import argument
from rkm.io.decisions.finding import DECISIONS, find_decisions
from rkm.io.decisions.matching import read_decisions
from rkm.io.decisions.table import KEEP, REJECT
from rkm.io.names import Index
from rkm.utils.errors import RKMError


def decisions_file(table: Path, given: Path | None) -> Path:
    return given or table.with_name(DECISIONS)


def command_line(name: str, images: Path, table: Path, decisions: Path | None) -> str:
    """The other command on the same files, safe to paste into a shell."""
    option = f" --decisions {argument(decisions)}" if decisions else ""
    return f"rkm {name} {argument(images)} {argument(table)}{option}"


def choices_for(images: Path, names: Sequence[str], given: Path | None, output: Path) -> list[str]:
    """Return "keep", "reject" or "" for each name, and print where the decisions came from.

    Unless a file is `given`, all the set's reviews count, and a rejection in any of them holds.
    """
    if given:
        files = {given: read_decisions(given, Index(images))}
    else:
        try:
            files = find_decisions(images, [Path(), output.parent])
        except RKMError as error:
            raise RKMError(f"{error} To use another file, give --decisions.") from error
    choices = [""] * len(names)
    for path, decisions in files.items():
        words = [decisions[name].decision if name in decisions else "" for name in names]
        click.echo(
            f"Using the decisions in {shown(path)}: {words.count(KEEP):,} kept, "
            f"{words.count(REJECT):,} rejected."
        )
        choices = [REJECT if REJECT in x else max(x) for x in zip(choices, words, strict=True)]
    if not files:
        click.echo("Using no decisions, as no review of these images was found.")
    return choices


def shown(path: Path) -> str:
    """From the working folder, if it lies within that."""
    here = Path(os.path.realpath(Path()))
    return click.format_filename(path.relative_to(here) if here in path.parents else path)
