"""Printing warnings and paths. This module loads no torch, so that every command can use it."""

import shlex
from pathlib import Path

import click


def warn(message: object) -> None:
    click.echo(f"Warning: {message}", err=True)


def argument(path: Path) -> str:
    """Return the path as one word that is safe to paste into a shell."""
    text = click.format_filename(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)
