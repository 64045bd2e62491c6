"""What several commands tell the user."""

import shlex
from pathlib import Path

import click
import numpy as np

from rkm.images.files import Collection, Shape, plural, read_images
from rkm.images.pictures import Pictures, as_pictures


def read(path: Path, side: int | None = None, shape: Shape | None = None) -> Collection:
    """`read_images`, with its warnings shown."""
    collection = read_images(path, side, shape)
    for warning in collection.warnings():
        warn(warning)
    return collection


def listed(path: Path) -> Pictures:
    """`as_pictures`, with its notes shown."""
    pictures = as_pictures(path)
    for note in pictures.notes:
        warn(note)
    return pictures


def warn(message: object) -> None:
    click.echo(f"Warning: {message}", err=True)


def tally(flagged: np.ndarray, collection: Collection) -> str:
    text = f"Flagged {flagged.sum():,} of {plural(len(flagged), 'image')} ({flagged.mean():.1%})"
    if collection.unreadable:
        text += f", besides {plural(len(collection.unreadable), 'unreadable file')}"
    return f"{text}."


def argument(path: Path) -> str:
    """The path as one word that is safe to paste into a shell."""
    text = click.format_filename(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)
