"""What the commands that use a saved model share."""

from collections.abc import Callable, Set
from pathlib import Path
from typing import Any

import click
import numpy as np

from rkm.cli.inputs import check_one_cut, read
from rkm.cli.outputs import write_images
from rkm.genrkm.estimator import RobustGenRKM
from rkm.io.pixels import chunk_size
from rkm.io.resizing import Resized
from rkm.numerics.robust import threshold_at_rate
from rkm.utils.devices import resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress


def load(
    path: Path,
    device: str,
    backbone: str | None = None,
    bit_depth: int | None = None,
    precision: str = "auto",
) -> RobustGenRKM:
    device = str(resolve_device(device))
    estimator = RobustGenRKM.load(path)
    estimator.set_params(
        device=device, backbone=backbone, bit_depth=bit_depth, precision=precision, verbose=True
    )
    if (colours := estimator.image_shape_[2]) not in (1, 3):
        raise RKMError(f"{path} has {colours} channels, neither grey nor RGB. Use it from Python.")
    return estimator


def read_for(estimator: RobustGenRKM, images: Path) -> Resized:
    """At the model's size and bit depth."""
    depth = estimator.bit_depth or estimator.bit_depth_
    collection = read(images, shape=estimator.image_shape_, bit_depth=depth)
    estimator.set_params(bit_depth=collection.bit_depth)  # for any part of the set too
    return collection


def judge(
    model: Path, images: Path, cut: float | None, contamination: float | None, **settings: Any
) -> tuple[RobustGenRKM, Resized, np.ndarray]:
    """The model with its cut where the user wants it, the images, and their scores."""
    check_one_cut(cut, contamination)
    estimator = load(model, **settings)
    collection = read_for(estimator, images)
    scores = -estimator.score_samples(collection.images, originals=collection.originals())
    if contamination is not None:
        cut = threshold_at_rate(scores, contamination, -estimator.offset_)
    if cut is not None:
        estimator.offset_ = -cut
    return estimator, collection, scores


def write_in_chunks(
    paths: list[Path],
    draw: Callable[[slice], np.ndarray],
    estimator: RobustGenRKM,
    replaceable: Set[str] = frozenset(),
) -> None:
    size, new = 4 * chunk_size(*estimator.image_shape_[:2]), 0
    estimator.set_params(verbose=False)
    with progress("write", len(paths), "image", delay=1) as bar:
        for start in range(0, len(paths), size):
            rows = slice(start, start + size)
            new += write_images(paths[rows], draw(rows), replaceable)
            bar.update(len(paths[rows]))
    if new < len(paths):
        click.echo(f"An earlier run had written {len(paths) - new:,} of the images.")
