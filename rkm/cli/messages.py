"""What several commands tell the user."""

import shlex
from pathlib import Path

import click
import numpy as np

from rkm.images.files import Collection, Shape, read_images
from rkm.images.pictures import Pictures, as_pictures
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import plural


def read(
    path: Path, side: int | None = None, shape: Shape | None = None, bit_depth: int | None = None
) -> Collection:
    """`read_images`, with its warnings shown."""
    collection = read_images(path, side, shape, bit_depth)
    for warning in collection.warnings():
        warn(warning)
    return collection


def listed(path: Path, bit_depth: int | None = None) -> Pictures:
    """`as_pictures`, with its notes shown."""
    pictures = as_pictures(path, bit_depth)
    for note in pictures.notes:
        warn(note)
    return pictures


def check_one_cut(cut: float | None, contamination: float | None) -> None:
    if cut is not None and contamination is not None:
        raise RKMError("--cut and --contamination both set the cut. Give one of them.")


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
