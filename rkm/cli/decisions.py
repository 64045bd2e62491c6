"""What the commands that use a review's decisions share. It does not wait for torch to load."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from rkm.cli.messages import argument
from rkm.io.decisions.finding import DEFAULT_NAME, decisions_for
from rkm.io.sources import as_image_set


def decisions_file(table: Path, given: Path | None) -> Path:
    return given or table.with_name(DEFAULT_NAME)


def command_line(name: str, images: Path, table: Path, decisions: Path | None) -> str:
    """The other command on the same files, safe to paste into a shell."""
    option = f" --decisions {argument(decisions)}" if decisions else ""
    return f"rkm {name} {argument(images)} {argument(table)}{option}"


def choices_for(images: Path, names: Sequence[str], given: Path | None, output: Path) -> list[str]:
    """Return "keep", "reject" or "" for each name, and print where the decisions came from.

    Unless a file is `given`, all the set's reviews count, and a rejection in any of them holds.
    """
    decided = decisions_for(as_image_set(images), given, [output.parent])
    click.echo(decided.describe())
    words = dict(zip(as_image_set(images).names, decided.words, strict=True))
    return [words[name] for name in names]


def shown(path: Path) -> str:
    """From the working folder, if it lies within that."""
    here = Path(os.path.realpath(Path()))
    return click.format_filename(path.relative_to(here) if here in path.parents else path)
