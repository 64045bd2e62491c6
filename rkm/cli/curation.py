"""What `rkm review` and `rkm export` share. Neither waits for torch to load."""

import shlex
from pathlib import Path

import click

DECISIONS = "decisions.csv"


def decisions_file(table: Path, given: Path | None) -> Path:
    return given or table.with_name(DECISIONS)


def command(name: str, images: Path, table: Path, decisions: Path | None, *more: str) -> str:
    """The other command on the same files, safe to paste into a shell."""
    paths = [click.format_filename(path) for path in (images, table, decisions) if path]
    words = [f"./{path}" if path.startswith("-") else path for path in paths]
    words[2:2] = ["--decisions"] if decisions else []
    return shlex.join(["rkm", name, *words, *more])
