"""What the commands that train or use a generator share.

This module loads torch, so a command imports it only when it runs.
"""

from collections.abc import Callable, Sequence, Set
from pathlib import Path

import click
import numpy as np

from rkm.cli.messages import warn
from rkm.cli.outputs import write_images
from rkm.genrkm.estimator import RobustGenRKM
from rkm.io.image_set import ImageSet
from rkm.io.pixels import chunk_size
from rkm.io.sources import as_image_set
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural, progress


def load(path: Path, device: str, **parameters: object) -> RobustGenRKM:
    """Open a model whose images can be read from files and written to them."""
    device = str(resolve_device(device))
    estimator = RobustGenRKM.load(path).set_params(device=device, verbose=True, **parameters)
    colours = estimator.image_shape_[2]
    if colours not in (1, 3):
        raise RKMError(f"{path} has {colours} channels, neither grey nor RGB. Use it from Python.")
    return estimator


def open_for(estimator: RobustGenRKM, images: Path) -> ImageSet:
    """List the images at the model's bit depth, and print the notes on how they are read."""
    image_set = as_image_set(images, estimator.bit_depth or estimator.bit_depth_)
    for note in image_set.notes:
        warn(note)
    return image_set


def tally(flagged: Sequence[bool] | np.ndarray, unreadable: int) -> str:
    """Return a sentence that counts the flags, among which are those of the unreadable files."""
    count, total = np.count_nonzero(flagged) - unreadable, len(flagged) - unreadable
    text = f"Flagged {count:,} of {plural(total, 'image')} ({count / total:.1%})"
    if unreadable:
        text += f", besides {plural(unreadable, 'unreadable file')}"
    return f"{text}."


def write_in_chunks(
    paths: list[Path],
    draw: Callable[[slice], np.ndarray],
    estimator: RobustGenRKM,
    replaceable: Set[str] = frozenset(),
) -> None:
    """Write the images that `draw` gives for each slice of `paths`, so that memory stays flat.

    `replaceable` has the checksums of the files that may be overwritten.
    """
    size = 4 * chunk_size(*estimator.image_shape_[:2])
    new = 0
    estimator.set_params(verbose=False)
    with progress("write", len(paths), "image", delay=1) as bar:
        for start in range(0, len(paths), size):
            rows = slice(start, start + size)
            new += write_images(paths[rows], draw(rows), replaceable)
            bar.update(len(paths[rows]))
    if new < len(paths):
        click.echo(f"An earlier run had written {len(paths) - new:,} of the images.")
